//! Tenter's pieces for an [axum] application.

#![forbid(unsafe_code)]

mod connection;
mod dashboard;
#[cfg(feature = "desktop")]
mod desktop;
mod dispatch;
mod error;
mod hub;
mod life;
mod origin;
mod outbox;
mod panics;
mod pump;
mod settings;
mod socket;
mod sse;
mod stream;
mod switchboard;

use std::sync::{LockResult, PoisonError};

pub use connection::{Connection, ConnectionKind};
pub use dashboard::{Access, Dashboard, health};
#[cfg(feature = "desktop")]
pub use desktop::{Desktop, DesktopBuilder};
pub use dispatch::{Client, DispatchBuilder, Field, FieldKind, Form, SCRIPT, script};
pub use error::{Error, ErrorKind};
pub use hub::Hub;
pub use panics::{CatchPanic, CatchPanicLayer};
pub use settings::HubBuilder;
pub use socket::{SocketBuilder, Upgrade};
pub use stream::StreamBuilder;

/// No user code runs under this crate's locks, so a poisoned one guards nothing half-done.
fn unpoisoned<T>(lock: LockResult<T>) -> T {
    lock.unwrap_or_else(PoisonError::into_inner)
}
