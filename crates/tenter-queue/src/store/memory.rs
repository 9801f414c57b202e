//! The store that ends with the process: the same table and indexes as the databases', under one lock.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::{
    Candidate, Change, Claim, Claimed, EVERY_NAME, MAX_CLAIM_BYTES, MAX_COUNTS, MAX_ERRORS, MAX_PROMOTED, Pause, Phase,
    ScheduleRow, Standing, Store, StoredError, Ticket, Verdict, millis, now, time, until,
};
use crate::error::Result;
use crate::job::{JobId, NewJob};
use crate::records::{AttemptError, Filter, JobDetails, JobInfo};

#[derive(Default)]
pub(crate) struct Memory(Mutex<Tables>);

type Line = BTreeSet<(Reverse<i32>, i64)>;

#[derive(Default)]
struct Tables {
    last_id: i64,
    jobs: BTreeMap<i64, Row>,
    /// For each phase, each name's jobs in the order they are claimed. No line is empty.
    lines: [BTreeMap<Arc<str>, Line>; Phase::ALL.len()],
    scheduled: BTreeSet<(i64, i64)>,
    keys: HashSet<(Arc<str>, String)>,
    paused: BTreeSet<String>,
    schedules: BTreeMap<String, ScheduleRow>,
}

struct Row {
    name: Arc<str>,
    payload: String,
    phase: Phase,
    priority: i32,
    key: Option<String>,
    created_at: i64,
    run_at: i64,
    attempts: u32,
    lapses: u32,
    suspect: bool,
    cancelled: bool,
    token: i64,
    lease_until: i64,
    errors: Vec<StoredError>,
}

impl Row {
    fn standing(&self, ticket: Ticket) -> Standing {
        match (self.phase == Phase::Running && self.token == ticket.token, self.cancelled) {
            (false, _) => Standing::Lost,
            (true, true) => Standing::Cancelled,
            (true, false) => Standing::Held,
        }
    }
}

impl Tables {
    fn insert(&mut self, id: i64, row: Row) {
        self.lines[row.phase as usize].entry(Arc::clone(&row.name)).or_default().insert((Reverse(row.priority), id));
        if row.phase == Phase::Scheduled {
            self.scheduled.insert((row.run_at, id));
        }
        self.keys.extend(row.key.clone().map(|key| (Arc::clone(&row.name), key)));
        self.jobs.insert(id, row);
    }

    fn remove(&mut self, id: i64) -> Row {
        let row: Row = self.jobs.remove(&id).expect("ids come from the tables, under their lock");
        let lines: &mut BTreeMap<Arc<str>, Line> = &mut self.lines[row.phase as usize];
        let line: &mut Line = lines.get_mut(&row.name).expect("every job is in a line");
        line.remove(&(Reverse(row.priority), id));
        if line.is_empty() {
            lines.remove(&row.name);
        }
        self.scheduled.remove(&(row.run_at, id));
        if let Some(key) = &row.key {
            self.keys.remove(&(Arc::clone(&row.name), key.clone()));
        }
        row
    }

    fn update<T>(&mut self, id: i64, change: impl FnOnce(&mut Row) -> T) -> T {
        let mut row: Row = self.remove(id);
        let result: T = change(&mut row);
        self.insert(id, row);
        result
    }

    fn push(&mut self, job: &NewJob, now: i64) -> Option<JobId> {
        let name: Arc<str> = (*job.name).into();
        if job.key.clone().is_some_and(|key| self.keys.contains(&(Arc::clone(&name), key))) {
            return None;
        }
        self.last_id += 1;
        let row: Row = Row {
            name,
            payload: job.payload.clone(),
            phase: if job.delay.is_zero() { Phase::Ready } else { Phase::Scheduled },
            priority: job.priority,
            key: job.key.clone(),
            created_at: now,
            run_at: now + millis(job.delay),
            attempts: 0,
            lapses: 0,
            suspect: false,
            cancelled: false,
            token: 0,
            lease_until: 0,
            errors: Vec::new(),
        };
        self.insert(self.last_id, row);
        Some(JobId(self.last_id))
    }

    fn settle(&mut self, ticket: Ticket, verdict: &Verdict, now: i64) -> Standing {
        let standing: Standing = self.jobs.get(&ticket.id).map_or(Standing::Lost, |row| row.standing(ticket));
        match (standing, verdict) {
            (Standing::Lost, _) => {}
            (_, Verdict::Delete) => {
                self.remove(ticket.id);
                return Standing::Held;
            }
            (Standing::Cancelled, _) => drop(self.remove(ticket.id)),
            (Standing::Held, Verdict::HandBack) => self.update(ticket.id, |row| {
                row.phase = if row.suspect { Phase::Suspect } else { Phase::Ready };
                row.attempts -= 1;
            }),
            (Standing::Held, Verdict::Fail(setback)) => self.update(ticket.id, |row| {
                (row.phase, row.run_at) = (setback.to, now + millis(setback.delay));
                row.lapses += u32::from(setback.lapsed);
                row.key.take_if(|_| setback.to == Phase::Failed);
                if row.errors.len() == MAX_ERRORS {
                    row.errors.remove(0);
                }
                row.errors.push(StoredError { at: now, ..setback.error.clone() });
            }),
        }
        standing
    }

    fn is_paused(&self, name: &str) -> bool {
        self.paused.contains(name) || self.paused.contains(EVERY_NAME)
    }

    fn selected<'a>(&'a self, filter: &'a Filter) -> impl DoubleEndedIterator<Item = (&'a i64, &'a Row)> {
        self.jobs.range(filter.first..=filter.last.max(filter.first)).filter(|(id, row)| {
            **id <= filter.last
                && filter.name.as_ref().is_none_or(|name| **name == *row.name)
                && filter.state.is_none_or(|state| state == row.phase.state())
        })
    }
}

impl Store for Memory {
    fn push(&self, jobs: &[NewJob]) -> Result<Vec<Option<JobId>>> {
        let (mut tables, now) = (self.0.lock(), now());
        Ok(jobs.iter().map(|job| tables.push(job, now)).collect())
    }

    fn promote(&self, early: Duration) -> Result<Option<Duration>> {
        let (mut tables, now) = (self.0.lock(), now());
        let next: Option<i64> = tables.scheduled.first().map(|&(at, _)| at);
        let due = tables.scheduled.range(..(now + millis(early), 0)).take(MAX_PROMOTED);
        let due: Vec<i64> = due.map(|&(_, id)| id).collect();
        due.iter().for_each(|&id| tables.update(id, |row| row.phase = Phase::Ready));
        Ok(if due.is_empty() { next.map(|at| until(at + 1, now)) } else { Some(Duration::ZERO) })
    }

    fn claim(&self, claim: &Claim<'_>) -> Result<Vec<Claimed>> {
        let (mut tables, now) = (self.0.lock(), now());
        let rescue: bool = claim.from == Phase::Running;
        let mut candidates: Vec<Candidate> = Vec::new();
        for (index, want) in claim.wants.iter().enumerate().filter(|(_, want)| rescue || !tables.is_paused(want.name)) {
            let line = tables.lines[claim.from as usize].get(want.name).into_iter().flatten();
            let free = line.filter(|(_, id)| !rescue || tables.jobs[id].lease_until < now).take(want.most as usize);
            candidates.extend(free.map(|&(priority, id)| Candidate { priority, id, want: index }));
        }
        let (mut claimed, mut bytes): (Vec<Claimed>, usize) = (Vec::new(), 0);
        for Candidate { id, want, .. } in claim.choose(candidates) {
            claimed.push(tables.update(id, |row| {
                (row.phase, row.token, row.lease_until) = (Phase::Running, claim.token, now + millis(claim.lease));
                if !rescue {
                    (row.attempts, row.suspect) = (row.attempts.saturating_add(1), claim.from == Phase::Suspect);
                }
                bytes += row.payload.len();
                let Row { priority, attempts, lapses, suspect, .. } = *row;
                Claimed { id, want, priority, attempt: attempts, lapses, suspect, payload: row.payload.clone().into() }
            }));
            if bytes >= MAX_CLAIM_BYTES {
                break;
            }
        }
        Ok(claimed)
    }

    fn renew(&self, tickets: &[Ticket], lease: Duration) -> Result<Vec<Standing>> {
        let (mut tables, now) = (self.0.lock(), now());
        let renew = |&ticket: &Ticket| -> Standing {
            let Some(row) = tables.jobs.get_mut(&ticket.id) else { return Standing::Lost };
            if row.standing(ticket) != Standing::Lost {
                row.lease_until = now + millis(lease);
            }
            row.standing(ticket)
        };
        Ok(tickets.iter().map(renew).collect())
    }

    fn settle(&self, verdicts: &[(Ticket, &Verdict)]) -> Result<Vec<Standing>> {
        let (mut tables, now) = (self.0.lock(), now());
        Ok(verdicts.iter().map(|&(ticket, verdict)| tables.settle(ticket, verdict, now)).collect())
    }

    fn pending(&self, names: &[&str], phases: &[Phase]) -> Result<bool> {
        let tables = self.0.lock();
        let has = |name: &str, phase: Phase| -> bool { tables.lines[phase as usize].contains_key(name) };
        Ok(names.iter().any(|name| {
            has(name, Phase::Running) || (!tables.is_paused(name) && phases.iter().any(|&phase| has(name, phase)))
        }))
    }

    fn counts(&self, cap: i64) -> Result<Vec<(Phase, String, i64)>> {
        let tables = self.0.lock();
        let of = |phase: Phase| {
            let lines = tables.lines[phase as usize].iter();
            lines.map(move |(name, line)| (phase, name.to_string(), cap.min(line.len() as i64)))
        };
        Ok(Phase::ALL.into_iter().flat_map(of).take(MAX_COUNTS).collect())
    }

    fn jobs(&self, filter: &Filter, limit: usize, whole: bool) -> Result<Vec<JobDetails>> {
        let details = |(&id, row): (&i64, &Row)| -> JobDetails {
            let info: JobInfo = JobInfo {
                id: JobId(id),
                name: row.name.to_string(),
                state: row.phase.state(),
                priority: row.priority,
                unique_key: row.key.clone(),
                attempts: row.attempts,
                created_at: time(row.created_at),
                run_at: time(row.run_at),
                last_error: row.errors.last().cloned().map(AttemptError::from),
            };
            let (payload, errors): (&str, &[StoredError]) = if whole { (&row.payload, &row.errors) } else { ("", &[]) };
            JobDetails { info, payload: payload.into(), errors: errors.iter().cloned().map(Into::into).collect() }
        };
        let tables = self.0.lock();
        Ok(match filter.newest_first {
            true => tables.selected(filter).rev().take(limit).map(details).collect(),
            false => tables.selected(filter).take(limit).map(details).collect(),
        })
    }

    fn change(&self, change: Change, filter: &Filter) -> Result<u64> {
        let (mut tables, now) = (self.0.lock(), now());
        let selected: Vec<(i64, Phase)> = tables.selected(filter).map(|(&id, row)| (id, row.phase)).collect();
        let mut changed: u64 = 0;
        for (id, phase) in selected {
            match (change, phase) {
                (Change::Retry, Phase::Failed) => tables.update(id, |row| {
                    (row.phase, row.run_at, row.attempts, row.lapses) = (Phase::Ready, now, 0, 0);
                }),
                (Change::Cancel, Phase::Running) => tables.update(id, |row| (row.cancelled, row.key) = (true, None)),
                (Change::Retry, _) | (Change::Cancel, Phase::Failed) | (Change::Delete, Phase::Running) => continue,
                (Change::Cancel | Change::Delete, _) => drop(tables.remove(id)),
            }
            changed += 1;
        }
        Ok(changed)
    }

    fn pause(&self, pause: Pause<'_>) -> Result<()> {
        let paused: &mut BTreeSet<String> = &mut self.0.lock().paused;
        match pause {
            Pause::On(name) => paused.extend([name.to_owned()]),
            Pause::Off(name) => paused.retain(|other| other != name),
            Pause::AllOff => paused.clear(),
        }
        Ok(())
    }

    fn paused(&self) -> Result<Vec<String>> {
        Ok(self.0.lock().paused.iter().cloned().collect())
    }

    fn schedules(&self) -> Result<(i64, Vec<ScheduleRow>)> {
        Ok((now(), self.0.lock().schedules.values().cloned().collect()))
    }

    fn advance(&self, row: &ScheduleRow, job: Option<&NewJob>) -> Result<()> {
        let mut tables = self.0.lock();
        if tables.schedules.get(&row.name).map_or(0, |stored| stored.revision + 1) == row.revision {
            let skipped: bool = job.is_some_and(|job| tables.push(job, now()).is_none());
            let row: ScheduleRow = ScheduleRow { skipped: row.skipped + i64::from(skipped), ..row.clone() };
            tables.schedules.insert(row.name.clone(), row);
        }
        Ok(())
    }

    fn delete_schedule(&self, name: &str) -> Result<bool> {
        Ok(self.0.lock().schedules.remove(name).is_some())
    }
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("memory:")
    }
}
