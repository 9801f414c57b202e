//! How running code learns that it should stop.

use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use crate::report::Guarded;
use crate::unpoisoned;

/// How often a sleep asks the owner's predicate: half of the promised 20 ms, which leaves room for a late wake-up.
const POLL: Duration = Duration::from_millis(10);

pub(crate) type Predicate = Box<dyn Fn() -> bool + Send + Sync>;

/// Tells running code whether it is still wanted, and lets it sleep without missing a stop.
///
/// A thread cannot be killed, so stopping is cooperative. Clones share one state, and can go to other threads.
///
/// ```
/// use std::time::Duration;
///
/// let ticker = tenter::supervise("ticker", |cx| {
///     while cx.sleep(Duration::from_secs(3600)) {
///         println!("another hour");
///     }
///     Ok(())
/// })?;
/// ticker.stop();
/// ticker.join()?; // at once, not in an hour
/// # Ok::<(), tenter::Error>(())
/// ```
#[derive(Clone)]
pub struct Context(Arc<Signal>);

struct Signal {
    stopped: AtomicBool,
    /// Held to look at `stopped` before a wait, and taken before `stop` notifies, so no stop falls between the two.
    sleeping: Mutex<()>,
    woken: Condvar,
    predicate: Option<Guarded<Predicate>>,
}

impl Context {
    pub(crate) fn new(predicate: Option<Guarded<Predicate>>) -> Self {
        let stopped: AtomicBool = AtomicBool::new(false);
        Self(Arc::new(Signal { stopped, sleeping: Mutex::new(()), woken: Condvar::new(), predicate }))
    }

    /// Whether the work should go on. Once false, it stays false.
    pub fn wanted(&self) -> bool {
        if !self.is_stopped() && self.0.predicate.as_ref().is_some_and(|wanted| !wanted()) {
            self.stop();
        }
        !self.is_stopped()
    }

    /// Sleeps for `duration` and returns true, or returns false as soon as the work is no longer wanted.
    pub fn sleep(&self, duration: Duration) -> bool {
        let start: Instant = Instant::now();
        let longest: Duration = if self.0.predicate.is_some() { POLL } else { Duration::MAX };
        while self.wanted() {
            let left: Duration = duration.saturating_sub(start.elapsed());
            if left.is_zero() {
                return true;
            }
            let sleeping: MutexGuard<'_, ()> = unpoisoned(self.0.sleeping.lock());
            drop(unpoisoned(self.0.woken.wait_timeout_while(sleeping, left.min(longest), |()| !self.is_stopped())));
        }
        false
    }

    fn is_stopped(&self) -> bool {
        self.0.stopped.load(Acquire)
    }

    pub(crate) fn stop(&self) {
        self.0.stopped.store(true, Release);
        drop(unpoisoned(self.0.sleeping.lock()));
        self.0.woken.notify_all();
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context").field("stopped", &self.is_stopped()).finish_non_exhaustive()
    }
}
