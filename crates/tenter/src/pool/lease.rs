//! What an executor has of a pool: a queue of its own, a seat when it can, and word of the pool's end.

use std::sync::{Arc, Mutex, Weak};

use super::Pool;
use super::handle::Handle;
use super::recovery::Policy;
use super::sched::{Caller, Job, Queue, Registry, Seat, Work, current};
use super::sink::Sink;
use super::tally::Tally;
use crate::failure::{Error, Failure};
use crate::report::Owner;
use crate::unpoisoned;

/// Something that has work for the pool which is not in a queue yet.
pub(crate) trait Tenant: Send + Sync {
    /// Cancels its timers, and any that it gets later. The pool still takes work during this call.
    fn evict(&self);

    /// Waits until it has a timer, which gives true, or no work.
    fn settles_on_a_timer(&self) -> bool;
}

/// The living members of something that can close.
pub(crate) struct Roster<T: ?Sized>(Mutex<(Vec<Weak<T>>, bool)>);

impl<T: ?Sized> Roster<T> {
    pub(crate) const fn new() -> Self {
        Self(Mutex::new((Vec::new(), false)))
    }

    /// Says whether the roster is still open.
    pub(crate) fn add(&self, member: Weak<T>) -> bool {
        let (members, closed) = &mut *unpoisoned(self.0.lock());
        if members.len() == members.capacity() {
            members.retain(|member| member.strong_count() > 0);
            members.shrink_to_fit();
            members.reserve(members.len());
        }
        members.push(member);
        !*closed
    }

    pub(crate) fn members(&self) -> Vec<Arc<T>> {
        unpoisoned(self.0.lock()).0.iter().filter_map(Weak::upgrade).collect()
    }

    /// Gives every member that was told that the roster is open.
    pub(crate) fn close(&self) -> Vec<Arc<T>> {
        unpoisoned(self.0.lock()).1 = true;
        self.members()
    }
}

/// Keeps a pool open. Its handles share one hold on this, and each tenant has another.
pub(super) struct Tenancy {
    pub(super) registry: Arc<Registry>,
    pub(super) tenants: Roster<dyn Tenant>,
}

impl Drop for Tenancy {
    fn drop(&mut self) {
        self.registry.close();
    }
}

/// A handle to a pool whose drop never waits.
#[derive(Clone)]
pub(crate) struct Hold(Arc<Handle>);

impl Pool {
    pub(crate) fn hold(&self) -> Hold {
        Hold(Arc::clone(self.handle()))
    }
}

impl Hold {
    pub(crate) fn lease(&self) -> Lease {
        let Handle { registry, handler, tenancy, .. } = &*self.0;
        let queue: Arc<Queue> = Queue::for_executor(registry, Sink::new(Tally::unwatched(handler.clone())));
        Lease { tenancy: Arc::clone(tenancy), queue }
    }
}

/// Keeps the pool open, but is no handle: the drop of the last `Pool` asks the tenant whether to wait.
pub(crate) struct Lease {
    tenancy: Arc<Tenancy>,
    queue: Arc<Queue>,
}

struct Call<F>(F);

impl<F: FnOnce(Seat<'_>) + Send> Work for Call<F> {
    fn run(self, seat: Seat<'_>, _: &Sink) {
        self.0(seat);
    }
}

impl Lease {
    #[inline]
    fn registry(&self) -> &Registry {
        &self.tenancy.registry
    }

    pub(crate) fn owner(&self) -> &Arc<Owner> {
        &self.registry().owner
    }

    pub(crate) fn is_global(&self) -> bool {
        super::load::is_global(self.registry())
    }

    /// Evicts the tenant at once if the pool is destroyed.
    pub(crate) fn sign(&self, tenant: &Arc<dyn Tenant>) {
        if !self.tenancy.tenants.add(Arc::downgrade(tenant)) {
            tenant.evict();
        }
    }

    /// Whether the pool takes new work from this thread.
    #[inline]
    pub(crate) fn admit(&self) -> Result<(), Error> {
        if self.registry().refuses() { Err(self.registry().destroyed()) } else { Ok(()) }
    }

    /// Queues a call, which must not unwind. This runs no user code.
    pub(crate) fn post(&self, call: impl FnOnce(Seat<'_>) + Send + 'static) -> Result<(), Error> {
        let pushed: Result<usize, Job> = self.queue.push(self.registry(), Job::new(Call(call)), None);
        pushed.map(drop).map_err(|_| self.registry().destroyed())
    }

    /// Whether this thread holds a seat, which it keeps while it waits.
    pub(crate) fn is_seated(&self) -> bool {
        current::seat_in(self.registry()).is_some()
    }

    /// Calls `run` if this thread has or can take a seat.
    pub(crate) fn with_seat<R>(&self, run: impl FnOnce(Seat<'_>) -> R) -> Option<R> {
        Caller::waiting(self.registry()).sit().map(run)
    }

    pub(crate) fn policy(&self) -> &Policy {
        &self.registry().policy
    }

    /// Delivers a failure that nobody waits for to the pool's handler or the log.
    pub(crate) fn deliver(&self, failure: Failure) {
        self.queue.sink.tally.deliver(self.owner(), failure);
    }
}
