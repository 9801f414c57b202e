//! The contenders. Each serves a stream at `/http` and a socket at `/ws`.

use std::convert::Infallible;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use axum::Router;
use axum::extract::State;
use axum::extract::ws::{Message, Utf8Bytes, WebSocket, WebSocketUpgrade};
use axum::http::HeaderMap;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::routing::get;
use futures_util::stream;
use tenter_web::{Hub, Upgrade};
use tokio::sync::broadcast::{self, Receiver, Sender};

const CHANNEL: &str = "prices";
/// The size of a hub's socket buffers. axum's default is 128 KiB.
const BUFFER: usize = 4096;

type Broadcast = Box<dyn Fn(&str) -> Result<usize>>;
/// A broadcast's number and text.
type Item = (u64, Utf8Bytes);

pub struct Server {
    pub app: Router,
    /// Gives the number of listeners.
    pub broadcast: Broadcast,
}

pub fn hub() -> Server {
    let hub: Hub = Hub::new();
    let app: Router = Router::new()
        .route("/http", get(async |State(hub): State<Hub>, headers: HeaderMap| hub.stream(&headers).channel(CHANNEL)))
        .route("/ws", get(async |State(hub): State<Hub>, upgrade: Upgrade| hub.socket(upgrade).channel(CHANNEL)))
        .with_state(hub.clone());
    Server { app, broadcast: Box::new(move |text| Ok(hub.broadcast(CHANNEL, text)?)) }
}

/// One task for each connection on a tokio broadcast channel, with no supervision, replay, limits or pings.
pub fn bare(small_buffers: bool) -> Server {
    let sender: Sender<Item> = broadcast::channel(64).0;
    let events = async |State(sender): State<Sender<Item>>| {
        let events = stream::unfold(sender.subscribe(), async |mut items: Receiver<Item>| {
            let (id, text): Item = items.recv().await.ok()?;
            Some((
                Ok::<Event, Infallible>(Event::default().id(id.to_string()).event(CHANNEL).data(text.as_str())),
                items,
            ))
        });
        Sse::new(events).keep_alive(KeepAlive::default())
    };
    let socket = move |State(sender): State<Sender<Item>>, mut upgrade: WebSocketUpgrade| async move {
        if small_buffers {
            upgrade = upgrade.read_buffer_size(BUFFER).write_buffer_size(BUFFER);
        }
        let items: Receiver<Item> = sender.subscribe();
        upgrade.on_upgrade(|socket| forward(items, socket))
    };
    let app: Router = Router::new().route("/http", get(events)).route("/ws", get(socket)).with_state(sender.clone());
    let sent: AtomicU64 = AtomicU64::new(0);
    Server { app, broadcast: Box::new(move |text| Ok(sender.send((sent.fetch_add(1, Relaxed), text.into()))?)) }
}

/// It reads as well, or it would neither answer pings nor see the client leave.
async fn forward(mut items: Receiver<Item>, mut socket: WebSocket) {
    loop {
        tokio::select! {
            item = items.recv() => {
                let Ok((_, text)) = item else { return };
                if socket.send(Message::Text(text)).await.is_err() {
                    return;
                }
            }
            message = socket.recv() => if !matches!(message, Some(Ok(_))) { return },
        }
    }
}
