//! Moves a socket's messages in both directions, pings it, and closes it with the right code.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::ws::{CloseFrame, Message, WebSocket, close_code};
use futures_util::future::{join, select};
use futures_util::stream::{self, SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until};
use tungstenite::error::{Error as SocketError, ProtocolError};

use crate::connection::ConnectionKind;
use crate::dispatch::Desk;
use crate::dispatch::protocol::ToClient;
use crate::life::Life;
use crate::outbox::{End, Frame, Outbox};
use crate::settings::Settings;

/// How long a closing socket has to take what is queued and to answer the close.
const LINGER: Duration = Duration::from_secs(5);
/// How long a socket that can no longer be read is kept, so that its close code arrives before the reset.
const GRACE: Duration = Duration::from_secs(1);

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
    let (sink, source) = (*socket).split();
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
        let traffic = pin!(join(write(life.outbox(), sink), read(life, source, inbox, &pulse)));
        let linger = pin!(async {
            life.outbox().ended().await;
            Box::pin(sleep(LINGER)).await;
        });
        select(traffic, linger).await;
    };
    join(life.watch(beat), transport).await;
}

async fn write(outbox: &Outbox, mut sink: SplitSink<WebSocket, Message>) {
    let mut messages = stream::poll_fn(|cx| outbox.poll_next(cx.waker())).map(|frame| {
        Ok(match frame {
            Frame::Text(text) => Message::Text(text),
            Frame::Bytes(bytes) => Message::Binary(bytes),
            Frame::Ping => Message::Ping(Bytes::new()),
        })
    });
    let mut sent: Result<(), axum::Error> = sink.send_all(&mut messages).await;
    if sent.is_ok() {
        sent = sink.send(Message::Close(outbox.reason().map(close_frame))).await;
    }
    if sent.is_err() {
        outbox.end(End::Left);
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
async fn read(life: &Life, mut source: SplitStream<WebSocket>, inbox: Inbox, pulse: &Pulse) {
    let outbox: &Outbox = life.outbox();
    let (mut second, mut count): (Instant, u32) = (Instant::now(), 0);
    while let Some(message) = source.next().await {
        pulse.silent_beats.store(0, Relaxed);
        match (message, &inbox) {
            (Err(error), _) => {
                let end: End = blame(error);
                outbox.end(end);
                if end != End::Left {
                    Box::pin(sleep(GRACE)).await;
                }
                return;
            }
            (Ok(Message::Close(_)), _) => outbox.end(End::Left),
            (Ok(Message::Ping(_) | Message::Pong(_)), _) | (_, Inbox::Ignored) => {}
            _ if !life.is_listening() => {}
            (Ok(message), Inbox::Desk(desk)) => desk.receive(&message),
            (Ok(message), Inbox::Queued(callback)) => {
                pulse.held_up.store(true, Relaxed);
                if Box::pin(callback.send(message)).await.is_err() {
                    outbox.end(End::Failed);
                }
                pulse.held_up.store(false, Relaxed);
            }
        }
        count += 1;
        if count == life.hub.0.settings.max_rate {
            Box::pin(sleep_until(second + Duration::from_secs(1))).await;
            (second, count) = (Instant::now(), 0);
        }
    }
    outbox.end(End::Left);
}

fn blame(error: axum::Error) -> End {
    match error.into_inner().downcast_ref::<SocketError>() {
        Some(SocketError::Capacity(_)) => End::TooLarge,
        Some(SocketError::Protocol(ProtocolError::ResetWithoutClosingHandshake)) => End::Left,
        Some(SocketError::Protocol(_) | SocketError::Utf8(_)) => End::Garbled("it broke the websocket protocol"),
        _ => End::Left,
    }
}
