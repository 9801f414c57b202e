//! The handle of a supervised thread.

use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock};
use std::thread::{JoinHandle, ThreadId};
use std::time::Duration;

use super::restart::RestartLoop;
use super::{Backoff, Context, Restart, ThreadBuilder};
use crate::failure::{Error, ErrorKind, Failure, Losses};
use crate::report::{Guarded, Owner};
use crate::unpoisoned;

type Body = Box<dyn FnMut(&Context) -> Result<(), Failure> + Send>;

/// A supervised thread, from [`supervise`](crate::supervise) or [`Thread::builder`].
///
/// Clones are handles to the same thread. Dropping them leaves it running, and its crashes are still reported.
///
/// ```
/// let mut runs = 0;
/// let flaky = tenter::supervise("flaky", move |_| {
///     runs += 1;
///     if runs == 1 {
///         tenter::bail!("not yet");
///     }
///     Ok(())
/// })?;
/// flaky.join()?;
/// assert_eq!(flaky.restarts(), 1);
/// # Ok::<(), tenter::Error>(())
/// ```
#[derive(Clone)]
pub struct Thread(Arc<Shared>);

struct Shared {
    owner: Arc<Owner>,
    cx: Context,
    restarts: AtomicU64,
    id: OnceLock<ThreadId>,
    /// Set once the body is dropped and its reports are done, to the crash that ended it, if one did.
    end: Mutex<Option<Guarded<Option<Failure>>>>,
    ended: Condvar,
    os: Mutex<Option<JoinHandle<()>>>,
}

impl Thread {
    /// The options for a thread that is counted and logged under `name`.
    pub fn builder(name: impl Into<String>) -> ThreadBuilder {
        ThreadBuilder::new(name.into())
    }

    pub(super) fn start(
        os: std::thread::Builder,
        owner: Arc<Owner>,
        cx: Context,
        restart: Restart,
        backoff: Backoff,
        mut body: Body,
    ) -> Result<Self, Error> {
        let shared: Arc<Shared> = Arc::new(Shared {
            owner,
            cx,
            restarts: AtomicU64::new(0),
            id: OnceLock::new(),
            end: Mutex::new(None),
            ended: Condvar::new(),
            os: Mutex::new(None),
        });
        let own: Arc<Shared> = Arc::clone(&shared);
        shared.owner.line().started();
        let spawned: std::io::Result<JoinHandle<()>> = os.spawn(move || {
            let Shared { owner, cx, restarts, id, end, ended, .. } = &*own;
            id.get_or_init(|| std::thread::current().id());
            let crash: Option<Failure> = RestartLoop { owner, cx, restarts, restart, backoff }.run(&mut body);
            cx.stop();
            owner.discard(body);
            owner.line().ended();
            *unpoisoned(end.lock()) = Some(Guarded::new(crash, owner));
            ended.notify_all();
        });
        match spawned {
            Ok(handle) => *unpoisoned(shared.os.lock()) = Some(handle),
            Err(refusal) => {
                shared.owner.line().ended();
                return Err(Error::spawn(format!("the system refused to start {}", shared.owner), refusal));
            }
        }
        Ok(Self(shared))
    }

    /// Asks the thread to stop, and returns at once. Its [`Context`] is no longer wanted, and it is not restarted.
    pub fn stop(&self) {
        self.0.cx.stop();
    }

    /// Waits until the thread has ended and the OS thread has exited. Every caller gets the same answer.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Job`] if a crash ended the thread; a crash that was answered by a restart did not, even when a stop
    /// came during the backoff. [`ErrorKind::SelfJoin`] on the thread itself.
    pub fn join(&self) -> Result<(), Error> {
        self.refuse_self_join()?;
        // The lock is held through the join, so that a second caller waits for the exit too.
        let mut os: MutexGuard<'_, Option<JoinHandle<()>>> = unpoisoned(self.0.os.lock());
        if let Some(Err(payload)) = os.take().map(JoinHandle::join) {
            // All user code on the thread is caught, so this is a bug in Tenter.
            std::panic::resume_unwind(payload);
        }
        drop(os);
        self.join_timeout(Duration::MAX)
    }

    /// Waits until the thread has ended, for at most `limit`. A timeout does not stop it.
    ///
    /// # Errors
    ///
    /// As [`join`](Self::join), or [`ErrorKind::Timeout`].
    pub fn join_timeout(&self, limit: Duration) -> Result<(), Error> {
        self.refuse_self_join()?;
        let Shared { owner, end, ended, .. } = &*self.0;
        let (end, _) = unpoisoned(ended.wait_timeout_while(unpoisoned(end.lock()), limit, |end| end.is_none()));
        match end.as_deref() {
            Some(None) => Ok(()),
            Some(Some(crash)) => {
                Err(Error::with_losses(ErrorKind::Job, format!("{owner} ended in a crash"), Losses::of(crash.clone())))
            }
            None => Err(Error::new(ErrorKind::Timeout, format!("{owner} is still running after {limit:?}"))),
        }
    }

    fn refuse_self_join(&self) -> Result<(), Error> {
        if self.0.id.get() != Some(&std::thread::current().id()) {
            return Ok(());
        }
        Err(Error::new(ErrorKind::SelfJoin, format!("{} cannot wait for itself; join it from outside", self.0.owner)))
    }

    /// The name that it is counted and logged under.
    pub fn name(&self) -> &str {
        self.0.owner.name()
    }

    /// How many restarts were decided on, including one that is waiting out its backoff.
    pub fn restarts(&self) -> u64 {
        self.0.restarts.load(Relaxed)
    }
}

impl fmt::Debug for Thread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Thread").field("name", &self.name()).field("restarts", &self.restarts()).finish_non_exhaustive()
    }
}
