//! Time as a `Duration` since the first look at the clock, so that a sum saturates and `Duration::MAX` means never.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub(super) fn now() -> Duration {
    static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
    EPOCH.elapsed()
}
