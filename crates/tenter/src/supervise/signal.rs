//! Waiting for SIGINT or SIGTERM.
//!
//! The handler only sets a flag, which is all that every platform allows, and the waiter looks at it now and then.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use crate::failure::{Error, ErrorKind};
use crate::unpoisoned;

/// How often the waiter looks.
pub(super) const POLL: Duration = Duration::from_millis(50);

struct Handlers {
    /// While it is set, a signal does what it would have done without Tenter. Every signal sets it.
    fatal: Arc<AtomicBool>,
    listeners: usize,
}

static HANDLERS: Mutex<Option<Handlers>> = Mutex::new(None);

/// While one of these lives, the first signal is noted and the second ends the process.
pub(super) struct Listening(Arc<AtomicBool>);

impl Listening {
    pub(super) fn start() -> Result<Self, Error> {
        let mut slot: MutexGuard<'_, Option<Handlers>> = unpoisoned(HANDLERS.lock());
        let handlers: &mut Handlers = match &mut *slot {
            Some(handlers) => handlers,
            None => slot.insert(install().map_err(|refusal| {
                Error::new(ErrorKind::Spawn, format!("the system refused a handler for SIGINT and SIGTERM: {refusal}"))
            })?),
        };
        if handlers.listeners == 0 {
            handlers.fatal.store(false, SeqCst);
        }
        handlers.listeners += 1;
        Ok(Self(Arc::clone(&handlers.fatal)))
    }

    pub(super) fn heard(&self) -> bool {
        self.0.load(SeqCst)
    }
}

fn install() -> std::io::Result<Handlers> {
    let fatal: Arc<AtomicBool> = Arc::new(AtomicBool::new(true));
    for signal in [SIGINT, SIGTERM] {
        // Actions run in this order, so the first signal finds the flag clear.
        flag::register_conditional_default(signal, Arc::clone(&fatal))?;
        flag::register(signal, Arc::clone(&fatal))?;
    }
    Ok(Handlers { fatal, listeners: 0 })
}

impl Drop for Listening {
    fn drop(&mut self) {
        let mut slot: MutexGuard<'_, Option<Handlers>> = unpoisoned(HANDLERS.lock());
        let handlers: &mut Handlers = slot.as_mut().expect("a listener installed them");
        handlers.listeners -= 1;
        if handlers.listeners == 0 {
            handlers.fatal.store(true, SeqCst);
        }
    }
}
