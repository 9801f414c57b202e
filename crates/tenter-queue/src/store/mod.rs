//! What the workers, the scheduler and an operator need of a store.
//!
//! S1: every time is the store's own, in milliseconds since 1970. Callers pass only durations.
//! S2: a claim marks its jobs with a token. Only a caller with that token can renew or settle them.
//! S3: a store has no policy. It does not know a job's limit of attempts, so a job whose lease has expired is claimed
//!     by a worker that does, and settled as any other failure is.
//! S4: each call is atomic.

mod memory;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub(crate) mod sql;

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

pub(crate) use memory::Memory;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::job::{JobId, NewJob};
use crate::records::{AttemptError, Filter, JobDetails, ScheduleInfo, State};

/// The name under which a pause of the whole queue is stored. No job can have it.
pub(crate) const EVERY_NAME: &str = "";
/// How many errors a job keeps.
pub(crate) const MAX_ERRORS: usize = 100;
/// How many lines `counts` gives.
pub(crate) const MAX_COUNTS: usize = 4000;
/// A claim ends with the job that takes its payloads past this many bytes.
pub(crate) const MAX_CLAIM_BYTES: usize = 16 << 20;
/// How many jobs one call of `promote` makes ready.
pub(crate) const MAX_PROMOTED: usize = 5000;

pub(crate) trait Store: fmt::Display + Send + Sync {
    /// Gives each job's id, or `None` where its key is taken.
    fn push(&self, jobs: &[NewJob]) -> Result<Vec<Option<JobId>>>;

    /// Makes ready the scheduled jobs that are due within `early`. Gives zero if there were any, or else the time until
    /// the next.
    fn promote(&self, early: Duration) -> Result<Option<Duration>>;

    /// Takes jobs of names that are not paused, by falling priority and then rising id, and gives them in that order.
    fn claim(&self, claim: &Claim<'_>) -> Result<Vec<Claimed>>;

    /// Extends leases.
    fn renew(&self, tickets: &[Ticket], lease: Duration) -> Result<Vec<Standing>>;

    /// Ends claims. A cancelled job is deleted, whatever the verdict.
    fn settle(&self, verdicts: &[(Ticket, &Verdict)]) -> Result<Vec<Standing>>;

    /// Whether any of the names has a job that is running, or waiting in one of `phases` and not paused.
    fn pending(&self, names: &[&str], phases: &[Phase]) -> Result<bool>;

    fn counts(&self, cap: i64) -> Result<Vec<(Phase, String, i64)>>;

    /// Unless `whole`, the payload and all but the last error may be left out.
    fn jobs(&self, filter: &Filter, limit: usize, whole: bool) -> Result<Vec<JobDetails>>;

    fn change(&self, change: Change, filter: &Filter) -> Result<u64>;

    fn pause(&self, pause: Pause<'_>) -> Result<()>;

    /// In order.
    fn paused(&self) -> Result<Vec<String>>;

    /// The time, and the schedules in order of name.
    fn schedules(&self) -> Result<(i64, Vec<ScheduleRow>)>;

    /// Stores `row` if its `revision` follows the stored one, or is 0 and there is none; and if so, pushes `job`. A job
    /// whose key is taken adds one to `skipped`.
    fn advance(&self, row: &ScheduleRow, job: Option<&NewJob>) -> Result<()>;

    fn delete_schedule(&self, name: &str) -> Result<bool>;
}

/// A job's stored state. The numbers are part of the format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    Ready = 0,
    Scheduled = 1,
    Running = 2,
    Failed = 3,
    /// Ready, but it may be what killed a process, so it is never run beside another suspect.
    Suspect = 4,
}

impl Phase {
    pub(crate) const ALL: [Self; 5] = [Self::Ready, Self::Scheduled, Self::Running, Self::Failed, Self::Suspect];

    pub(crate) fn state(self) -> State {
        match self {
            Self::Ready | Self::Suspect => State::Ready,
            Self::Scheduled => State::Scheduled,
            Self::Running => State::Running,
            Self::Failed => State::Failed,
        }
    }
}

pub(crate) struct Claim<'a> {
    /// `Ready` and `Suspect` count an attempt. `Running` takes only jobs whose lease has expired, paused or not.
    pub(crate) from: Phase,
    pub(crate) wants: &'a [Want],
    /// Jobs are taken while the weights of those before them add up to less than this.
    pub(crate) budget: i64,
    pub(crate) token: i64,
    pub(crate) lease: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Want {
    pub(crate) name: &'static str,
    /// No more than the budget would allow if this were the only name.
    pub(crate) most: i64,
    pub(crate) weight: i64,
}

pub(crate) struct Claimed {
    pub(crate) id: i64,
    /// An index into the claim's `wants`.
    pub(crate) want: usize,
    pub(crate) priority: i32,
    pub(crate) attempt: u32,
    /// How many of its attempts ended with an expired lease.
    pub(crate) lapses: u32,
    /// Whether this attempt was claimed as a suspect.
    pub(crate) suspect: bool,
    pub(crate) payload: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Ticket {
    pub(crate) id: i64,
    pub(crate) token: i64,
}

/// What became of a ticket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    Held,
    Cancelled,
    /// The job is gone, or has another token. Nothing was changed.
    Lost,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Verdict {
    Delete,
    /// As it was before the claim, with the attempt not counted.
    HandBack,
    Fail(Box<Setback>),
}

#[derive(Debug, PartialEq)]
pub(crate) struct Setback {
    /// `Failed` also clears the key.
    pub(crate) to: Phase,
    pub(crate) delay: Duration,
    /// Whether to count a lapse.
    pub(crate) lapsed: bool,
    pub(crate) error: StoredError,
}

/// One item of a job's `errors`. The store sets `at`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredError {
    pub(crate) attempt: u32,
    pub(crate) at: i64,
    pub(crate) class: String,
    pub(crate) message: String,
    pub(crate) location: Option<String>,
}

impl From<StoredError> for AttemptError {
    fn from(StoredError { attempt, at, class, message, location }: StoredError) -> Self {
        Self { attempt, at: time(at), class, message, location }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Change {
    Retry,
    /// A database deletes a running job whose lease has expired, since no process may be left to settle it.
    Cancel,
    Delete,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Pause<'a> {
    On(&'a str),
    Off(&'a str),
    AllOff,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ScheduleRow {
    pub(crate) name: String,
    pub(crate) job: String,
    /// As `schedule::Rule` writes it.
    pub(crate) rule: String,
    pub(crate) revision: i64,
    pub(crate) next_at: i64,
    pub(crate) last_at: Option<i64>,
    pub(crate) missed: i64,
    pub(crate) skipped: i64,
}

impl ScheduleRow {
    pub(crate) fn into_info(self) -> ScheduleInfo {
        ScheduleInfo {
            name: self.name,
            job: self.job,
            rule: self.rule,
            next_at: time(self.next_at),
            last_at: self.last_at.map(time),
            missed: self.missed.unsigned_abs(),
            skipped: self.skipped.unsigned_abs(),
        }
    }
}

/// A duration in whole milliseconds, rounded up. It is cut at 1,000 years, so that it can be added to any time.
pub(crate) fn millis(duration: Duration) -> i64 {
    const NEVER: u128 = 1000 * 365 * 86_400_000;
    duration.as_nanos().div_ceil(1_000_000).min(NEVER) as i64
}

/// The clock of the stores that live on this machine.
pub(crate) fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// A stored time, kept within the years 1970 to 9999 whatever SQL has put there.
pub(crate) fn time(millis: i64) -> SystemTime {
    UNIX_EPOCH + Duration::from_millis(millis.clamp(0, jiff::Timestamp::MAX.as_millisecond()).unsigned_abs())
}

/// The time from `now` until `at`, or zero.
pub(crate) fn until(at: i64, now: i64) -> Duration {
    Duration::from_millis(at.saturating_sub(now).max(0).unsigned_abs())
}

/// A job that a claim might take. They sort in the order they are taken.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Candidate {
    pub(crate) priority: std::cmp::Reverse<i32>,
    pub(crate) id: i64,
    pub(crate) want: usize,
}

impl Claim<'_> {
    /// Keeps the candidates that fit in the budget.
    pub(crate) fn choose(&self, mut candidates: Vec<Candidate>) -> impl Iterator<Item = Candidate> {
        candidates.sort();
        let mut spent: i64 = 0;
        candidates.into_iter().take_while(move |candidate| {
            let fits: bool = spent < self.budget;
            spent += self.wants[candidate.want].weight;
            fits
        })
    }
}
