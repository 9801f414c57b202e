//! The store's statements on SQLite. States are written as numbers, so that the partial indexes apply: see `0001.sql`.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rusqlite::types::ValueRef;
use rusqlite::{CachedStatement, Connection, OptionalExtension, Row, Rows, params};

use super::File;
use crate::error::Result;
use crate::job::{JobId, NewJob};
use crate::records::{Filter, JobDetails};
use crate::store::sql::{self, JobRow};
use crate::store::{
    Candidate, Change, Claim, Claimed, MAX_CLAIM_BYTES, MAX_COUNTS, MAX_ERRORS, MAX_PROMOTED, Pause, Phase,
    ScheduleRow, Standing, Store, StoredError, Ticket, Verdict, millis, now, until,
};

pub(super) fn insert(connection: &Connection, jobs: &[NewJob]) -> rusqlite::Result<Vec<Option<JobId>>> {
    let mut insert: CachedStatement<'_> = connection.prepare_cached(
        "INSERT INTO tenter_jobs (name, payload, state, priority, unique_key, created_at, run_at)
         VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
    )?;
    let now: i64 = now();
    let one = |job: &NewJob| -> rusqlite::Result<Option<JobId>> {
        let NewJob { name, payload, delay, priority, key } = job;
        let added: usize =
            insert.execute((name, payload, !delay.is_zero(), priority, key, now, now + millis(*delay)))?;
        Ok((added == 1).then(|| JobId(connection.last_insert_rowid())))
    };
    jobs.iter().map(one).collect()
}

/// Finds at most `most` jobs of each name. Unless it looks at leases, it reads only the index.
fn candidates(connection: &Connection, claim: &Claim<'_>, most: i64) -> rusqlite::Result<Vec<Candidate>> {
    let mut select: CachedStatement<'_> = connection.prepare_cached(&format!(
        "SELECT priority, id FROM tenter_jobs INDEXED BY tenter_jobs_line
         WHERE state = {} AND name = ?1 AND {} ORDER BY priority DESC, id",
        claim.from as u8,
        if claim.from == Phase::Running { "lease_until < ?2" } else { "?2 NOTNULL" },
    ))?;
    let mut paused: CachedStatement<'_> =
        connection.prepare_cached("SELECT 1 FROM tenter_pauses WHERE name = '' OR name = ?")?;
    let mut found: Vec<Candidate> = Vec::new();
    for (index, want) in claim.wants.iter().enumerate() {
        if claim.from != Phase::Running && paused.exists([want.name])? {
            continue;
        }
        let read = |row: &Row<'_>| Ok(Candidate { priority: Reverse(row.get(0)?), id: row.get(1)?, want: index });
        for candidate in select.query_map((want.name, now()), read)?.take(want.most.min(most) as usize) {
            found.push(candidate?);
        }
    }
    Ok(found)
}

/// Jobs that were pushed together have consecutive ids, and one statement does for each such run.
fn take(connection: &Connection, claim: &Claim<'_>) -> rusqlite::Result<Vec<Claimed>> {
    let mut select: CachedStatement<'_> = connection.prepare_cached(
        "SELECT attempts, lapses, suspect, payload FROM tenter_jobs WHERE id BETWEEN ? AND ? ORDER BY id",
    )?;
    let rescue: bool = claim.from == Phase::Running;
    let suspect: bool = claim.from == Phase::Suspect;
    // With OR FAIL, SQLite keeps no journal to undo each statement. An error undoes the whole transaction anyway.
    let mut update: CachedStatement<'_> = connection.prepare_cached(&format!(
        "UPDATE OR FAIL tenter_jobs SET token = ?, lease_until = ? {} WHERE id BETWEEN ? AND ?",
        if rescue { String::new() } else { format!(", state = 2, attempts = attempts + 1, suspect = {suspect}") }
    ))?;
    let lease_until: i64 = now() + millis(claim.lease);
    let chosen: Vec<Candidate> = claim.choose(candidates(connection, claim, i64::MAX)?).collect();
    let (mut claimed, mut bytes): (Vec<Claimed>, usize) = (Vec::with_capacity(chosen.len()), 0);
    for run in chosen.chunk_by(|a, b| a.id + 1 == b.id) {
        let mut rows: Rows<'_> = select.query((run[0].id, run[run.len() - 1].id))?;
        for &Candidate { priority: Reverse(priority), id, want } in run {
            let row: &Row<'_> = rows.next()?.ok_or(rusqlite::Error::QueryReturnedNoRows)?;
            let (attempt, lapses): (u32, u32) = (row.get::<_, u32>(0)? + u32::from(!rescue), row.get(1)?);
            let suspect: bool = if rescue { row.get(2)? } else { suspect };
            let payload: Vec<u8> = bytes_of(row, 3)?.to_vec();
            bytes += payload.len();
            claimed.push(Claimed { id, want, priority, attempt, lapses, suspect, payload });
            if bytes >= MAX_CLAIM_BYTES {
                break;
            }
        }
        drop(rows);
        update.execute((claim.token, lease_until, run[0].id, claimed[claimed.len() - 1].id))?;
        if bytes >= MAX_CLAIM_BYTES {
            break;
        }
    }
    Ok(claimed)
}

/// Deletes jobs that have succeeded, a run of consecutive ids at a time, and gives those that were no longer held.
fn delete(connection: &Connection, mut tickets: Vec<Ticket>) -> rusqlite::Result<HashSet<Ticket>> {
    const HELD: &str = "FROM tenter_jobs WHERE id BETWEEN ? AND ? AND token = ?";
    let mut count: CachedStatement<'_> = connection.prepare_cached(&format!("SELECT count(*) {HELD}"))?;
    let mut delete: CachedStatement<'_> = connection.prepare_cached(&format!("DELETE {HELD}"))?;
    let mut lost: HashSet<Ticket> = HashSet::new();
    tickets.sort_by_key(|ticket| ticket.id);
    for run in tickets.chunk_by(|a, b| a.id + 1 == b.id && a.token == b.token) {
        let all: (i64, i64, i64) = (run[0].id, run[run.len() - 1].id, run[0].token);
        if run.len() > 2 && count.query_row(all, |row| row.get::<_, i64>(0))? == run.len() as i64 {
            delete.execute(all)?;
            continue;
        }
        for ticket in run {
            if delete.execute((ticket.id, ticket.id, ticket.token))? == 0 {
                lost.insert(*ticket);
            }
        }
    }
    Ok(lost)
}

/// SQL may have stored a blob, or text that is not UTF-8. That must fail one job, not every query that meets it.
fn bytes_of<'a>(row: &'a Row<'_>, index: usize) -> rusqlite::Result<&'a [u8]> {
    Ok(match row.get_ref(index)? {
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => bytes,
        _ => b"",
    })
}

fn text_of(row: &Row<'_>, index: usize) -> rusqlite::Result<String> {
    Ok(String::from_utf8_lossy(bytes_of(row, index)?).into_owned())
}

/// Settles a job that is not simply deleted.
fn put_back(connection: &Connection, Ticket { id, token }: Ticket, verdict: &Verdict) -> rusqlite::Result<Standing> {
    let mut cancelled: CachedStatement<'_> =
        connection.prepare_cached("DELETE FROM tenter_jobs WHERE id = ? AND token = ? AND cancelled")?;
    if cancelled.execute((id, token))? == 1 {
        return Ok(Standing::Cancelled);
    }
    let changed: usize = if let Verdict::Fail(setback) = verdict {
        let now: i64 = now();
        let error: String = serde_json::json!(StoredError { at: now, ..setback.error.clone() }).to_string();
        let mut update: CachedStatement<'_> = connection.prepare_cached(
            "UPDATE tenter_jobs SET state = ?3, run_at = ?4, lapses = lapses + ?5, token = NULL, lease_until = NULL,
                 unique_key = iif(?3 = 3, NULL, unique_key),
                 errors = json_insert(
                     iif(json_array_length(errors) >= ?7, json_remove(errors, '$[0]'), coalesce(errors, '[]')),
                     '$[#]', json(?6))
             WHERE id = ?1 AND token = ?2",
        )?;
        let run_at: i64 = now + millis(setback.delay);
        update.execute((id, token, setback.to as u8, run_at, setback.lapsed, error, MAX_ERRORS as i64))?
    } else {
        let mut update: CachedStatement<'_> = connection.prepare_cached(
            "UPDATE tenter_jobs SET state = iif(suspect, 4, 0), attempts = attempts - 1, token = NULL, lease_until = NULL
             WHERE id = ? AND token = ?",
        )?;
        update.execute((id, token))?
    };
    Ok(if changed == 1 { Standing::Held } else { Standing::Lost })
}

impl Store for File {
    fn push(&self, jobs: &[NewJob]) -> Result<Vec<Option<JobId>>> {
        self.write(|connection| insert(connection, jobs)).inspect(|_| self.pushed.store(true, Relaxed))
    }

    fn promote(&self, early: Duration) -> Result<Option<Duration>> {
        const SCHEDULED: &str = "FROM tenter_jobs INDEXED BY tenter_jobs_due WHERE state = 1";
        let next: Option<i64> = self.read(|connection| {
            connection.prepare_cached(&format!("SELECT min(run_at) {SCHEDULED}"))?.query_row([], |row| row.get(0))
        })?;
        let (now, early): (i64, i64) = (now(), millis(early));
        if next.is_none_or(|at| at >= now + early) {
            return Ok(next.map(|at| until(at.saturating_add(1), now)));
        }
        let update: String = format!(
            "UPDATE tenter_jobs SET state = 0
             WHERE id IN (SELECT id {SCHEDULED} AND run_at < ? ORDER BY run_at LIMIT {MAX_PROMOTED})"
        );
        self.write(|connection| connection.prepare_cached(&update)?.execute([now + early]))?;
        Ok(Some(Duration::ZERO))
    }

    fn claim(&self, claim: &Claim<'_>) -> Result<Vec<Claimed>> {
        // An idle worker never takes the write lock.
        let likely: bool = claim.from == Phase::Ready && self.pushed.swap(false, Relaxed);
        if !likely && self.read(|connection| candidates(connection, claim, 1))?.is_empty() {
            return Ok(Vec::new());
        }
        self.write(|connection| take(connection, claim))
    }

    fn renew(&self, tickets: &[Ticket], lease: Duration) -> Result<Vec<Standing>> {
        self.write(|connection| {
            let mut update: CachedStatement<'_> = connection.prepare_cached(
                "UPDATE tenter_jobs SET lease_until = ? WHERE id = ? AND token = ? RETURNING cancelled",
            )?;
            let lease_until: i64 = now() + millis(lease);
            let renew = |ticket: &Ticket| -> rusqlite::Result<Standing> {
                Ok(match update.query_row((lease_until, ticket.id, ticket.token), |row| row.get(0)).optional()? {
                    Some(false) => Standing::Held,
                    Some(true) => Standing::Cancelled,
                    None => Standing::Lost,
                })
            };
            tickets.iter().map(renew).collect()
        })
    }

    fn settle(&self, verdicts: &[(Ticket, &Verdict)]) -> Result<Vec<Standing>> {
        self.write(|connection| {
            let done = verdicts.iter().filter(|(_, verdict)| matches!(verdict, Verdict::Delete));
            let lost: HashSet<Ticket> = delete(connection, done.map(|(ticket, _)| *ticket).collect())?;
            let settle = |&(ticket, verdict): &(Ticket, &Verdict)| match verdict {
                Verdict::Delete => Ok(if lost.contains(&ticket) { Standing::Lost } else { Standing::Held }),
                _ => put_back(connection, ticket, verdict),
            };
            verdicts.iter().map(settle).collect()
        })
    }

    fn pending(&self, names: &[&str], phases: &[Phase]) -> Result<bool> {
        let select: String = format!(
            "SELECT 1 FROM json_each(?) AS wanted
             WHERE EXISTS (SELECT 1 FROM tenter_jobs WHERE state = 2 AND name = wanted.value)
                OR EXISTS (SELECT 1 FROM tenter_jobs WHERE state IN ({}) AND name = wanted.value)
                   AND NOT EXISTS (SELECT 1 FROM tenter_pauses WHERE name IN ('', wanted.value))",
            sql::list(phases.iter().copied())
        );
        self.read(|connection| connection.prepare_cached(&select)?.exists([serde_json::json!(names).to_string()]))
    }

    fn counts(&self, cap: i64) -> Result<Vec<(Phase, String, i64)>> {
        // Hops through the index from one name to the next.
        const SELECT: &str = "
            WITH RECURSIVE lines (state, name) AS (
                VALUES (0, ''), (1, ''), (2, ''), (3, ''), (4, '')
                UNION ALL
                SELECT state, (SELECT min(name) FROM tenter_jobs WHERE state = lines.state AND name > lines.name)
                FROM lines WHERE name IS NOT NULL
            )
            SELECT state, name, (
                SELECT count(*) FROM (SELECT 1 FROM tenter_jobs WHERE state = lines.state AND name = lines.name LIMIT ?)
            )
            FROM lines WHERE name <> '' LIMIT ?";
        let read = |row: &Row<'_>| Ok((sql::phase(row.get(0)?), text_of(row, 1)?, row.get(2)?));
        self.read(|connection| connection.prepare_cached(SELECT)?.query_map((cap, MAX_COUNTS as i64), read)?.collect())
    }

    fn jobs(&self, filter: &Filter, limit: usize, whole: bool) -> Result<Vec<JobDetails>> {
        let rest: &str = if whole { "payload, errors" } else { "'', '[' || json_extract(errors, '$[#-1]') || ']'" };
        let select: String = format!(
            "SELECT id, name, state, priority, unique_key, attempts, created_at, run_at, {rest} FROM tenter_jobs
             WHERE id IN (SELECT id FROM tenter_jobs WHERE {} ORDER BY {order} LIMIT {limit}) ORDER BY {order}",
            sql::selected(filter),
            order = sql::order(filter),
        );
        let read = |row: &Row<'_>| -> rusqlite::Result<JobRow> {
            Ok(JobRow {
                id: row.get(0)?,
                name: text_of(row, 1)?,
                state: row.get(2)?,
                priority: row.get(3)?,
                key: (row.get_ref(4)? != ValueRef::Null).then(|| text_of(row, 4)).transpose()?,
                attempts: row.get(5)?,
                created_at: row.get(6)?,
                run_at: row.get(7)?,
                payload: text_of(row, 8)?,
                errors: row.get(9)?,
            })
        };
        let rows: Vec<JobRow> =
            self.read(|connection| connection.prepare(&select)?.query_map([&filter.name], read)?.collect())?;
        rows.into_iter().map(JobRow::into_details).collect()
    }

    fn change(&self, change: Change, filter: &Filter) -> Result<u64> {
        let retry: String =
            format!("UPDATE tenter_jobs SET state = 0, attempts = 0, lapses = 0, run_at = {} WHERE state = 3", now());
        let lapsed: String = format!("DELETE FROM tenter_jobs WHERE state = 2 AND lease_until < {}", now());
        let statements: &[&str] = match change {
            Change::Retry => &[&retry],
            Change::Cancel => &[
                "DELETE FROM tenter_jobs WHERE state IN (0, 1, 4)",
                &lapsed,
                "UPDATE tenter_jobs SET cancelled = 1, unique_key = NULL WHERE state = 2",
            ],
            Change::Delete => &["DELETE FROM tenter_jobs WHERE state <> 2"],
        };
        self.write(|connection| {
            let run =
                |start: &&str| connection.execute(&format!("{start} AND {}", sql::selected(filter)), [&filter.name]);
            Ok(statements.iter().map(run).sum::<rusqlite::Result<usize>>()? as u64)
        })
    }

    fn pause(&self, pause: Pause<'_>) -> Result<()> {
        self.write(|connection| match pause {
            Pause::On(name) => connection.execute("INSERT OR IGNORE INTO tenter_pauses (name) VALUES (?)", [name]),
            Pause::Off(name) => connection.execute("DELETE FROM tenter_pauses WHERE name = ?", [name]),
            Pause::AllOff => connection.execute("DELETE FROM tenter_pauses", []),
        })?;
        Ok(())
    }

    fn paused(&self) -> Result<Vec<String>> {
        const SELECT: &str = "SELECT name FROM tenter_pauses ORDER BY name";
        self.read(|connection| connection.prepare_cached(SELECT)?.query_map([], |row| row.get(0))?.collect())
    }

    fn schedules(&self) -> Result<(i64, Vec<ScheduleRow>)> {
        const SELECT: &str =
            "SELECT name, job, rule, revision, next_at, last_at, missed, skipped FROM tenter_schedules ORDER BY name";
        let read = |row: &Row<'_>| -> rusqlite::Result<ScheduleRow> {
            let (name, job, rule, revision, next_at, last_at, missed, skipped) = row.try_into()?;
            Ok(ScheduleRow { name, job, rule, revision, next_at, last_at, missed, skipped })
        };
        let rows: Vec<ScheduleRow> =
            self.read(|connection| connection.prepare_cached(SELECT)?.query_map([], read)?.collect())?;
        Ok((now(), rows))
    }

    fn advance(&self, row: &ScheduleRow, job: Option<&NewJob>) -> Result<()> {
        self.write(|connection| {
            let follows: &str = "SELECT coalesce(max(revision) + 1, 0) FROM tenter_schedules WHERE name = ?";
            if connection.query_row(follows, [&row.name], |found| found.get::<_, i64>(0))? != row.revision {
                return Ok(());
            }
            let skipped: i64 = row.skipped + i64::from(insert(connection, job.cloned().as_slice())? == [None]);
            connection.execute(
                "REPLACE INTO tenter_schedules (name, job, rule, revision, next_at, last_at, missed, skipped)
                 VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                params![row.name, row.job, row.rule, row.revision, row.next_at, row.last_at, row.missed, skipped],
            )?;
            Ok(())
        })
    }

    fn delete_schedule(&self, name: &str) -> Result<bool> {
        Ok(self.write(|connection| connection.execute("DELETE FROM tenter_schedules WHERE name = ?", [name]))? == 1)
    }
}
