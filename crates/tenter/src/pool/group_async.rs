//! Waiting for a group from async code.

use std::sync::Arc;
use std::task::{Poll, Waker};

use super::Group;
use super::sched::{Enlisted, Queue, Registry};
use super::tally::Waiter;
use crate::failure::Error;

/// A wait in progress. Dropping it leaves the failures for the next wait, or for the log.
struct Waiting<'a> {
    group: &'a Group,
    waiter: Option<Waiter>,
    enlisted: Option<Enlisted>,
}

impl Group {
    /// As [`wait`](Self::wait), without blocking. It runs no jobs and needs no particular runtime. Dropping the future
    /// cancels nothing and collects nothing.
    ///
    /// # Errors
    ///
    /// As `wait`.
    pub async fn wait_async(&self) -> Result<(), Error> {
        let mut waiting: Waiting<'_> = Waiting { group: self, waiter: Some(self.start_waiting()?), enlisted: None };
        std::future::poll_fn(|task| waiting.poll(task.waker())).await;
        self.collect(waiting.waiter.take().expect("a wait ends once"))
    }
}

impl Waiting<'_> {
    fn poll(&mut self, waker: &Waker) -> Poll<()> {
        let (registry, queue): (&Registry, &Arc<Queue>) = self.group.parts();
        self.delist();
        self.enlisted = Some(registry.lot.enlist(&queue.node, waker.clone(), false));
        if queue.node.is_done() { Poll::Ready(()) } else { Poll::Pending }
    }

    fn delist(&mut self) {
        let (registry, queue): (&Registry, &Arc<Queue>) = self.group.parts();
        if let Some(enlisted) = self.enlisted.take() {
            registry.lot.delist(&queue.node, enlisted);
        }
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.delist();
        let (registry, queue): (&Registry, &Arc<Queue>) = self.group.parts();
        if let Some(waiter) = self.waiter.take() {
            queue.sink.owner(registry).discard(queue.sink.tally.withdraw(waiter));
        }
    }
}
