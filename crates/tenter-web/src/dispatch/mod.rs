//! Executors that are bound to one user's connection.

mod action;
mod database;
mod desk;
mod form;
pub(crate) mod protocol;
mod waiting;

use std::fmt;
use std::sync::Arc;

use axum::extract::ws::WebSocket;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use futures_util::future::join;
use tenter::Failure;

pub use self::action::Client;
pub(crate) use self::database::Database;
pub(crate) use self::desk::Desk;
pub use self::form::{Field, FieldKind, Form};
pub(crate) use self::waiting::WaitingRoom;
use crate::connection::ConnectionKind;
use crate::hub::Hub;
use crate::life::{Life, Plan, plan_methods};
use crate::pump::{Inbox, pump};
use crate::socket::Upgrade;

/// A route that serves the browser's script, which connects a page to a [`Hub::dispatch`] route.
///
/// ```
/// let app: axum::Router = axum::Router::new().route("/tenter.js", tenter_web::script());
/// ```
///
/// ```html
/// <script src="/tenter.js" data-url="/dispatch"></script>
/// ```
pub fn script<S: Clone + Send + Sync + 'static>() -> MethodRouter<S> {
    get((
        [("content-type", "text/javascript; charset=utf-8"), ("cache-control", "no-cache")],
        include_str!("tenter.js"),
    ))
}

/// A websocket that takes actions, from [`Hub::dispatch`]. A handler returns it as its response.
///
/// It runs as a supervised task named `tenter.websocket`. Its client is the [`script`], or one that speaks the same protocol.
///
/// ```
/// use axum::extract::State;
/// use tenter_web::{Client, DispatchBuilder, Hub, Upgrade};
///
/// async fn connect(State(hub): State<Hub>, upgrade: Upgrade) -> DispatchBuilder {
///     hub.dispatch(upgrade, "ada").on_open(|connection| async move {
///         connection.executor()?.spawn(|cx| Ok(Client::of(cx)?.message("Welcome back")?))?;
///         Ok(())
///     })
/// }
/// ```
#[must_use = "the socket opens when this is returned as a response"]
pub struct DispatchBuilder {
    plan: Plan,
    upgrade: Upgrade,
}

impl DispatchBuilder {
    pub(crate) fn new(hub: &Hub, upgrade: Upgrade, user: String) -> Self {
        Self { plan: Plan { user: Some(user), ..Plan::new(hub, ConnectionKind::Dispatch) }, upgrade }
    }

    plan_methods!();
}

impl IntoResponse for DispatchBuilder {
    fn into_response(mut self) -> Response {
        self.upgrade.socket = self.upgrade.socket.protocols([protocol::NAME]);
        if self.upgrade.socket.selected_protocol().is_none() {
            let what: String = format!("this socket speaks only the subprotocol {}", protocol::NAME);
            return (StatusCode::BAD_REQUEST, what).into_response();
        }
        self.upgrade.accept(self.plan, Desk::open, run)
    }
}

impl fmt::Debug for DispatchBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DispatchBuilder").field("channels", &self.plan.channels).finish_non_exhaustive()
    }
}

async fn run(life: Life, socket: Box<WebSocket>, desk: Arc<Desk>) -> Result<(), Failure> {
    join(life.open(), pump(&life, socket, Inbox::Desk(desk))).await;
    life.close().await;
    Ok(())
}

/// The examples in the manual are tests.
#[cfg(all(doctest, feature = "desktop"))]
mod manual {
    #[doc = include_str!("../../../../docs/dispatch.md")]
    struct Dispatch;
    #[doc = include_str!("../../../../docs/protocol.md")]
    struct Protocol;
}
