//! A job that gives a value back.
//!
//! The queue holds only a ticket for it. Whoever claims the task runs it: the worker that reaches the ticket, or the
//! task's waiter, which has no need to find the ticket first. A cancel is a claim too.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Poll, Waker};
use std::time::Duration;

use super::Pool;
use super::handle::Handle;
use super::recovery::{Lost, Site};
use super::sched::sync::{AtomicBool, Mutex, MutexGuard};
use super::sched::{Caller, Enlisted, Job, Node, Registry, Seat, Work, current};
use super::sink::Sink;
use super::span::Parent;
use super::task::{Source, Task, already_taken, self_join};
use crate::failure::{Error, Failure, Losses};
use crate::report::Owner;
use crate::unpoisoned;

struct Spawned<T, F> {
    node: Node,
    claimed: AtomicBool,
    job: Mutex<Option<(F, Parent)>>,
    held: Mutex<Held<T>>,
}

/// What belongs to the [`Task`], and goes when it does.
struct Held<T> {
    slot: Slot<T>,
    pool: Option<Arc<Handle>>,
    /// Its waker's place in the lot, once it has been polled.
    enlisted: Option<Enlisted>,
}

enum Slot<T> {
    Pending,
    Ready(Result<T, Lost>),
    Cancelled,
    /// The result was taken, or nobody is left to take it.
    Gone,
}

/// Disposes of a result that nobody will read.
fn abandon<T>(owner: &Owner, result: Result<T, Lost>) {
    match result {
        Ok(value) => owner.discard(value),
        Err(Lost::Failed(failure)) => owner.log(failure, "its task was dropped without a wait"),
        Err(Lost::Skipped) => {}
    }
}

impl<T, F: FnOnce() -> Result<T, Failure>> Spawned<T, F> {
    fn claim(&self) -> Option<(F, Parent)> {
        if self.claimed.swap(true, Relaxed) { None } else { unpoisoned(self.job.lock()).take() }
    }

    fn held(&self) -> MutexGuard<'_, Held<T>> {
        unpoisoned(self.held.lock())
    }

    fn pool(&self) -> Arc<Handle> {
        self.held().pool.clone().expect("a task holds its pool until it is dropped")
    }

    fn run(&self, (job, parent): (F, Parent), seat: Seat<'_>) {
        let owner: &Owner = &seat.registry.owner;
        current::enter(seat, &self.node, || {
            parent.in_scope(owner, || {
                let result: Result<T, Lost> = Site::of::<F>(seat.registry, owner).run_once(job);
                let mut held: MutexGuard<'_, Held<T>> = self.held();
                if let Slot::Pending = held.slot {
                    held.slot = Slot::Ready(result);
                } else {
                    drop(held);
                    abandon(owner, result);
                }
            });
            owner.discard(parent);
        });
        self.node.release(seat.registry);
    }

    fn drop_unstarted(&self, job: (F, Parent), registry: &Registry) {
        current::enter_unseated(&self.node, || registry.owner.discard(job));
        self.held().slot = Slot::Cancelled;
        self.node.release(registry);
    }

    fn refuse_self_join(&self, pool: &Handle) -> Result<(), Error> {
        if current::is_part_of(&self.node) { Err(self_join(&pool.registry.owner)) } else { Ok(()) }
    }

    /// Takes the result of a finished job.
    fn collect(&self) -> Result<T, Error> {
        let slot: Slot<T> = mem::replace(&mut self.held().slot, Slot::Gone);
        let losses: Losses = match slot {
            Slot::Ready(Ok(value)) => return Ok(value),
            Slot::Ready(Err(lost)) => lost.into(),
            Slot::Cancelled => Losses { cancelled: 1, ..Losses::default() },
            Slot::Pending | Slot::Gone => return Err(already_taken(&self.pool().registry.owner)),
        };
        Err(Error::of_jobs(&self.pool().registry.owner, losses))
    }
}

/// The key is the lane that the ticket went to.
impl<T: Send, F: FnOnce() -> Result<T, Failure> + Send> Source<T> for Spawned<T, F> {
    fn wait(&self, lane: u32) -> Result<T, Error> {
        if !self.node.is_done() {
            let pool: Arc<Handle> = self.pool();
            self.refuse_self_join(&pool)?;
            let mut caller: Caller<'_> = Caller::waiting(&pool.registry);
            if !self.claimed.load(Relaxed)
                && let Some(seat) = caller.sit()
                && let Some(job) = self.claim()
            {
                pool.queue.sweep(&pool.registry, lane as usize);
                self.run(job, seat);
            }
            caller.wait(&self.node, None);
        }
        self.collect()
    }

    fn wait_timeout(&self, _: u32, limit: Duration) -> Result<T, Error> {
        let pool: Arc<Handle> = self.pool();
        self.refuse_self_join(&pool)?;
        if pool.registry.lot.wait_timeout(&self.node, limit) {
            self.collect()
        } else {
            Err(Error::timeout(&pool.registry.owner, limit, Losses::default()))
        }
    }

    fn poll(&self, _: u32, waker: &Waker) -> Poll<Result<T, Error>> {
        if !self.node.is_done() {
            let pool: Arc<Handle> = self.pool();
            self.refuse_self_join(&pool)?;
            let enlisted: Enlisted = pool.registry.lot.enlist(&self.node, waker.clone(), false);
            let earlier: Option<Enlisted> = self.held().enlisted.replace(enlisted);
            if let Some(earlier) = earlier {
                pool.registry.lot.delist(&self.node, earlier);
            }
        }
        if self.node.is_done() { Poll::Ready(self.collect()) } else { Poll::Pending }
    }

    fn take(&self, _: u32) -> Option<T> {
        let mut held: MutexGuard<'_, Held<T>> = self.held();
        match mem::replace(&mut held.slot, Slot::Gone) {
            Slot::Ready(Ok(value)) => Some(value),
            other => {
                held.slot = other;
                None
            }
        }
    }

    fn is_finished(&self, _: u32) -> bool {
        self.node.is_done()
    }

    fn cancel(&self, lane: u32) -> bool {
        let Some(job) = self.claim() else { return false };
        let pool: Arc<Handle> = self.pool();
        pool.queue.sweep(&pool.registry, lane as usize);
        self.drop_unstarted(job, &pool.registry);
        true
    }

    fn release(&self, _: u32) {
        let gone: Held<T> = Held { slot: Slot::Gone, pool: None, enlisted: None };
        let Held { slot, pool, enlisted } = mem::replace(&mut *self.held(), gone);
        let pool: Arc<Handle> = pool.expect("a task is dropped once");
        if let Some(enlisted) = enlisted {
            pool.registry.lot.delist(&self.node, enlisted);
        }
        if let Slot::Ready(result) = slot {
            abandon(&pool.registry.owner, result);
        }
    }
}

struct Ticket<T, F>(Arc<Spawned<T, F>>);

impl<T: Send, F: FnOnce() -> Result<T, Failure> + Send> Work for Ticket<T, F> {
    fn run(self, seat: Seat<'_>, _: &Sink) {
        if let Some(job) = self.0.claim() {
            self.0.run(job, seat);
        }
    }

    fn is_spent(&self) -> bool {
        self.0.claimed.load(Relaxed)
    }

    fn withdraw(&self, registry: &Registry) -> bool {
        self.0.claim().map(|job| self.0.drop_unstarted(job, registry)).is_some()
    }
}

impl Pool {
    /// Queues a job that gives a value. Its failure goes to the [`Task`], whatever the pool's handler.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Destroyed`](crate::ErrorKind::Destroyed); the job is dropped.
    pub fn spawn<F, T>(&self, job: F) -> Result<Task<T>, Error>
    where
        F: FnOnce() -> Result<T, Failure> + Send + 'static,
        T: Send + 'static,
    {
        let Handle { registry, queue, .. } = &**self.handle();
        let spawned: Arc<Spawned<T, F>> = Arc::new(Spawned {
            node: Node::root(registry, 1),
            claimed: AtomicBool::new(false),
            job: Mutex::new(Some((job, Parent::current()))),
            held: Mutex::new(Held { slot: Slot::Pending, pool: Some(Arc::clone(self.handle())), enlisted: None }),
        });
        match queue.push(registry, Job::new(Ticket(Arc::clone(&spawned))), None) {
            Ok(lane) => Ok(Task::new(spawned, lane as u32)),
            Err(ticket) => {
                drop(spawned);
                Err(queue.sink.refuse(ticket, registry))
            }
        }
    }
}
