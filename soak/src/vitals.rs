//! This process's memory, threads and descriptors, from Linux's `/proc`.

use tenter::Failure;

use crate::Verdict;

/// Each measure, and by how much it may grow and be flat.
const MEASURES: [(&str, u64); 3] = [("KiB of memory", 2048), ("threads", 4), ("descriptors", 6)];

#[derive(Default)]
pub(crate) struct Vitals(Vec<[u64; 3]>);

impl Vitals {
    pub(crate) fn sample(&mut self) -> Result<(), Failure> {
        let status: String = std::fs::read_to_string("/proc/self/status")?;
        let field = |name: &str| -> Result<u64, Failure> {
            let line: &str = status.lines().find_map(|line| line.strip_prefix(name)).ok_or("no such field")?;
            Ok(line.trim_end_matches("kB").trim().parse()?)
        };
        let descriptors: u64 = std::fs::read_dir("/proc/self/fd")?.count().try_into()?;
        self.0.push([field("RssAnon:")?, field("Threads:")?, descriptors]);
        Ok(())
    }

    /// Compares the median of the run's last fifth with that of its second. The first is for warming up.
    pub(crate) fn audit(&self, verdict: &mut Verdict) {
        for (index, (measure, slack)) in MEASURES.into_iter().enumerate() {
            let median = |fifth: &[[u64; 3]]| -> u64 {
                let mut values: Vec<u64> = fifth.iter().map(|sample| sample[index]).collect();
                values.sort_unstable();
                values[values.len() / 2]
            };
            let fifths: Vec<u64> = self.0.chunks_exact(self.0.len() / 5).take(5).map(median).collect();
            verdict.check(fifths[4] <= fifths[1] + slack, format!("{measure} in each fifth of the run: {fifths:?}"));
        }
    }
}
