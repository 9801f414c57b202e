//! What streams and sockets have in common: admission, supervision, callbacks, and the end.

use std::future::poll_fn;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock, Mutex};
use std::task::Poll;
use std::time::{Duration, Instant, SystemTime};

use futures_util::future::BoxFuture;
use tenter::__internal::{Remote, Reporter, is_close_of};
use tenter::{AsyncTask, Failure};
use tokio::sync::OwnedSemaphorePermit;

use crate::connection::{Connection, ConnectionKind, Line};
use crate::error::Error;
use crate::hub::Hub;
use crate::outbox::{End, Outbox};
use crate::settings::{Settings, check_channel};
use crate::unpoisoned;

const STREAM: &str = "tenter.stream";
pub(crate) const SOCKET: &str = "tenter.websocket";
const CLOSED: &str = "its connection is closed";
/// A full hub is reported no more often than this.
const FULL_EVERY: Duration = Duration::from_secs(10);

pub(crate) type Call = BoxFuture<'static, Result<(), Failure>>;
pub(crate) type Callback = Box<dyn FnOnce(Connection) -> Call + Send>;

pub(crate) fn callback<F, Fut>(callback: F) -> Option<Callback>
where
    F: FnOnce(Connection) -> Fut + Send + 'static,
    Fut: Future<Output = Result<(), Failure>> + Send + 'static,
{
    Some(Box::new(|connection| Box::pin(callback(connection))))
}

pub(crate) fn reporter(kind: ConnectionKind) -> &'static Reporter {
    static STREAMS: LazyLock<Reporter> = LazyLock::new(|| Reporter::new("task", STREAM));
    static SOCKETS: LazyLock<Reporter> = LazyLock::new(|| Reporter::new("task", SOCKET));
    if kind == ConnectionKind::Stream { &STREAMS } else { &SOCKETS }
}

/// What a route has decided about a connection.
pub(crate) struct Plan {
    pub(crate) hub: Hub,
    pub(crate) kind: ConnectionKind,
    pub(crate) user: Option<String>,
    pub(crate) channels: Vec<String>,
    pub(crate) on_open: Option<Callback>,
    pub(crate) on_close: Option<Callback>,
}

pub(crate) enum Refusal {
    /// The route is wrong, which has been reported.
    Mistake,
    /// The client should try again later, for this reason.
    Later(&'static str),
}

impl Plan {
    pub(crate) fn new(hub: &Hub, kind: ConnectionKind) -> Self {
        Self { hub: hub.clone(), kind, user: None, channels: Vec::new(), on_open: None, on_close: None }
    }

    /// Takes a place and lists the connection. `prepare` has it before anyone else can.
    pub(crate) fn admit<T>(
        self,
        last_event_id: Option<&str>,
        prepare: impl FnOnce(&Hub, &Connection) -> T,
    ) -> Result<(Life, T), Refusal> {
        let Self { hub, kind, user, mut channels, on_open, on_close } = self;
        if let Err(error) = channels.iter().try_for_each(|name| check_channel(name)) {
            reporter(kind).report(error.into(), "the request was answered with 500");
            return Err(Refusal::Mistake);
        }
        channels.sort_unstable();
        channels.dedup();
        channels.shrink_to_fit();
        let place: OwnedSemaphorePermit =
            Arc::clone(&hub.0.places).try_acquire_owned().map_err(|_| full(&hub, kind))?;
        let settings: Arc<Settings> = Arc::clone(&hub.0.settings);
        let connection: Connection = Connection(Arc::new(Line {
            id: hub.0.last_id.fetch_add(1, Relaxed) + 1,
            kind,
            user,
            channels,
            opened_at: SystemTime::now(),
            outbox: Outbox::new(settings.max_unsent),
            settings,
            remote: Mutex::new(None),
        }));
        let life: Life = Life { hub, connection, place: Arc::new(place), callbacks: Mutex::new([on_open, on_close]) };
        let prepared: T = prepare(&life.hub, &life.connection);
        let listed: bool = life.hub.switchboard().add(&life.connection, last_event_id);
        if listed { Ok((life, prepared)) } else { Err(SHUTTING_DOWN) }
    }
}

const SHUTTING_DOWN: Refusal = Refusal::Later("the server is shutting down");

fn full(hub: &Hub, kind: ConnectionKind) -> Refusal {
    // A shutdown takes the free places.
    if hub.switchboard().is_shut_down() {
        return SHUTTING_DOWN;
    }
    let mut full_at = unpoisoned(hub.0.full_at.lock());
    if full_at.is_none_or(|at| at.elapsed() >= FULL_EVERY) {
        *full_at = Some(Instant::now());
        drop(full_at);
        let what: String = format!("the hub is at its `max_connections`, {}", hub.0.settings.max_connections);
        reporter(kind)
            .report(Failure::from(what).with_class("tenter_web::Full"), "new ones are told to come back later");
    }
    Refusal::Later("the server has too many connections")
}

/// An admitted connection. However this is dropped, the connection is closed and no longer listed.
pub(crate) struct Life {
    pub(crate) hub: Hub,
    pub(crate) connection: Connection,
    pub(crate) place: Arc<OwnedSemaphorePermit>,
    /// For its opening and its closing.
    callbacks: Mutex<[Option<Callback>; 2]>,
}

impl Life {
    /// Runs the connection as a supervised task that is never restarted.
    pub(crate) fn spawn<Fut>(self, run: impl FnOnce(Self) -> Fut + Send + 'static)
    where
        Fut: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        let kind: ConnectionKind = self.connection.kind();
        let name: &'static str = if kind == ConnectionKind::Stream { STREAM } else { SOCKET };
        if let Err(error) = AsyncTask::builder(name).spawn_once(|_| run(self)) {
            reporter(kind).report(error.into(), CLOSED);
        }
    }

    pub(crate) fn outbox(&self) -> &Outbox {
        &self.connection.0.outbox
    }

    /// Whether the client's messages still count. What it sent before it left does, and nothing after the server closed it.
    pub(crate) fn is_listening(&self) -> bool {
        matches!(self.outbox().reason(), None | Some(End::Left))
    }

    /// Runs the opening callback, and says whether it succeeded.
    pub(crate) async fn open(&self) -> bool {
        self.call_once(0).await
    }

    pub(crate) async fn close(&self) {
        self.call_once(1).await;
    }

    async fn call_once(&self, which: usize) -> bool {
        let Some(callback) = unpoisoned(self.callbacks.lock())[which].take() else { return true };
        self.call(callback).await
    }

    /// Runs a callback to its end, and says whether it succeeded. A failure is reported, and then closes the connection.
    pub(crate) async fn call(&self, callback: impl FnOnce(Connection) -> Call) -> bool {
        let reporter: &Reporter = reporter(self.connection.kind());
        let mut call: Option<Call> = reporter.crash(|| Ok(callback(self.connection.clone())), CLOSED);
        let succeeded: bool = poll_fn(|cx| {
            let Some(call) = &mut call else { return Poll::Ready(false) };
            let poll = || match call.as_mut().poll(cx) {
                Poll::Ready(Err(failure)) if !self.is_about_leaving(&failure) => Err(failure),
                poll => Ok(poll.map(|_| true)),
            };
            reporter.crash(poll, CLOSED).unwrap_or(Poll::Ready(false))
        })
        .await;
        reporter.discard(call);
        if !succeeded {
            self.outbox().end(End::Failed);
        }
        succeeded
    }

    /// Whether the failure says only that this connection has closed, in its own words or its executor's.
    fn is_about_leaving(&self, failure: &Failure) -> bool {
        let is_own = |failure: &Failure| -> bool {
            failure.downcast_ref::<Error>().is_some_and(|error| error.is_close_of(self.connection.id()))
        };
        self.connection.is_closed()
            && match failure.downcast_ref::<tenter::Error>() {
                None => is_own(failure),
                Some(error) if error.failure_count() == 0 => is_close_of(error, self.connection.id()),
                // A wait's error stands for many failures, and `downcast_ref` sees only the first.
                Some(error) => error.failures().iter().filter(|it| is_own(it)).count() as u64 == error.failure_count(),
            }
    }

    /// Calls `beat` at each heartbeat until the connection ends. Then it reports a client that was at fault, and lets go.
    pub(crate) async fn watch(&self, mut beat: impl FnMut()) {
        while tokio::time::timeout(self.hub.0.settings.heartbeat, self.outbox().watch()).await.is_err() {
            beat();
        }
        let fault: Option<(&'static str, &str)> = match self.outbox().reason() {
            Some(End::Slow(what)) => Some(("tenter_web::SlowClient", what)),
            Some(End::TooLarge) => Some(("tenter_web::TooLarge", "it sent a message over the hub's `max_message`")),
            Some(End::Garbled(what)) => Some(("tenter_web::Protocol", what)),
            _ => None,
        };
        if let Some((class, what)) = fault {
            let failure: Failure = format!("the client of connection {}: {what}", self.connection.id()).into();
            reporter(self.connection.kind()).crash::<()>(|| Err(failure.with_class(class)), CLOSED);
        }
        self.release();
    }

    fn release(&self) {
        self.hub.switchboard().remove(&self.connection);
        let remote: Option<Arc<Remote>> = unpoisoned(self.connection.0.remote.lock()).take();
        remote.inspect(|remote| remote.close());
    }
}

impl Drop for Life {
    fn drop(&mut self) {
        self.outbox().end(End::Failed);
        self.release();
        let unused: [Option<Callback>; 2] = std::mem::take(unpoisoned(self.callbacks.get_mut()));
        unused.into_iter().flatten().for_each(|callback| reporter(self.connection.kind()).discard(callback));
    }
}

/// The methods that the three builders share. Each has a `plan`.
macro_rules! plan_methods {
    () => {
        /// Lets it hear what is [broadcast](crate::Hub::broadcast) on a channel. Call it once for each. A name that
        /// `broadcast` would refuse is reported, and the request is answered with 500.
        pub fn channel(mut self, name: impl Into<String>) -> Self {
            self.plan.channels.push(name.into());
            self
        }

        /// Runs when the connection has opened. An `Err` or a panic is reported as a crash, and closes it.
        ///
        /// Its future is not dropped when the client leaves. One that waits for long should also wait for
        /// [`Connection::closed`](crate::Connection::closed).
        pub fn on_open<F, Fut>(mut self, callback: F) -> Self
        where
            F: FnOnce(crate::Connection) -> Fut + Send + 'static,
            Fut: Future<Output = Result<(), tenter::Failure>> + Send + 'static,
        {
            self.plan.on_open = crate::life::callback(callback);
            self
        }

        /// Runs last, once a connection that opened has closed for any reason. An `Err` or a panic is a crash.
        pub fn on_close<F, Fut>(mut self, callback: F) -> Self
        where
            F: FnOnce(crate::Connection) -> Fut + Send + 'static,
            Fut: Future<Output = Result<(), tenter::Failure>> + Send + 'static,
        {
            self.plan.on_close = crate::life::callback(callback);
            self
        }
    };
}
pub(crate) use plan_methods;
