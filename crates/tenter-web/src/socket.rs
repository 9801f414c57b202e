//! Websockets: the upgrade, and the application's callbacks.

use std::fmt;
use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::http::header::{HOST, ORIGIN, RETRY_AFTER};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_channel::mpsc;
use futures_util::StreamExt;
use futures_util::future::join;
use tenter::Failure;
use tokio::time::timeout;

use crate::connection::{Connection, ConnectionKind};
use crate::hub::Hub;
use crate::life::{Call, Life, Plan, Refusal, SOCKET, plan_methods, reporter};
use crate::origin::Origin;
use crate::outbox::End;
use crate::pump::{Inbox, pump};
use crate::settings::Settings;

/// axum's defaults are 128 KiB each, for every socket.
const BUFFER: usize = 4096;

type Outcome = Result<Box<WebSocket>, axum::Error>;
type OnMessage = Box<dyn FnMut(Connection, Message) -> Call + Send>;

/// The extractor for a websocket's request, to give to [`Hub::socket`] or [`Hub::dispatch`].
///
/// They answer 403 to a page from another host or port, unless the hub [allows](crate::HubBuilder::allow_origin) its
/// origin. A request without an `Origin` is not from a browser, and passes.
///
/// ```
/// use axum::extract::State;
/// use tenter_web::{Hub, SocketBuilder, Upgrade};
///
/// async fn prices(State(hub): State<Hub>, upgrade: Upgrade) -> SocketBuilder {
///     hub.socket(upgrade).channel("prices")
/// }
/// ```
#[derive(Debug)]
pub struct Upgrade {
    pub(crate) socket: WebSocketUpgrade,
    origin: Option<HeaderValue>,
    host: Option<String>,
}

impl<S: Send + Sync> FromRequestParts<S> for Upgrade {
    type Rejection = WebSocketUpgradeRejection;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Self::Rejection> {
        let socket: WebSocketUpgrade = WebSocketUpgrade::from_request_parts(parts, state).await?;
        let host: Option<&str> = match parts.uri.authority() {
            Some(authority) => Some(authority.as_str()),
            None => parts.headers.get(HOST).and_then(|host| host.to_str().ok()),
        };
        Ok(Self { socket, origin: parts.headers.get(ORIGIN).cloned(), host: host.map(str::to_owned) })
    }
}

impl Upgrade {
    fn is_welcome(&self, settings: &Settings) -> bool {
        let Some(origin) = &self.origin else { return true };
        origin.to_str().ok().and_then(Origin::parse).is_some_and(|origin| {
            settings.origins.contains(&origin) || self.host.as_ref().is_some_and(|host| origin.is_at(host))
        })
    }

    /// Checks the origin, admits the connection, and has `run` supervised once the upgrade is done.
    pub(crate) fn accept<T, Fut>(
        self,
        plan: Plan,
        prepare: impl FnOnce(&Hub, &Connection) -> T,
        run: impl FnOnce(Life, Box<WebSocket>, T) -> Fut + Send + 'static,
    ) -> Response
    where
        T: Send + 'static,
        Fut: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        if !self.is_welcome(&plan.hub.0.settings) {
            return (StatusCode::FORBIDDEN, "pages of that origin may not open this socket").into_response();
        }
        let (life, prepared): (Life, T) = match plan.admit(None, prepare) {
            Ok(admitted) => admitted,
            Err(Refusal::Mistake) => return StatusCode::INTERNAL_SERVER_ERROR.into_response(),
            Err(Refusal::Later(why)) => {
                return (StatusCode::SERVICE_UNAVAILABLE, [(RETRY_AFTER, "5")], why).into_response();
            }
        };
        let settings: &Settings = &life.hub.0.settings;
        // axum's own task only hands the outcome over. If nobody takes it, its lateness has been reported.
        let (mut opened, outcome) = mpsc::channel::<Outcome>(0);
        let mut failed: mpsc::Sender<Outcome> = opened.clone();
        let response: Response = self
            .socket
            .max_message_size(settings.max_message)
            .max_frame_size(settings.max_message)
            .read_buffer_size(BUFFER)
            .write_buffer_size(BUFFER)
            // This bounds the answers to a client's pings. It leaves room for text that escaping made six times as long.
            .max_write_buffer_size(
                settings.max_unsent.max(settings.max_message.saturating_mul(6)).saturating_add(4 * BUFFER),
            )
            .on_failed_upgrade(move |error: axum::Error| drop(failed.try_send(Err(error))))
            .on_upgrade(async move |socket| drop(opened.try_send(Ok(Box::new(socket)))));
        let limit: Duration = settings.max_silence;
        let opening = async move {
            match upgraded(outcome, limit).await {
                Ok(Some(socket)) => life.spawn(|life| run(life, socket, prepared)),
                Ok(None) => life.outbox().end(End::Left),
                Err(failure) => never_opened(failure),
            }
        };
        if let Err(error) = tenter::spawn_async(SOCKET, opening) {
            never_opened(error.into());
        }
        response
    }
}

/// `None` if the client left first, or a layer gave it another answer.
async fn upgraded(mut outcome: mpsc::Receiver<Outcome>, limit: Duration) -> Result<Option<Box<WebSocket>>, Failure> {
    let late = |_| format!("its upgrade was not complete after {limit:?}");
    match timeout(limit, outcome.next()).await.map_err(late)?.transpose().map_err(axum::Error::into_inner) {
        Err(error) if error.downcast_ref().is_some_and(hyper::Error::is_canceled) => Ok(None),
        outcome => Ok(outcome?),
    }
}

fn never_opened(failure: Failure) {
    reporter(ConnectionKind::Socket).report(failure.with_class("tenter_web::Upgrade"), "the socket never opened");
}

/// A websocket, from [`Hub::socket`]. A handler returns it as its response.
///
/// It runs as a supervised task named `tenter.websocket`. A broadcast arrives as a text message, just as it was given. A
/// failure in a callback closes it with 1011.
///
/// ```
/// use axum::extract::State;
/// use tenter_web::{Hub, SocketBuilder, Upgrade};
///
/// async fn double(State(hub): State<Hub>, upgrade: Upgrade) -> SocketBuilder {
///     hub.socket(upgrade).on_message(|socket, message| async move {
///         let number: i32 = message.to_text()?.trim().parse()?;
///         Ok(socket.send(&(2 * i64::from(number)).to_string())?)
///     })
/// }
/// ```
#[must_use = "the socket opens when this is returned as a response"]
pub struct SocketBuilder {
    plan: Plan,
    upgrade: Upgrade,
    on_message: Option<OnMessage>,
}

impl SocketBuilder {
    pub(crate) fn new(hub: &Hub, upgrade: Upgrade) -> Self {
        Self { plan: Plan::new(hub, ConnectionKind::Socket), upgrade, on_message: None }
    }

    /// Whose it is, for [`Connection::user`].
    pub fn user(mut self, user: impl Into<String>) -> Self {
        self.plan.user = Some(user.into());
        self
    }

    plan_methods!();

    /// Runs for each text or binary message, one at a time and in order, once [`on_open`](Self::on_open) has returned.
    /// An `Err` or a panic is reported as a crash, and closes the socket. Without this callback, messages are ignored.
    pub fn on_message<F, Fut>(mut self, mut callback: F) -> Self
    where
        F: FnMut(Connection, Message) -> Fut + Send + 'static,
        Fut: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        self.on_message = Some(Box::new(move |connection, message| Box::pin(callback(connection, message))));
        self
    }
}

impl IntoResponse for SocketBuilder {
    fn into_response(self) -> Response {
        self.upgrade.accept(self.plan, |_, _| self.on_message, run)
    }
}

impl fmt::Debug for SocketBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SocketBuilder").field("channels", &self.plan.channels).finish_non_exhaustive()
    }
}

async fn run(life: Life, socket: Box<WebSocket>, on_message: Option<OnMessage>) -> Result<(), Failure> {
    let (inbox, handling): (Inbox, Option<(OnMessage, mpsc::Receiver<Message>)>) = match on_message {
        None => (Inbox::Ignored, None),
        Some(on_message) => {
            let (sender, receiver) = mpsc::channel(0);
            (Inbox::Queued(sender), Some((on_message, receiver)))
        }
    };
    let callbacks = async {
        if life.open().await
            && let Some((mut on_message, mut messages)) = handling
        {
            while let Some(message) = messages.next().await
                && life.is_listening()
                && life.call(|connection| on_message(connection, message)).await
            {}
            reporter(ConnectionKind::Socket).discard(on_message);
        }
    };
    join(callbacks, pump(&life, socket, inbox)).await;
    life.close().await;
    Ok(())
}
