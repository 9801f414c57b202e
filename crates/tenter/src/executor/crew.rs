//! The process-wide threads behind `Executor::current()`. A task that finds none idle gets a new one.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, LazyLock, Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use super::shared::Shared;
use super::state::{Doomed, Topic};
use crate::failure::{Error, catch};
use crate::pool::Policy;
use crate::pool::Roster;
use crate::report::Owner;
use crate::supervise::supervise;
use crate::timer::Moment;
use crate::unpoisoned;

const NAME: &str = "tenter.executor";
const MAX_THREADS: usize = 512;
const RETIRE_AFTER: Duration = Duration::from_secs(5);

type Call = Box<dyn FnOnce() + Send>;

static CREW: Mutex<Crew> = Mutex::new(Crew { calls: VecDeque::new(), threads: 0, idle: Vec::new() });
static EXECUTORS: Roster<Shared> = Roster::new();
/// Set by the first [`drain`].
static HORIZON: OnceLock<Moment> = OnceLock::new();
static ADDED: AtomicU64 = AtomicU64::new(0);
static NEVER_RAN: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static IS_MEMBER: Cell<bool> = const { Cell::new(false) };
}

/// Below the limit, a thread is woken or started for each call.
struct Crew {
    calls: VecDeque<Call>,
    threads: usize,
    /// The last to fall idle is the first to be woken, so that a trickle of work lets the others retire.
    idle: Vec<Arc<Condvar>>,
}

fn crew() -> MutexGuard<'static, Crew> {
    unpoisoned(CREW.lock())
}

pub(super) fn owner() -> &'static Arc<Owner> {
    static OWNER: LazyLock<Arc<Owner>> = LazyLock::new(|| Owner::new("executor", NAME));
    &OWNER
}

pub(super) fn policy() -> &'static Policy {
    static POLICY: LazyLock<Policy> = LazyLock::new(|| Policy::process_wide(owner()));
    &POLICY
}

/// Whether this thread is one of the crew. Like a seated waiter it runs what it waits for, so the limit cannot deadlock.
pub(super) fn is_member() -> bool {
    IS_MEMBER.get()
}

pub(super) fn post(call: Call) -> Result<(), Error> {
    let mut crew: MutexGuard<'_, Crew> = crew();
    if let Some(idle) = crew.idle.pop() {
        idle.notify_one();
    } else if crew.threads < MAX_THREADS {
        supervise(NAME, |_| {
            work();
            Ok(())
        })?;
        crew.threads += 1;
    }
    crew.calls.push_back(call);
    Ok(())
}

/// Drops a value on one of the threads, or here if the system refuses one.
pub(super) fn discard(value: impl Send + 'static) {
    if let Err(caught) = catch(|| Ok(post(Box::new(|| drop(value)))?)) {
        owner().log(owner().job_failed(caught), "a pool's handler was dropped on the timer thread instead");
    }
}

fn work() {
    IS_MEMBER.set(true);
    let signal: Arc<Condvar> = Arc::new(Condvar::new());
    let place = |crew: &Crew| -> Option<usize> { crew.idle.iter().position(|idle| Arc::ptr_eq(idle, &signal)) };
    let mut crew: MutexGuard<'_, Crew> = crew();
    loop {
        while let Some(call) = crew.calls.pop_front() {
            drop(crew);
            call();
            crew = self::crew();
        }
        crew.calls.shrink_to(MAX_THREADS);
        crew.idle.push(Arc::clone(&signal));
        crew = unpoisoned(signal.wait_timeout_while(crew, RETIRE_AFTER, |crew| place(crew).is_some())).0;
        if let Some(at) = place(&crew) {
            crew.idle.remove(at);
            crew.threads -= 1;
            return;
        }
    }
}

pub(super) fn sign(shared: &Arc<Shared>) {
    if !EXECUTORS.add(Arc::downgrade(shared)) {
        shared.set_horizon(*HORIZON.get().expect("the horizon is set before the roster closes"));
    }
}

/// Tells a drain that an executor has taken a task.
pub(super) fn count_added() {
    ADDED.fetch_add(1, Relaxed);
}

pub(super) fn count_never_ran(tasks: usize) {
    NEVER_RAN.fetch_add(tasks as u64, Relaxed);
}

/// What [`drain`] left undone. Both count one-shot tasks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Drained {
    /// Cancelled, because they were due after the deadline or had not started by then.
    pub never_ran: u64,
    /// Still running at the deadline. They are no longer wanted.
    pub running: u64,
}

/// Waits at most `limit` for the tasks on the process-wide threads, for a program that is about to exit.
///
/// Periodic tasks end, though a run in progress is waited for, and timers that are due later are cancelled at once. Both
/// hold for good, with the first call's deadline. The caller reports what comes back, and is not one of the tasks.
pub fn drain(limit: Duration) -> Drained {
    let deadline: Moment = Moment::now().plus(limit);
    let horizon: Moment = *HORIZON.get_or_init(|| deadline);
    EXECUTORS.close().iter().for_each(|shared| shared.set_horizon(horizon));
    let left = || -> Duration { Moment::now().until(deadline) };
    // A task may give work to an executor that was looked at before, so only a pass in which none was added counts.
    let mut before: Option<u64> = None;
    while !left().is_zero() && before != Some(ADDED.load(Relaxed)) {
        before = Some(ADDED.load(Relaxed));
        for shared in EXECUTORS.members() {
            shared.watch(Topic::Idle, left(), |state| (state.unfinished == 0 && state.ticking == 0).then_some(()));
        }
    }
    let mut running: u64 = 0;
    for shared in EXECUTORS.members() {
        let doomed: Vec<Doomed> = shared.change(|state| {
            let doomed: Vec<Doomed> = state.cancel_unstarted();
            running += (state.unfinished - doomed.len()) as u64;
            state.end_round();
            doomed
        });
        count_never_ran(doomed.len());
        doomed.into_iter().for_each(|doomed| shared.drop_job(doomed));
    }
    Drained { never_ran: NEVER_RAN.swap(0, Relaxed), running }
}
