//! The thread that sees jobs out: it renews the leases of those that run, and settles those that have finished.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;

use super::attempt::{Attempt, Ending};
use super::engine::Engine;
use super::floor::{Floor, Stage};
use super::lane::MAX_AHEAD;
use super::verdict::{FailedAttempt, Fate, Finished};
use crate::error::Result;
use crate::store::{Standing, Ticket, Verdict};

/// While more jobs are about to finish, a settle waits this long for them.
const LINGER: Duration = Duration::from_millis(2);

pub(super) struct Settler {
    engine: Arc<Engine>,
    /// E2: it stays here until the store has answered, through any number of restarts.
    batch: Vec<Finished>,
}

impl Settler {
    pub(super) fn new(engine: Arc<Engine>) -> Self {
        Self { engine, batch: Vec::new() }
    }

    pub(super) fn run(&mut self) -> Result<()> {
        let engine: Arc<Engine> = Arc::clone(&self.engine);
        loop {
            let mut floor: MutexGuard<'_, Floor> = engine.floor.lock();
            let renew_in: Duration = engine.beat().saturating_sub(engine.renewed.lock().elapsed());
            if !self.batch.is_empty() {
                drop(floor);
                self.settle()?;
            } else if std::mem::take(&mut floor.recheck) || renew_in.is_zero() {
                let running: Vec<(Ticket, Attempt)> =
                    floor.running.iter().map(|(ticket, job)| (*ticket, job.attempt.clone())).collect();
                drop(floor);
                self.renew(running)?;
                self.take_batch(&mut engine.floor.lock());
            } else if !floor.finished.is_empty() {
                if floor.finished.len() < MAX_AHEAD / 2 && floor.waiting() > 0 {
                    engine.bells.settler.wait_for(&mut floor, LINGER);
                }
                self.take_batch(&mut floor);
            } else if floor.stage >= Stage::Closing {
                return Ok(());
            } else {
                engine.bells.settler.wait_for(&mut floor, renew_in);
            }
        }
    }

    fn take_batch(&mut self, floor: &mut Floor) {
        std::mem::swap(&mut self.batch, &mut floor.finished);
    }

    fn renew(&self, running: Vec<(Ticket, Attempt)>) -> Result<()> {
        let asked: Instant = Instant::now();
        if !running.is_empty() {
            let tickets: Vec<Ticket> = running.iter().map(|(ticket, _)| *ticket).collect();
            let standings: Vec<Standing> = self.engine.queue.store().renew(&tickets, self.engine.lease)?;
            let revoked = running.into_iter().zip(standings).filter(|(_, standing)| *standing != Standing::Held);
            self.engine.end(revoked.map(|((_, attempt), _)| (attempt, Ending::Revoked)).collect());
        }
        *self.engine.renewed.lock() = asked;
        Ok(())
    }

    fn settle(&mut self) -> Result<()> {
        let engine: &Engine = &self.engine;
        let verdicts: Vec<(Ticket, &Verdict)> = self.batch.iter().map(|job| (job.held.ticket, &job.verdict)).collect();
        let standings: Vec<Standing> = engine.queue.store().settle(&verdicts)?;

        let suspects: usize = self.batch.iter().filter(|job| job.held.suspect).count();
        let mut fates: Vec<(usize, Fate)> = Vec::with_capacity(standings.len());
        let mut failures: Vec<(usize, FailedAttempt)> = Vec::new();
        for (finished, standing) in self.batch.drain(..).zip(standings) {
            let (lane, fate): (usize, Fate) = (finished.held.lane, finished.fate(standing));
            fates.push((lane, fate));
            failures.extend(engine.policies[lane].failure_of(finished, fate).map(|failed| (lane, failed)));
        }

        let mut floor: MutexGuard<'_, Floor> = engine.floor.lock();
        fates.iter().for_each(|&(lane, fate)| floor.lanes[lane].counters.count(fate));
        floor.settled += fates.len() as u64;
        floor.suspects -= suspects;
        if !failures.is_empty() {
            floor.untold.extend(failures);
            engine.bells.workers.notify_one();
            engine.bells.teller.notify_one();
        }
        drop(floor);
        engine.bells.progress.notify_all();
        engine.bells.claimer.notify_one();
        if fates.iter().any(|(_, fate)| matches!(fate, Fate::Retry(_) | Fate::HandedBack)) {
            engine.queue.wake();
        }
        Ok(())
    }
}

/// The thread has ended, so whatever is unsettled stays so, until its lease expires.
impl Drop for Settler {
    fn drop(&mut self) {
        let mut floor: MutexGuard<'_, Floor> = self.engine.floor.lock();
        self.batch.append(&mut floor.finished);
        floor.stage = Stage::Closed;
        drop(floor);
        self.batch.drain(..).for_each(|finished| self.engine.log_unsettled(finished));
        self.engine.bells.ring_all();
    }
}
