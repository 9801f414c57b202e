//! The contract of `tenter-web`, through its public API and over loopback.

mod dashboard;
mod dispatch;
#[cfg(unix)]
mod shop;
mod support;
