//! A job that gives a value back.
//!
//! The queue holds only a ticket for it. Whoever claims the task runs it: the worker that reaches the ticket, or the
//! task's waiter, which has no need to find the ticket first.

use std::fmt;
use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

use super::Pool;
use super::handle::Handle;
use super::sched::sync::{AtomicBool, Mutex, MutexGuard};
use super::sched::{Caller, Enlisted, Job, Node, Registry, Seat, Work, current};
use super::sink::Sink;
use super::span::Parent;
use crate::failure::{Error, ErrorKind, Failure, Losses, catch};
use crate::report::Owner;
use crate::unpoisoned;

/// A job's value, to come. From [`Pool::spawn`].
///
/// Wait for it, or `.await` it on any runtime. Dropping it neither waits nor cancels, and a failure that nobody
/// collected is logged.
///
/// ```
/// let task = tenter::Pool::global().spawn(|| Ok("42".parse::<u32>()?))?;
/// assert_eq!(task.wait()?, 42);
/// # Ok::<(), tenter::Error>(())
/// ```
///
/// ```compile_fail,E0277
/// tenter::Pool::global().spawn(|| Ok(std::rc::Rc::new(1)));
/// ```
pub struct Task<T> {
    spawned: Arc<dyn Runnable<T>>,
    /// The lane that its ticket went to.
    lane: usize,
    /// Its waker's place in the lot, once it has been polled.
    enlisted: Option<Enlisted>,
    pool: Arc<Handle>,
}

trait Runnable<T>: Send + Sync {
    fn core(&self) -> &Core<T>;

    /// Runs the job. The caller has claimed it.
    fn run(&self, seat: Seat<'_>);
}

struct Spawned<T, F> {
    core: Core<T>,
    job: Mutex<Option<(F, Parent)>>,
}

struct Core<T> {
    node: Node,
    claimed: AtomicBool,
    slot: Mutex<Slot<T>>,
}

enum Slot<T> {
    Pending,
    Ready(Result<T, Failure>),
    /// The result was taken, or nobody is left to take it.
    Gone,
}

impl<T> Core<T> {
    fn claim(&self) -> bool {
        !self.claimed.swap(true, Relaxed)
    }

    fn slot(&self) -> MutexGuard<'_, Slot<T>> {
        unpoisoned(self.slot.lock())
    }
}

/// Disposes of a result that nobody will read.
fn abandon<T>(owner: &Owner, result: Result<T, Failure>) {
    match result {
        Ok(value) => owner.discard(value),
        Err(failure) => owner.log(failure, "its task was dropped without a wait"),
    }
}

impl<T: Send, F: FnOnce() -> Result<T, Failure> + Send> Runnable<T> for Spawned<T, F> {
    fn core(&self) -> &Core<T> {
        &self.core
    }

    fn run(&self, seat: Seat<'_>) {
        let owner: &Owner = &seat.registry.owner;
        let (job, parent): (F, Parent) = unpoisoned(self.job.lock()).take().expect("a task is claimed once");
        current::enter(seat, &self.core.node, || {
            parent.in_scope(owner, || {
                let result: Result<T, Failure> = catch(job).map_err(|caught| owner.job_failed(caught));
                let mut slot: MutexGuard<'_, Slot<T>> = self.core.slot();
                if let Slot::Pending = *slot {
                    *slot = Slot::Ready(result);
                } else {
                    drop(slot);
                    abandon(owner, result);
                }
            });
            owner.discard(parent);
        });
        self.core.node.release(seat.registry);
    }
}

struct Ticket<T, F>(Arc<Spawned<T, F>>);

impl<T: Send, F: FnOnce() -> Result<T, Failure> + Send> Work for Ticket<T, F> {
    fn run(self, seat: Seat<'_>, _: &Sink) {
        if self.0.core.claim() {
            self.0.run(seat);
        }
    }

    fn is_spent(&self) -> bool {
        self.0.core.claimed.load(Relaxed)
    }
}

impl Pool {
    /// Queues a job that gives a value. Its failure goes to the [`Task`], whatever the pool's handler.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Destroyed`]; the job is dropped.
    pub fn spawn<F, T>(&self, job: F) -> Result<Task<T>, Error>
    where
        F: FnOnce() -> Result<T, Failure> + Send + 'static,
        T: Send + 'static,
    {
        let Handle { registry, queue, .. } = &**self.handle();
        let core: Core<T> =
            Core { node: Node::root(registry, 1), claimed: AtomicBool::new(false), slot: Mutex::new(Slot::Pending) };
        let spawned: Arc<Spawned<T, F>> = Arc::new(Spawned { core, job: Mutex::new(Some((job, Parent::current()))) });
        match queue.push(registry, Job::new(Ticket(Arc::clone(&spawned))), None) {
            Ok(lane) => Ok(Task { spawned, lane, enlisted: None, pool: Arc::clone(self.handle()) }),
            Err(ticket) => {
                drop(spawned);
                Err(queue.sink.refuse(ticket, registry))
            }
        }
    }
}

impl<T> Task<T> {
    /// Waits for the value. If the job has not started, it runs it here when it has or can take a seat.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Job`] if the job failed, [`ErrorKind::InvalidArgument`] if its result was already taken, and
    /// [`ErrorKind::SelfJoin`] from the job itself.
    pub fn wait(self) -> Result<T, Error> {
        let (registry, core): (&Registry, &Core<T>) = (&self.pool.registry, self.spawned.core());
        if !core.node.is_done() {
            self.refuse_self_join()?;
            let mut caller: Caller<'_> = Caller::waiting(registry);
            if !core.claimed.load(Relaxed)
                && let Some(seat) = caller.sit()
                && core.claim()
            {
                self.pool.queue.sweep(registry, self.lane);
                self.spawned.run(seat);
            }
            caller.wait(&core.node, None);
        }
        self.collect()
    }

    /// As [`wait`](Self::wait), but for at most `limit`, and it runs no job. A timeout cancels nothing.
    ///
    /// # Errors
    ///
    /// As `wait`, or [`ErrorKind::Timeout`].
    pub fn wait_timeout(&self, limit: Duration) -> Result<T, Error> {
        self.refuse_self_join()?;
        if self.pool.registry.lot.wait_timeout(&self.spawned.core().node, limit) {
            self.collect()
        } else {
            Err(Error::timeout(self.owner(), limit, Losses::default()))
        }
    }

    /// The value, if the job has succeeded and the value is still there. A failure is left for a wait or the log.
    pub fn take(&self) -> Option<T> {
        let mut slot: MutexGuard<'_, Slot<T>> = self.spawned.core().slot();
        match mem::replace(&mut *slot, Slot::Gone) {
            Slot::Ready(Ok(value)) => Some(value),
            other => {
                *slot = other;
                None
            }
        }
    }

    /// Whether the job has ended, so that a wait would return at once.
    pub fn is_finished(&self) -> bool {
        self.spawned.core().node.is_done()
    }

    fn owner(&self) -> &Owner {
        &self.pool.registry.owner
    }

    fn refuse_self_join(&self) -> Result<(), Error> {
        if current::is_part_of(&self.spawned.core().node) {
            return Err(Error::new(ErrorKind::SelfJoin, format!("{}: a task cannot wait for itself", self.owner())));
        }
        Ok(())
    }

    /// Takes the result of a finished job.
    fn collect(&self) -> Result<T, Error> {
        match mem::replace(&mut *self.spawned.core().slot(), Slot::Gone) {
            Slot::Ready(result) => result.map_err(|failure| Error::of_jobs(self.owner(), Losses::of(failure))),
            Slot::Pending | Slot::Gone => {
                let what: String = format!("{}: this task's result was already taken", self.owner());
                Err(Error::new(ErrorKind::InvalidArgument, what))
            }
        }
    }

    fn delist(&mut self) {
        if let Some(enlisted) = self.enlisted.take() {
            self.pool.registry.lot.delist(&self.spawned.core().node, enlisted);
        }
    }
}

/// Gives what [`Task::wait`] would. Polling never runs the job and never blocks.
impl<T> Future for Task<T> {
    type Output = Result<T, Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut std::task::Context<'_>) -> Poll<Self::Output> {
        let task: &mut Self = self.get_mut();
        task.delist();
        if !task.is_finished() {
            task.refuse_self_join()?;
            task.enlisted = Some(task.pool.registry.lot.enlist(&task.spawned.core().node, cx.waker().clone(), false));
        }
        if task.is_finished() { Poll::Ready(task.collect()) } else { Poll::Pending }
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.delist();
        let slot: Slot<T> = mem::replace(&mut *self.spawned.core().slot(), Slot::Gone);
        if let Slot::Ready(result) = slot {
            abandon(self.owner(), result);
        }
    }
}

impl<T> fmt::Debug for Task<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task").field("finished", &self.is_finished()).finish_non_exhaustive()
    }
}
