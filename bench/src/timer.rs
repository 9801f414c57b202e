//! An executor's timers beside tokio's `Sleep` and `thread::sleep`.
//!
//! Tenter's timer is a whole task with a closure of one word, armed by `spawn_after` and ended by `cancel` and the drop
//! of its handle. tokio's is only a boxed `Sleep`, armed by its first poll and ended by its drop.

use std::pin::Pin;
use std::task::Waker;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tenter::{Executor, Task};
use tokio::runtime::Runtime;
use tokio::time::Sleep;

use crate::row::{Row, Summary, TENTER};
use crate::timing::{cpu_percent, nanos};

const TIMERS: u64 = 1_000_000;
const NAP: Duration = Duration::from_millis(1);

pub fn rows() -> Vec<Row> {
    vec![
        Row::new("timer/arm-cancel", "Arm 1M timers, then cancel them", "ns each")
            .contender(TENTER, || Tenter::with(arm_and_cancel))
            .contender("tokio", || Tokio::with(arm_and_cancel))
            .versus("tokio", 2.0),
        Row::new("timer/memory", "Resident memory of a timer and its handle", "bytes")
            .contender(TENTER, || Tenter::with(armed_bytes))
            .contender("tokio", || Tokio::with(armed_bytes))
            .at_most(96.0),
        Row::new("timer/kept", "Resident memory kept for a cancelled timer", "bytes")
            .contender(TENTER, || Tenter::with(kept_bytes))
            .at_most(0.1),
        Row::new("timer/cpu-idle", "CPU with 1M timers pending", "% of a core")
            .contender(TENTER, || Tenter::with(idle))
            .contender("tokio", || Tokio::with(idle))
            .at_most(0.1),
        Row::new("timer/lateness", "Median lateness of a 1 ms timer, with 1M pending", "µs")
            .contender(TENTER, || Tenter::with(lateness))
            .contender("thread::sleep", || median_lateness(|| Ok((thread::sleep(NAP), Instant::now()).1)))
            .contender("tokio", || Tokio::with(lateness))
            .versus("thread::sleep", 1.0),
    ]
}

trait Timers {
    type Timer;

    fn with(measure: fn(&Self) -> Result<f64>) -> Result<f64>;
    fn arm(&self, id: u64) -> Result<Self::Timer>;
    fn cancel(timer: Self::Timer) -> Result<()>;
    /// When the code that follows a timer of [`NAP`] began to run.
    fn nap(&self) -> Result<Instant>;
}

/// From one minute to about an hour, in no order.
fn delay(id: u64) -> Duration {
    Duration::from_millis(60_000 + (id.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 42))
}

struct Tenter(Executor);

impl Timers for Tenter {
    type Timer = Task<u64>;

    fn with(measure: fn(&Self) -> Result<f64>) -> Result<f64> {
        measure(&Self(Executor::threads(2)?))
    }

    fn arm(&self, id: u64) -> Result<Task<u64>> {
        Ok(self.0.spawn_after(delay(id), move |_| Ok(id))?)
    }

    fn cancel(timer: Task<u64>) -> Result<()> {
        ensure!(timer.cancel(), "a far timer had fired");
        Ok(())
    }

    fn nap(&self) -> Result<Instant> {
        Ok(self.0.spawn_after(NAP, |_| Ok(Instant::now()))?.wait()?)
    }
}

struct Tokio(Runtime);

impl Timers for Tokio {
    type Timer = Pin<Box<Sleep>>;

    fn with(measure: fn(&Self) -> Result<f64>) -> Result<f64> {
        let tokio: Self = Self(tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_time().build()?);
        let _inside = tokio.0.enter();
        measure(&tokio)
    }

    fn arm(&self, id: u64) -> Result<Self::Timer> {
        let mut timer: Self::Timer = Box::pin(tokio::time::sleep(delay(id)));
        ensure!(timer.as_mut().poll(&mut std::task::Context::from_waker(Waker::noop())).is_pending());
        Ok(timer)
    }

    fn cancel(timer: Self::Timer) -> Result<()> {
        ensure!(!timer.is_elapsed(), "a far timer had fired");
        Ok(())
    }

    fn nap(&self) -> Result<Instant> {
        let timer: Sleep = tokio::time::sleep(NAP);
        Ok(self.0.block_on(self.0.spawn(async { (timer.await, Instant::now()).1 }))?)
    }
}

fn arm_all<T: Timers>(timers: &T, armed: &mut Vec<T::Timer>, count: u64) -> Result<()> {
    armed.reserve_exact(count as usize);
    (0..count).try_for_each(|id| timers.arm(id).map(|timer| armed.push(timer)))
}

fn arm_and_cancel<T: Timers>(timers: &T) -> Result<f64> {
    let work = |armed: &mut Vec<T::Timer>| -> Result<()> {
        arm_all(timers, armed, TIMERS)?;
        armed.drain(..).try_for_each(T::cancel)
    };
    Ok(nanos(&mut Vec::new(), work, |_, ()| Ok(()))? / TIMERS as f64)
}

/// The growth of resident memory during `work`, for each timer. A first timer has started whatever starts lazily.
fn growth<T: Timers>(timers: &T, work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let resident = || memory_stats::memory_stats().context("this system does not tell resident memory");
    timers.nap()?;
    resident()?;
    let before: usize = resident()?.physical_mem;
    work()?;
    Ok(resident()?.physical_mem.saturating_sub(before) as f64 / TIMERS as f64)
}

fn armed_bytes<T: Timers>(timers: &T) -> Result<f64> {
    let mut armed: Vec<T::Timer> = Vec::new();
    growth(timers, || arm_all(timers, &mut armed, TIMERS))
}

/// The allocator keeps freed pages, so the timers come and go a hundred at a time, beside others that stay.
fn kept_bytes<T: Timers>(timers: &T) -> Result<f64> {
    let (mut staying, mut passing): (Vec<T::Timer>, Vec<T::Timer>) = (Vec::new(), Vec::new());
    arm_all(timers, &mut staying, 100)?;
    growth(timers, || {
        (0..TIMERS / 100).try_for_each(|_| {
            arm_all(timers, &mut passing, 100)?;
            passing.drain(..).try_for_each(T::cancel)
        })
    })
}

fn idle<T: Timers>(timers: &T) -> Result<f64> {
    let mut armed: Vec<T::Timer> = Vec::new();
    arm_all(timers, &mut armed, TIMERS)?;
    cpu_percent(|| {
        thread::sleep(Duration::from_millis(200));
        Ok(())
    })
}

fn lateness<T: Timers>(timers: &T) -> Result<f64> {
    let mut armed: Vec<T::Timer> = Vec::new();
    arm_all(timers, &mut armed, TIMERS)?;
    median_lateness(|| timers.nap())
}

fn median_lateness(nap: impl Fn() -> Result<Instant>) -> Result<f64> {
    let one = |_| -> Result<f64> {
        let due: Instant = Instant::now() + NAP;
        Ok(nap()?.checked_duration_since(due).context("a timer fired early")?.as_secs_f64() * 1e6)
    };
    Ok(Summary::of((0..200).map(one).collect::<Result<_>>()?).median)
}
