//! What a suite declares, and how a result is judged.

use anyhow::Result;

/// The contender that a row's targets are about.
pub const TENTER: &str = "tenter";

/// The ratio that counts as level with a peer: at most 5% behind.
pub const LEVEL: f64 = 1.0 / 1.05;

/// One piece of work. Its figures are costs, so less is better.
pub struct Row {
    pub name: String,
    pub title: String,
    pub unit: &'static str,
    pub env: Vec<(&'static str, &'static str)>,
    pub contenders: Vec<Contender>,
    pub targets: Vec<Target>,
}

pub struct Contender {
    pub name: &'static str,
    /// Sets up, does the work, verifies the result and gives the cost. It runs once, in a process of its own.
    pub sample: Box<dyn Fn() -> Result<f64>>,
}

#[derive(Clone, Copy)]
pub enum Target {
    /// The other contender's cost is at least `ratio` times Tenter's.
    Versus { other: &'static str, ratio: f64 },
    /// Tenter's cost is at most this.
    AtMost(f64),
}

impl Row {
    pub fn new(name: impl Into<String>, title: impl Into<String>, unit: &'static str) -> Self {
        let (name, title) = (name.into(), title.into());
        Self { name, title, unit, env: Vec::new(), contenders: Vec::new(), targets: Vec::new() }
    }

    pub fn env(mut self, key: &'static str, value: &'static str) -> Self {
        self.env.push((key, value));
        self
    }

    pub fn contender(mut self, name: &'static str, sample: impl Fn() -> Result<f64> + 'static) -> Self {
        self.contenders.push(Contender { name, sample: Box::new(sample) });
        self
    }

    /// Sets a target against a contender that the row already has.
    pub fn versus(mut self, other: &'static str, ratio: f64) -> Self {
        assert!(self.contenders.iter().any(|contender| contender.name == other), "{} has no {other}", self.name);
        self.targets.push(Target::Versus { other, ratio });
        self
    }

    pub fn at_most(mut self, cost: f64) -> Self {
        self.targets.push(Target::AtMost(cost));
        self
    }
}

/// One contender's samples, in short.
#[derive(Clone, Copy)]
pub struct Summary {
    pub least: f64,
    pub median: f64,
    pub most: f64,
}

impl Summary {
    /// Panics if there are no samples.
    pub fn of(mut samples: Vec<f64>) -> Self {
        samples.sort_by(f64::total_cmp);
        let last: usize = samples.len() - 1;
        let median: f64 = samples[last / 2].midpoint(samples[last.div_ceil(2)]);
        Self { least: samples[0], median, most: samples[last] }
    }
}

pub struct Measured {
    pub row: Row,
    /// In the order of the row's contenders.
    pub summaries: Vec<Summary>,
}

impl Measured {
    pub fn summary(&self, name: &str) -> Summary {
        let index: Option<usize> = self.row.contenders.iter().position(|contender| contender.name == name);
        self.summaries[index.unwrap_or_else(|| panic!("{} has no {name}", self.row.name))]
    }

    /// The other's cost over Tenter's: above 1, Tenter is ahead.
    pub fn ratio(&self, other: &str) -> f64 {
        self.summary(other).median / self.summary(TENTER).median
    }

    pub fn holds(&self, target: Target) -> bool {
        match target {
            Target::Versus { other, ratio } => self.ratio(other) >= ratio,
            Target::AtMost(cost) => self.summary(TENTER).median <= cost,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_is_the_middle_of_an_odd_or_even_count() {
        assert_eq!(Summary::of(vec![9.0, 1.0, 2.0]).median, 2.0);
        assert_eq!(Summary::of(vec![9.0, 1.0, 2.0, 4.0]).median, 3.0);
    }

    #[test]
    fn a_target_holds_only_when_tenter_is_far_enough_ahead() {
        let row: Row = Row::new("row", "Row", "ns").contender(TENTER, || Ok(10.0)).contender("peer", || Ok(30.0));
        let measured = Measured { row, summaries: vec![Summary::of(vec![10.0]), Summary::of(vec![30.0])] };
        assert!(measured.holds(Target::Versus { other: "peer", ratio: 3.0 }));
        assert!(!measured.holds(Target::Versus { other: "peer", ratio: 3.1 }));
        assert!(measured.holds(Target::AtMost(10.0)));
        assert!(!measured.holds(Target::AtMost(9.0)));
    }
}
