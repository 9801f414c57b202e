//! The stopwatch.

use std::time::{Duration, Instant};

use anyhow::Result;
use cpu_time::ProcessTime;

use crate::row::Summary;

const WARM_UP: Duration = Duration::from_millis(20);
const MEASURE: Duration = Duration::from_millis(60);

/// The median time of `work`, in nanoseconds, after a warm-up. Each phase runs it at least once.
///
/// `verify` follows every run, off the clock. It checks the result and makes `state` ready for the next run.
pub fn nanos<S, T>(
    state: &mut S,
    mut work: impl FnMut(&mut S) -> Result<T>,
    mut verify: impl FnMut(&mut S, T) -> Result<()>,
) -> Result<f64> {
    let mut phase = |length: Duration| -> Result<f64> {
        let mut times: Vec<f64> = Vec::new();
        let began: Instant = Instant::now();
        while times.is_empty() || began.elapsed() < length {
            let start: Instant = Instant::now();
            let result: T = work(state)?;
            times.push(start.elapsed().as_nanos() as f64);
            verify(state, result)?;
        }
        Ok(Summary::of(times).median)
    };
    phase(WARM_UP)?;
    phase(MEASURE)
}

/// The CPU time that the whole process uses during `work`, as a percentage of one core.
pub fn cpu_percent(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let (wall, cpu): (Instant, ProcessTime) = (Instant::now(), ProcessTime::try_now()?);
    work()?;
    Ok(100.0 * cpu.try_elapsed()?.as_secs_f64() / wall.elapsed().as_secs_f64())
}
