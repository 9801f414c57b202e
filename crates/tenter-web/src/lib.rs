//! Tenter's pieces for an [axum] application.

#![forbid(unsafe_code)]
