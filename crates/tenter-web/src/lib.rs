//! Tenter's pieces for an [axum] application.

#![forbid(unsafe_code)]

mod dashboard;

pub use dashboard::{Access, Dashboard, health};
