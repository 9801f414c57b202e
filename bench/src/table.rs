//! The results as Markdown.

use std::num::NonZeroUsize;

use crate::row::{Measured, Summary, TENTER, Target};

pub const HEADER: &str = "| Row | Work | Unit | Tenter | Others, and the ratio | Targets |\n|---|---|---|---|---|---|";

pub fn line(measured: &Measured) -> String {
    let row = &measured.row;
    let tenter: String = spread(measured.summary(TENTER));
    let others: Vec<String> = (row.contenders.iter().map(|contender| contender.name))
        .filter(|&name| name != TENTER)
        .map(|name| format!("{name} {} **{}x**", spread(measured.summary(name)), figure(measured.ratio(name))))
        .collect();
    let targets: Vec<String> = row.targets.iter().map(|&target| verdict(measured, target)).collect();
    format!(
        "| `{}` | {} | {} | {tenter} | {} | {} |",
        row.name,
        row.title,
        row.unit,
        others.join("; "),
        targets.join("; ")
    )
}

fn spread(Summary { least, median, most }: Summary) -> String {
    format!("{} ({}–{})", figure(median), figure(least), figure(most))
}

fn verdict(measured: &Measured, target: Target) -> String {
    let goal: String = match target {
        Target::Versus { other, ratio } => format!("{}x {other}", (ratio * 100.0).round() / 100.0),
        Target::AtMost(cost) => format!("at most {cost}"),
    };
    format!("{goal}: {}", if measured.holds(target) { "holds" } else { "**missed**" })
}

pub fn footer(results: &[Measured], rounds: NonZeroUsize) -> String {
    let verdicts: Vec<bool> =
        results.iter().flat_map(|measured| measured.row.targets.iter().map(|&target| measured.holds(target))).collect();
    format!(
        "{} of {} targets hold. Figures are medians of {rounds} interleaved rounds, with their range; less is better. \
         A ratio is the other's figure over Tenter's, so above 1 Tenter is ahead.",
        verdicts.iter().filter(|&&holds| holds).count(),
        verdicts.len(),
    )
}

/// Three significant digits, or the whole number if it has more.
pub fn figure(value: f64) -> String {
    let decimals: usize = (2.0 - value.log10().floor()).clamp(0.0, 4.0) as usize;
    format!("{value:.decimals$}")
}
