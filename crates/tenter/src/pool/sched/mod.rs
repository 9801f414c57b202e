//! The scheduler: who may run, what is waiting to run, and who sleeps. It knows nothing of the pool's public shapes.
//!
//! Work is posted on the [`board`] in two forms. A [`queue`] owns its jobs, in one lane per seat. An [`offer`] is
//! borrowed from the stack of a caller that outlasts it. Both have a [`node`], which counts what is unfinished and says
//! who waits for it. A [`worker`] takes anything on the board; a [`caller`] takes only what it waits for.

mod backlog;
mod board;
mod caller;
pub(crate) mod current;
mod gate;
mod idle;
mod job;
mod lot;
mod node;
mod offer;
mod pace;
mod queue;
mod registry;
mod ring;
mod seats;
mod spin;
pub(crate) mod sync;
mod worker;

pub(crate) use caller::Caller;
pub(crate) use job::{Job, Work};
pub(crate) use lot::{Enlisted, Parker};
pub(crate) use node::Node;
pub(crate) use offer::{AbortOnUnwind, Loan, Progress, lend};
pub(crate) use pace::{Ramp, Slice, cores, spin_until};
pub(crate) use queue::{Queue, Sink};
pub(crate) use registry::{Pass, Registry};
pub(crate) use seats::Seat;
pub(crate) use worker::work;
