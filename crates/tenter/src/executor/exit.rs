//! The end of a program that has no tree.

use std::time::{Duration, Instant};

use super::crew::{self, Drained};
use crate::failure::{Error, ErrorKind, Losses};
use crate::pool::{Pool, PoolLoad};
use crate::report::Owner;

/// How often the global pool is looked at. It wakes nobody when it falls quiet, since every job would pay for that.
const POLL: Duration = Duration::from_millis(1);

/// Waits at most `deadline` for the work on [`Pool::global`] and on the process-wide threads of
/// [`Executor::current`](crate::Executor::current). Call it last in `main`, since nothing else waits for that work.
///
/// Work may go on making more. Periodic tasks end, and timers that are due after the deadline are cancelled at once;
/// both hold from then on. At the deadline, an executor's tasks are cancelled or no longer wanted. The pool's jobs are
/// left to the exit.
///
/// ```
/// use std::time::Duration;
///
/// fn main() -> Result<(), tenter::Error> {
///     tenter::Pool::global().submit(|| println!("this is not lost"))?;
///     tenter::shutdown(Duration::from_secs(10))
/// }
/// ```
///
/// # Errors
///
/// [`ErrorKind::Timeout`] if work is still running, or else [`ErrorKind::Cancelled`] if some will never run.
/// [`Error::cancelled_count`] is the number that never started. Either is also counted, sent as an event and logged.
/// [`ErrorKind::SelfJoin`] from the work that it would wait for.
pub fn shutdown(deadline: Duration) -> Result<(), Error> {
    if crew::is_member() || Pool::global_if_busy().is_some_and(Pool::is_current) {
        let what: &str = "`shutdown` cannot be called from a job that it would wait for; call it from `main`";
        return Err(Error::new(ErrorKind::SelfJoin, what.to_owned()));
    }
    let began: Instant = Instant::now();
    let left = || -> Duration { deadline.saturating_sub(began.elapsed()) };
    let mut tasks: Drained = Drained::default();
    // Each may give the other work, so it ends only when neither had any from one look to the next.
    loop {
        let was_busy: bool = Pool::global_if_busy().is_some();
        let drained: Drained = crew::drain(left());
        tasks = Drained { never_ran: tasks.never_ran + drained.never_ran, ..drained };
        if left().is_zero() || !(was_busy || Pool::global_if_busy().is_some()) {
            break;
        }
        while Pool::global_if_busy().is_some() && !left().is_zero() {
            std::thread::sleep(POLL.min(left()));
        }
    }

    let of_pool = |pool: &'static Pool| -> (&Owner, u64, u64) {
        let load: PoolLoad = pool.load();
        (pool.owner(), load.busy_seats() as u64, load.depth() as u64)
    };
    let of_tasks: (&Owner, u64, u64) = (crew::owner(), tasks.running, tasks.never_ran);
    let (mut lines, mut kind, mut losses) = (Vec::<String>::new(), ErrorKind::Cancelled, Losses::default());
    for (owner, running, unstarted) in Pool::global_if_busy().map(of_pool).into_iter().chain([of_tasks]) {
        if running + unstarted != 0 {
            let line: String = format!(
                "{owner} was shut down within {deadline:?}, with {running} running and {unstarted} never started"
            );
            owner.left_undone(&line);
            lines.push(line);
            losses.cancelled += unstarted;
            kind = if running == 0 { kind } else { ErrorKind::Timeout };
        }
    }
    if lines.is_empty() { Ok(()) } else { Err(Error::with_losses(kind, lines.join("; "), losses)) }
}
