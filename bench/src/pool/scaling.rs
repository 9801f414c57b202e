//! Tenter against itself, with more jobs and with more workers than cores.

use anyhow::Result;
use tenter::Pool;

use super::{THREADS, jobs, join, loops, rayon_pool};
use crate::row::{Row, TENTER};

/// Ten times the jobs may cost a quarter more each.
const LINEAR: f64 = 1.0 / 1.25;
/// A crowd of workers has collapsed if it takes over twice as long as two workers.
const NO_COLLAPSE: f64 = 0.5;

const JOBS: u64 = 200_000;

/// Takes the number of workers.
type Work = fn(usize) -> Result<f64>;

pub fn rows() -> Vec<Row> {
    vec![
        tenfold("submit", "jobs from outside", jobs::submit::<Pool>),
        tenfold("nested", "jobs that submit jobs", jobs::nested_tenter),
        crowd(
            Row::new("pool/crowd-submit", "64 workers: 200,000 jobs from outside", "ns a job"),
            |workers| jobs::submit::<Pool>(workers, JOBS),
            |workers| jobs::submit::<rayon::ThreadPool>(workers, JOBS),
        ),
        crowd(
            Row::new("pool/crowd-nested", "64 workers: 200,000 jobs that submit jobs", "ns a job"),
            |workers| jobs::nested_tenter(workers, JOBS),
            |workers| jobs::nested_rayon(workers, JOBS),
        ),
        crowd(
            Row::new("pool/crowd-join", "64 workers: recursive join, 1M nodes", "ns a node"),
            |workers| join::tree_tenter(workers, 20),
            |workers| join::tree_rayon(workers, 20),
        ),
        crowd(
            Row::new("pool/crowd-loop", "64 workers: back-to-back loops, 100,000 f32", "µs a call"),
            |workers| loops::short_tenter(workers, 100_000),
            |workers| loops::short_rayon(&rayon_pool(workers)?, 100_000),
        ),
    ]
}

fn tenfold(name: &str, what: &str, work: fn(usize, u64) -> Result<f64>) -> Row {
    const TENTH: &str = "tenter at 400,000";
    Row::new(format!("pool/tenfold-{name}"), format!("Ten times the jobs: 4M {what}"), "ns a job")
        .contender(TENTER, move || work(THREADS, 4_000_000))
        .contender(TENTH, move || work(THREADS, 400_000))
        .versus(TENTH, LINEAR)
}

fn crowd(row: Row, tenter: Work, rayon: Work) -> Row {
    const FEW: &str = "tenter with 2";
    row.contender(TENTER, move || tenter(64))
        .contender("tenter with 16", move || tenter(16))
        .contender(FEW, move || tenter(THREADS))
        .contender("rayon with 64", move || rayon(64))
        .versus(FEW, NO_COLLAPSE)
}
