//! An action that waits for a person holds its thread, so only some of the threads may, and only a few for one user.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use tenter::Pool;

use crate::error::{Error, ErrorKind};
use crate::unpoisoned;

/// Half of the process-wide threads.
const PROCESS_WIDE_SEATS: usize = 256;
const MOST_FOR_ONE_USER: usize = 8;

pub(crate) struct WaitingRoom {
    seats: usize,
    /// How many seats are taken. Hubs without a pool have the same threads, and so share this.
    taken: Arc<AtomicUsize>,
    /// How many actions wait for each user.
    waiting: Mutex<HashMap<String, usize>>,
}

pub(super) struct Seat<'a> {
    room: &'a WaitingRoom,
    user: &'a str,
}

impl WaitingRoom {
    pub(crate) fn new(pool: Option<&Pool>) -> Self {
        static PROCESS_WIDE: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);
        let (seats, taken): (usize, Arc<AtomicUsize>) = match pool {
            Some(pool) => (pool.workers() / 2, Arc::default()),
            None => (PROCESS_WIDE_SEATS, Arc::clone(&PROCESS_WIDE)),
        };
        Self { seats, taken, waiting: Mutex::default() }
    }

    pub(super) fn enter<'a>(&'a self, user: &'a str) -> Result<Seat<'a>, Error> {
        let share: usize = (self.seats / 4).clamp(1, MOST_FOR_ONE_USER);
        let mut waiting = unpoisoned(self.waiting.lock());
        let why: String = if self.seats == 0 {
            "the hub's pool has one worker, which must stay free; give it two or more".to_owned()
        } else if waiting.get(user) == Some(&share) {
            format!("this user has {share} unanswered already, which is the most for one user")
        } else if self.taken.fetch_update(Relaxed, Relaxed, |taken| (taken < self.seats).then_some(taken + 1)).is_err()
        {
            format!("at most {} actions, half of the threads that run them, may wait for people at once", self.seats)
        } else {
            *waiting.entry(user.to_owned()).or_default() += 1;
            return Ok(Seat { room: self, user });
        };
        Err(Error::new(ErrorKind::Busy, format!("the question was not asked: {why}")))
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        let mut waiting = unpoisoned(self.room.waiting.lock());
        self.room.taken.fetch_sub(1, Relaxed);
        match waiting.get_mut(self.user) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(waiting.remove(self.user)),
        }
    }
}

/// Blocks until the future is ready, or `limit` has passed `since`. It leans on no runtime, which could stop meanwhile.
pub(super) fn block_on<T>(future: impl Future<Output = T>, since: Instant, limit: Duration) -> Option<T> {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let waker: Waker = Arc::new(Unpark(thread::current())).into();
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(value) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Some(value);
        }
        thread::park_timeout(limit.checked_sub(since.elapsed())?);
    }
}
