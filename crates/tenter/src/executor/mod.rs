//! Tasks that run now, later or periodically.

mod transactions;

pub use transactions::Transactions;
