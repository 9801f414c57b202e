//! Where an application's connections meet.

use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use axum::http::HeaderMap;
use tokio::sync::Semaphore;

use crate::connection::{Connection, ConnectionKind};
use crate::dispatch::{DispatchBuilder, WaitingRoom};
use crate::error::{Error, ErrorKind};
use crate::settings::{HubBuilder, Settings, check_channel};
use crate::socket::{SocketBuilder, Upgrade};
use crate::stream::StreamBuilder;
use crate::switchboard::Switchboard;
use crate::unpoisoned;

/// An application's streams and sockets, and the channels that they hear. Clones are handles to the same hub.
///
/// ```
/// use axum::{Router, extract::State, http::HeaderMap, routing::get};
/// use tenter_web::{Hub, StreamBuilder};
///
/// async fn prices(State(hub): State<Hub>, headers: HeaderMap) -> StreamBuilder {
///     hub.stream(&headers).channel("prices")
/// }
///
/// let hub = Hub::new();
/// let app: Router = Router::new().route("/prices", get(prices)).with_state(hub.clone());
/// hub.broadcast("prices", "wool 4.20")?; // from any thread
/// # Ok::<(), tenter_web::Error>(())
/// ```
#[derive(Clone)]
pub struct Hub(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) settings: Arc<Settings>,
    switchboard: Mutex<Switchboard>,
    /// A connection has a place until its callbacks have returned and its transport is gone.
    pub(crate) places: Arc<Semaphore>,
    pub(crate) last_id: AtomicU64,
    /// When being full was last reported.
    pub(crate) full_at: Mutex<Option<Instant>>,
    pub(crate) waiting_room: WaitingRoom,
}

impl Hub {
    /// A hub with the defaults of [`HubBuilder`].
    pub fn new() -> Self {
        Self::builder().build().expect("the defaults are valid")
    }

    /// The options for a hub.
    pub fn builder() -> HubBuilder {
        HubBuilder::new()
    }

    pub(crate) fn with(settings: Settings) -> Self {
        Self(Arc::new(Shared {
            switchboard: Mutex::new(Switchboard::new(settings.replay)),
            places: Arc::new(Semaphore::new(settings.max_connections)),
            last_id: AtomicU64::new(0),
            full_at: Mutex::new(None),
            waiting_room: WaitingRoom::new(settings.pool.as_ref()),
            settings: Arc::new(settings),
        }))
    }

    pub(crate) fn switchboard(&self) -> MutexGuard<'_, Switchboard> {
        unpoisoned(self.0.switchboard.lock())
    }

    /// Answers a request with server-sent events. The headers say where a stream that reconnects left off.
    pub fn stream(&self, headers: &HeaderMap) -> StreamBuilder {
        StreamBuilder::new(self, headers)
    }

    /// Answers a request with a websocket that carries the application's own messages.
    pub fn socket(&self, upgrade: Upgrade) -> SocketBuilder {
        SocketBuilder::new(self, upgrade)
    }

    /// Answers a request with a websocket that takes actions for `user`, whom the route has authenticated.
    pub fn dispatch(&self, upgrade: Upgrade, user: impl Into<String>) -> DispatchBuilder {
        DispatchBuilder::new(self, upgrade, user.into())
    }

    /// Queues `text` for every connection that hears `channel`, and gives their number. It waits for no client, and
    /// works on any thread. Everyone gets a hub's broadcasts in the same order.
    ///
    /// # Errors
    ///
    /// [`TooLarge`](ErrorKind::TooLarge), or [`InvalidArgument`](ErrorKind::InvalidArgument) for a name that is empty, is
    /// over 200 bytes, has a control character, or is `open`, `error`, `tenter.reset` or `tenter.refused`.
    pub fn broadcast(&self, channel: &str, text: &str) -> Result<usize, Error> {
        check_channel(channel)?;
        self.0.settings.check_size(text.len())?;
        Ok(self.switchboard().broadcast(channel, text))
    }

    /// The open connections, oldest first.
    pub fn connections(&self) -> Vec<Connection> {
        self.switchboard().connections().filter(|connection| !connection.is_closed()).cloned().collect()
    }

    /// The open connections that take actions, oldest first. Each has a user and an [executor](Connection::executor).
    pub fn clients(&self) -> Vec<Connection> {
        let mut clients: Vec<Connection> = self.connections();
        clients.retain(|connection| connection.kind() == ConnectionKind::Dispatch);
        clients
    }

    /// Closes every connection, refuses new ones for good, and waits for the callbacks to return. axum's graceful
    /// shutdown waits for open streams, so call this when that begins.
    ///
    /// # Errors
    ///
    /// [`Timeout`](ErrorKind::Timeout), with the number of connections that had not ended within `deadline`.
    pub async fn shutdown_async(&self, deadline: Duration) -> Result<(), Error> {
        self.switchboard().shut_down();
        let all: usize = self.0.settings.max_connections;
        let count: u32 = all.try_into().expect("the builder bounds the number of connections");
        if tokio::time::timeout(deadline, self.0.places.acquire_many(count)).await.is_ok() {
            return Ok(());
        }
        let left: usize = all - self.0.places.available_permits();
        let why: &str = "a callback has not returned, or a client is not reading";
        Err(Error::new(ErrorKind::Timeout, format!("{left} of the hub's connections outlasted {deadline:?}: {why}")))
    }
}

impl Default for Hub {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Hub {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hub").field("connections", &self.connections().len()).finish_non_exhaustive()
    }
}

/// The manual's examples are tests.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/streams.md")]
struct Manual;
