//! The promise, checked on random programs.

use crate::program;
use crate::support::case;

#[test]
fn failures_made_are_counted_sent_and_delivered_once_and_every_closure_is_dropped_once() {
    case(|c| {
        let failures: usize = (0..200).map(|seed| program::check(c.name(), seed, 1 + seed as u32 % 3)).sum();
        assert!(failures > 2_000, "the programs made only {failures} failures");
    });
}
