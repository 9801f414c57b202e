//! One run of a child, on a thread of its own or as a task.

use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::thread::{self, ThreadId};

use super::branch::Branch;
use super::judge::Verdict;
use super::slot::Id;
use crate::failure::{Caught, Error, ErrorKind, Failure, catch};
use crate::report::Owner;
use crate::supervise::restart::run_once;
use crate::supervise::{Context, clock};
use crate::unpoisoned;

pub(super) type ThreadFn = Box<dyn FnMut(&Context) -> Result<(), Failure> + Send>;
#[cfg(feature = "tokio")]
pub(super) type TaskFn =
    Box<dyn FnMut(Context) -> std::pin::Pin<Box<dyn Future<Output = Result<(), Failure>> + Send>> + Send>;

/// Drops a task's future.
pub(super) type Abort = Box<dyn FnOnce() + Send>;

pub(super) enum Body {
    Thread(ThreadFn, Option<usize>),
    #[cfg(feature = "tokio")]
    Task(TaskFn, tokio::runtime::Handle),
}

/// A thread, or the task that it is polling.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Who {
    Thread(ThreadId),
    #[cfg(feature = "tokio")]
    Task(tokio::task::Id),
}

impl Who {
    pub(super) fn current() -> Self {
        #[cfg(feature = "tokio")]
        if let Some(task) = tokio::task::try_id() {
            return Self::Task(task);
        }
        Self::Thread(thread::current().id())
    }
}

/// The way from a child's [`Context`] to its supervisor.
pub(crate) struct Link {
    branch: Weak<Branch>,
    id: Id,
    run: u64,
    who: OnceLock<Who>,
}

impl Link {
    pub(super) fn new(branch: Weak<Branch>, id: Id, run: u64) -> Self {
        Self { branch, id, run, who: OnceLock::new() }
    }

    pub(crate) fn ready(&self) {
        if let Some(branch) = self.branch.upgrade() {
            branch.update(|state| state.ready(self.id, self.run));
        }
    }

    pub(super) fn is(&self, who: Who) -> bool {
        self.who.get() == Some(&who)
    }
}

pub(super) struct Flight {
    branch: Arc<Branch>,
    id: Id,
    owner: Arc<Owner>,
    cx: Context,
    /// Taken by the landing.
    body: Option<Body>,
}

impl Flight {
    pub(super) fn launch(branch: &Arc<Branch>, id: Id, owner: Arc<Owner>, cx: Context, body: Body) {
        owner.line().started();
        let with = |body: Body| -> Self { Self { branch: Arc::clone(branch), id, owner, cx, body: Some(body) } };
        let abort: Option<Abort> = match &body {
            &Body::Thread(_, stack_size) => {
                with(body).launch_thread(stack_size);
                None
            }
            #[cfg(feature = "tokio")]
            Body::Task(_, runtime) => {
                let runtime: tokio::runtime::Handle = runtime.clone();
                let task: tokio::task::JoinHandle<()> = runtime.spawn(with(body).fly_as_task());
                Some(Box::new(move || task.abort()))
            }
        };
        if let Some(abort) = abort {
            branch.lock().launched(id, abort);
        }
    }

    fn launch_thread(self, stack_size: Option<usize>) {
        let mut os: thread::Builder = thread::Builder::new().name(self.owner.name().to_owned());
        if let Some(bytes) = stack_size {
            os = os.stack_size(bytes);
        }
        // A refused thread drops its closure, and the body must outlive that to be tried again.
        let kept: Arc<Mutex<Option<Self>>> = Arc::new(Mutex::new(Some(self)));
        let sent: Arc<Mutex<Option<Self>>> = Arc::clone(&kept);
        let take = |flight: &Mutex<Option<Self>>| -> Self { unpoisoned(flight.lock()).take().expect("taken once") };
        if let Err(refusal) = os.spawn(move || take(&sent).fly_on_thread()) {
            take(&kept).refused(Error::spawn("the system refused it a thread".to_owned(), refusal));
        }
    }

    fn fly_on_thread(mut self) {
        self.sign_in();
        let Some(Body::Thread(body, _)) = &mut self.body else { unreachable!("only a thread's body gets a thread") };
        let crash: Option<Box<Caught>> = run_once(body, &self.cx);
        self.land(ErrorKind::Job, crash);
    }

    #[cfg(feature = "tokio")]
    async fn fly_as_task(mut self) {
        self.sign_in();
        let Some(Body::Task(body, _)) = &mut self.body else { unreachable!("only a task's body gets a task") };
        let armed: Option<crate::supervise::stall::Armed<'_>> = self.cx.arm();
        let crash: Option<Box<Caught>> = crate::supervise::task::run_once(&self.owner, body, self.cx.clone()).await;
        drop(armed);
        self.land(ErrorKind::Job, crash);
    }

    fn sign_in(&self) {
        self.cx.link().expect("a child's context has a link").who.get_or_init(Who::current);
    }

    fn refused(&mut self, error: Error) {
        self.land(ErrorKind::Spawn, catch::<()>(|| Err(error.into())).err());
    }

    /// T2.
    fn land(&mut self, kind: ErrorKind, crash: Option<Box<Caught>>) {
        let Self { branch, id, owner, cx, body } = self;
        let body: Body = body.take().expect("a run lands once");
        cx.stop();
        let cause: Option<(ErrorKind, &Failure)> = crash.as_ref().map(|crash| (kind, &crash.failure));
        let verdict: Verdict = branch.update(|state| state.judge(*id, cause, clock::now()));
        verdict.report(owner, crash);
        owner.line().ended();
        if let Some(body) = branch.update(|state| state.give_back(*id, body)) {
            owner.discard(body);
            branch.update(|state| state.forget(*id));
        }
    }
}

/// Drops the body of a child that is not running, on a thread of its own, or here if the system refuses one.
pub(super) fn dispose(branch: &Arc<Branch>, id: Id, owner: Arc<Owner>, body: Body) {
    struct Remains(Arc<Branch>, Id, Arc<Owner>, Option<Body>);
    impl Drop for Remains {
        fn drop(&mut self) {
            let Self(branch, id, owner, body) = self;
            owner.discard(body.take());
            branch.update(|state| state.forget(*id));
        }
    }
    let os: thread::Builder = thread::Builder::new().name(owner.name().to_owned());
    let remains: Remains = Remains(Arc::clone(branch), id, owner, Some(body));
    // A refused thread drops its closure, which does the same work.
    drop(os.spawn(move || drop(remains)));
}

/// A task is dropped unfinished when it is aborted, or when its runtime shuts down.
impl Drop for Flight {
    fn drop(&mut self) {
        match (&self.body, self.cx.wanted()) {
            (None, _) => {}
            (Some(_), true) => self.refused(Error::new(ErrorKind::Spawn, "its runtime has shut down".to_owned())),
            (Some(_), false) => self.land(ErrorKind::Job, None),
        }
    }
}
