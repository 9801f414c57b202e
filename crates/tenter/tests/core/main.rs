//! Tenter's behaviour, seen through its public API. One binary with a module per topic keeps link time low.

mod failures;
mod groups;
mod joins;
mod lifecycle;
mod loops;
mod process;
mod program;
mod promise;
mod property;
mod recovery;
mod reports;
mod scheduling;
mod scopes;
mod support;
mod tasks;
mod threads;
mod user_code;
mod users;
mod worker_local;
