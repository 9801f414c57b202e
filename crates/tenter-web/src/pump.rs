//! Moves a socket's messages in both directions, pings it, and closes it with the right code.
//!
//! An idle socket pays for the largest state of these futures, so what is seldom awaited is boxed.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::ws::{CloseFrame, Message, WebSocket, close_code};
use futures_channel::mpsc;
use futures_util::future::{join, select};
use futures_util::{SinkExt, StreamExt};
use tokio::time::{Instant, sleep, sleep_until};
use tungstenite::error::{Error as SocketError, ProtocolError};

use crate::connection::ConnectionKind;
use crate::dispatch::Desk;
use crate::dispatch::protocol::ToClient;
use crate::life::Life;
use crate::outbox::{End, Frame, Outbox};
use crate::settings::Settings;
use crate::unpoisoned;

/// How long a closing socket has to take what is queued and to answer the close.
const LINGER: Duration = Duration::from_secs(5);
/// How long a socket that can no longer be read is kept, so that its close code arrives before the reset.
const GRACE: Duration = Duration::from_secs(1);

/// The reader and the writer are in one task, so they never wait for the lock.
type Shared = Mutex<Box<WebSocket>>;

/// Where a client's text and binary messages go.
pub(crate) enum Inbox {
    Ignored,
    /// To a callback. While that is behind, the socket is not read.
    Queued(mpsc::Sender<Message>),
    Desk(Arc<Desk>),
}

/// Tells a client that has vanished from one that is only quiet.
#[derive(Default)]
struct Pulse {
    silent_beats: AtomicU32,
    /// Set while the reader waits for a callback, and so cannot hear the client.
    held_up: AtomicBool,
}

/// Returns when the connection has ended and the socket is dropped.
pub(crate) async fn pump(life: &Life, socket: Box<WebSocket>, inbox: Inbox) {
    let pulse: Pulse = Pulse::default();
    let settings: &Settings = &life.hub.0.settings;
    let beat = || {
        let silent: u32 = if pulse.held_up.load(Relaxed) { 0 } else { pulse.silent_beats.fetch_add(1, Relaxed) };
        if settings.heartbeat.saturating_mul(silent) >= settings.max_silence {
            life.outbox().end(End::Left);
        }
        life.outbox().push(Frame::Ping);
        if life.connection.kind() == ConnectionKind::Dispatch {
            life.outbox().push(ToClient::Beat.frame());
        }
    };
    let transport = async {
        let socket: Shared = Mutex::new(socket);
        let traffic = pin!(join(write(life.outbox(), &socket), read(life, &socket, inbox, &pulse)));
        let linger = pin!(async {
            life.outbox().watch().await;
            Box::pin(sleep(LINGER)).await;
        });
        select(traffic, linger).await;
    };
    join(life.watch(beat), transport).await;
}

async fn write(outbox: &Outbox, socket: &Shared) {
    let flush = |cx: &mut Context<'_>| unpoisoned(socket.lock()).poll_flush_unpin(cx);
    if let Err(error) = poll_fn(|cx| poll_write(outbox, unpoisoned(socket.lock()).as_mut(), cx)).await {
        let is_full: bool = matches!(error.into_inner().downcast_ref(), Some(SocketError::WriteBufferFull(_)));
        return outbox.end(if is_full { End::UNREAD } else { End::Left });
    }
    if poll_fn(flush).await.is_err() {
        outbox.end(End::Left);
    }
}

/// Ready once the close is in the socket's buffer. A burst is flushed once, at its end.
fn poll_write(outbox: &Outbox, socket: &mut WebSocket, cx: &mut Context<'_>) -> Poll<Result<(), axum::Error>> {
    loop {
        ready!(socket.poll_ready_unpin(cx))?;
        let message: Message = match outbox.poll_next(cx.waker()) {
            Poll::Ready(Some(Frame::Text(text))) => Message::Text(text),
            Poll::Ready(Some(Frame::Bytes(bytes))) => Message::Binary(bytes),
            Poll::Ready(Some(Frame::Ping)) => Message::Ping(Bytes::new()),
            Poll::Ready(None) => {
                return Poll::Ready(socket.start_send_unpin(Message::Close(outbox.reason().map(close_frame))));
            }
            Poll::Pending => {
                ready!(socket.poll_flush_unpin(cx))?;
                return Poll::Pending;
            }
        };
        socket.start_send_unpin(message)?;
    }
}

fn close_frame(end: End) -> CloseFrame {
    let (code, reason): (u16, &'static str) = match end {
        End::Left | End::Closed => (close_code::NORMAL, ""),
        End::Shutdown => (close_code::AWAY, "the server is shutting down"),
        End::Failed => (close_code::ERROR, "the server failed"),
        End::Slow(what) | End::Garbled(what) => (close_code::POLICY, what),
        End::TooLarge => (close_code::SIZE, "the message is too large"),
    };
    CloseFrame { code, reason: reason.into() }
}

/// It reads on after the end, because a socket that is dropped with data unread is reset, and its close code may be lost.
async fn read(life: &Life, socket: &Shared, mut inbox: Inbox, pulse: &Pulse) {
    let (mut second, mut count): (Instant, u32) = (Instant::now(), 0);
    loop {
        let Some(message) = poll_fn(|cx| unpoisoned(socket.lock()).poll_next_unpin(cx)).await else {
            return life.outbox().end(End::Left);
        };
        pulse.silent_beats.store(0, Relaxed);
        Box::pin(receive(life, message, &mut inbox, pulse)).await;
        count += 1;
        if count == life.hub.0.settings.max_rate {
            Box::pin(sleep_until(second + Duration::from_secs(1))).await;
            (second, count) = (Instant::now(), 0);
        }
    }
}

async fn receive(life: &Life, message: Result<Message, axum::Error>, inbox: &mut Inbox, pulse: &Pulse) {
    match (message, inbox) {
        // Nothing is read after an error.
        (Err(error), _) => {
            let end: End = blame(error);
            life.outbox().end(end);
            if end != End::Left {
                sleep(GRACE).await;
            }
        }
        (Ok(Message::Close(_)), _) => life.outbox().end(End::Left),
        (Ok(Message::Ping(_) | Message::Pong(_)), _) | (_, Inbox::Ignored) => {}
        _ if !life.is_listening() => {}
        (Ok(message), Inbox::Desk(desk)) => desk.receive(&message),
        (Ok(message), Inbox::Queued(callback)) => {
            pulse.held_up.store(true, Relaxed);
            if callback.send(message).await.is_err() {
                life.outbox().end(End::Failed);
            }
            pulse.held_up.store(false, Relaxed);
        }
    }
}

fn blame(error: axum::Error) -> End {
    match error.into_inner().downcast_ref::<SocketError>() {
        Some(SocketError::Capacity(_)) => End::TooLarge,
        Some(SocketError::Protocol(ProtocolError::ResetWithoutClosingHandshake)) => End::Left,
        Some(SocketError::Protocol(_) | SocketError::Utf8(_)) => End::Garbled("it broke the websocket protocol"),
        _ => End::Left,
    }
}
