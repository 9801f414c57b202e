//! The books of a random program: which failures it made, where they arrived, and what is still to be dropped.

use std::panic::{panic_any, resume_unwind};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread;

use tenter::{Error, Failure};

/// Stands for each failure that has no text to carry its number.
const NAMELESS: u64 = 0;

#[derive(Debug, Default)]
pub(crate) struct Ledger {
    last_number: AtomicU64,
    pub(super) made: Mutex<Vec<u64>>,
    pub(super) delivered: Mutex<Vec<u64>>,
    pub(super) probes_made: AtomicU64,
    pub(super) probes_dropped: AtomicU64,
}

impl Ledger {
    /// Books a new failure, and gives its message.
    pub(super) fn make(&self) -> String {
        let number: u64 = self.last_number.fetch_add(1, Relaxed) + 1;
        self.made.lock().unwrap().push(number);
        format!("boom #{number};")
    }

    fn make_nameless(&self) {
        self.made.lock().unwrap().push(NAMELESS);
    }

    pub(super) fn panic(&self) -> ! {
        panic!("{}", self.make())
    }

    /// Panics with a payload whose drop panics again.
    pub(super) fn panic_twice(self: &Arc<Self>) -> ! {
        self.make_nameless();
        panic_any(Payload(Some(Arc::clone(self))))
    }

    /// Books the arrival of the failure that `text` tells of.
    pub(super) fn deliver(&self, text: &str) {
        let number: Option<&str> = text.split_once("boom #").and_then(|(_, rest)| rest.split(';').next());
        self.delivered.lock().unwrap().push(number.map_or(NAMELESS, |number| number.parse().unwrap()));
    }

    /// Books the failures that a waiter got. They are now the waiter's to drop, so they are made harmless.
    pub(super) fn collect(&self, error: &Error) {
        assert_eq!(error.failures().len() as u64, error.failure_count());
        for failure in error.failures() {
            if let Some(fault) = failure.downcast_ref::<Fault>() {
                fault.probe.disarm();
            }
            self.deliver(&failure.to_string());
        }
    }

    /// Books a panic that resumed in its caller.
    pub(super) fn collect_payload(&self, mut payload: Box<dyn Send + std::any::Any>) {
        if let Some(payload) = payload.downcast_mut::<Payload>() {
            payload.0 = None;
        }
        self.deliver(payload.downcast_ref::<String>().map_or("", String::as_str));
    }

    /// A value that must be dropped exactly once. If armed, it then panics.
    pub(super) fn probe(self: &Arc<Self>, armed: bool) -> Probe {
        self.probes_made.fetch_add(1, Relaxed);
        Probe { ledger: Arc::clone(self), armed: Box::new(AtomicBool::new(armed)) }
    }

    pub(super) fn fault(self: &Arc<Self>, armed: bool) -> Failure {
        Fault { message: self.make(), probe: self.probe(armed) }.into()
    }
}

#[derive(Debug)]
pub(super) struct Probe {
    ledger: Arc<Ledger>,
    /// Boxed, so that a sanitizer sees a leak or a second drop.
    armed: Box<AtomicBool>,
}

impl Probe {
    pub(super) fn disarm(&self) {
        self.armed.store(false, Relaxed);
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        self.ledger.probes_dropped.fetch_add(1, Relaxed);
        // A second panic during unwinding aborts, whatever the library does.
        if self.armed.load(Relaxed) && !thread::panicking() {
            self.ledger.panic();
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Fault {
    message: String,
    probe: Probe,
}

struct Payload(Option<Arc<Ledger>>);

impl Drop for Payload {
    fn drop(&mut self) {
        if let Some(ledger) = self.0.take() {
            ledger.make_nameless();
            // This payload is leaked by design. Having no size, it gives a leak checker nothing to find.
            resume_unwind(Box::new(()));
        }
    }
}
