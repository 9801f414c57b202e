//! How long to wait before trying again.

use std::time::Duration;

/// The wait before a restart: it doubles with each crash in a row, up to a cap, and a healthy run resets it.
///
/// The default is 100 ms doubling to 30 s, reset by a run of 30 s, with no jitter.
///
/// ```
/// use std::time::Duration;
/// use tenter::{Backoff, Thread};
///
/// let backoff = Backoff::new(Duration::from_millis(10), Duration::from_secs(5)).reset_after(Duration::from_secs(60));
/// Thread::builder("poller").backoff(backoff).spawn(|_| Ok(()))?.join()?;
/// # Ok::<(), tenter::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backoff {
    first: Duration,
    max: Duration,
    healthy: Duration,
}

impl Backoff {
    /// Waits `first`, then twice as long each time, and never longer than `max`.
    pub const fn new(first: Duration, max: Duration) -> Self {
        Self { first, max, healthy: Duration::from_secs(30) }
    }

    /// A run that lasts this long was healthy: the wait after it is `first` again.
    #[must_use]
    pub const fn reset_after(mut self, healthy: Duration) -> Self {
        self.healthy = healthy;
        self
    }

    /// The wait after a run that lasted `ran`, given the wait before that run.
    pub(crate) fn after(&self, previous: Option<Duration>, ran: Duration) -> Duration {
        previous.filter(|_| ran < self.healthy).map_or(self.first, |wait| wait.saturating_mul(2)).min(self.max)
    }
}

impl Default for Backoff {
    fn default() -> Self {
        Self::new(Duration::from_millis(100), Duration::from_secs(30))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waits(backoff: Backoff) -> impl Iterator<Item = Duration> {
        let next =
            move |previous: Option<Duration>| -> Option<Duration> { Some(backoff.after(previous, Duration::ZERO)) };
        std::iter::successors(next(None), move |&wait| next(Some(wait)))
    }

    #[test]
    fn the_default_doubles_from_100_ms_to_30_s() {
        let millis: Vec<u128> = waits(Backoff::default()).take(11).map(|wait| wait.as_millis()).collect();
        assert_eq!(millis, [100, 200, 400, 800, 1600, 3200, 6400, 12800, 25600, 30000, 30000]);
    }

    #[test]
    fn a_healthy_run_resets_the_wait() {
        let (backoff, cap): (Backoff, Option<Duration>) = (Backoff::default(), Some(Duration::from_secs(30)));
        assert_eq!(backoff.after(cap, Duration::from_secs(30)), Duration::from_millis(100));
        assert_eq!(backoff.after(cap, Duration::from_secs(29)), Duration::from_secs(30));
    }

    #[test]
    fn the_ten_thousandth_crash_in_a_row_waits_the_cap() {
        assert_eq!(waits(Backoff::default()).nth(9_999), Some(Duration::from_secs(30)));
        assert_eq!(waits(Backoff::new(Duration::from_nanos(1), Duration::MAX)).nth(9_999), Some(Duration::MAX));
    }

    #[test]
    fn the_cap_holds_for_the_first_wait_too() {
        assert_eq!(waits(Backoff::new(Duration::MAX, Duration::from_secs(1))).next(), Some(Duration::from_secs(1)));
    }
}
