//! The restart loop.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::{Backoff, Context};
use crate::failure::{Caught, Failure, catch, catch_panic};
use crate::report::{Happening, Owner};

/// When a supervised body runs again. A stop is never answered by a restart.
///
/// ```
/// use tenter::{ErrorKind, Restart, Thread};
///
/// let once = Thread::builder("migration").restart(Restart::Never).spawn(|_| tenter::bail!("no such table"))?;
/// assert_eq!(once.join().unwrap_err().kind(), ErrorKind::Job);
/// # Ok::<(), tenter::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Restart {
    /// After an `Err` or a panic. `Ok(())` ends the thread.
    #[default]
    OnCrash,
    /// Never: the first run is the last.
    Never,
    /// After `Ok(())` too, with the same backoff. Such a restart is counted, but is no crash and sends no event.
    Always,
}

/// Runs one body until its policy or a stop ends it.
pub(super) struct RestartLoop<'a> {
    pub(super) owner: &'a Owner,
    pub(super) cx: &'a Context,
    pub(super) restarts: &'a AtomicU64,
    pub(super) restart: Restart,
    pub(super) backoff: Backoff,
}

impl RestartLoop<'_> {
    /// Returns the crash that ended the loop, if one did.
    pub(super) fn run(&self, body: &mut dyn FnMut(&Context) -> Result<(), Failure>) -> Option<Failure> {
        let mut previous: Option<Duration> = None;
        loop {
            let started: Instant = Instant::now();
            let crash: Option<Box<Caught>> = catch(|| body(self.cx)).err();
            let wait: Duration = self.backoff.after(previous, started.elapsed());
            previous = Some(wait);

            let due: bool = self.restart == Restart::Always || (self.restart == Restart::OnCrash && crash.is_some());
            match catch_panic(|| due && self.cx.wanted()) {
                Ok(true) => self.announce_restart(crash, wait),
                Ok(false) => return crash.map(|crash| self.end(*crash)),
                Err(of_predicate) => {
                    self.owner.discard(crash.map(|crash| self.end(*crash)));
                    return Some(self.end(*of_predicate));
                }
            }
            match catch_panic(|| self.cx.sleep(wait)) {
                Ok(true) => {}
                Ok(false) => return None,
                Err(of_predicate) => return Some(self.end(*of_predicate)),
            }
        }
    }

    fn announce_restart(&self, crash: Option<Box<Caught>>, wait: Duration) {
        let restarts: u64 = self.restarts.fetch_add(1, Relaxed) + 1;
        let Some(crash) = crash else { return self.owner.line().restarted() };
        let happening: Happening = Happening::Crashed { restarts, restart_in: Some(wait) };
        self.owner.discard(self.owner.crashed(*crash, happening, &format!("it will be restarted in {wait:?}")));
    }

    fn end(&self, crash: Caught) -> Failure {
        let happening: Happening = Happening::Crashed { restarts: self.restarts.load(Relaxed), restart_in: None };
        self.owner.crashed(crash, happening, "it has ended and will not be restarted")
    }
}
