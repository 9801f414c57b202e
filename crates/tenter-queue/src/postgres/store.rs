//! The store's statements on PostgreSQL. States are written as numbers: see `0001.sql`.

use std::cmp::Reverse;
use std::time::Duration;

use tokio_postgres::Row;
use tokio_postgres::types::Type;

use super::Server;
use super::push::{self, Columns, INSERT};
use super::server::{Param, Statement};
use crate::error::Result;
use crate::job::{JobId, NewJob};
use crate::records::{Filter, JobDetails};
use crate::store::sql::{self, JobRow};
use crate::store::{
    Change, Claim, Claimed, MAX_CLAIM_BYTES, MAX_COUNTS, MAX_ERRORS, MAX_PROMOTED, Pause, Phase, ScheduleRow, Standing,
    Store, Ticket, Verdict, millis, until,
};

const NOW: &str = "(SELECT tenter_now())";

/// Each name's next jobs are locked, and as many as fit the budget are updated where they lie.
fn claim_statement(&Claim { from, wants, .. }: &Claim<'_>) -> String {
    let (open, free, count): (&str, String, String) = match from {
        Phase::Running => ("true", format!("lease_until < {NOW}"), String::new()),
        _ => (
            "NOT EXISTS (SELECT FROM tenter_pauses WHERE name IN ('', want.name))",
            "true".to_owned(),
            format!(", attempts = attempts + 1, suspect = {}", from == Phase::Suspect),
        ),
    };
    // One name's jobs come in order, and its `most` is within the budget.
    let (order, spent, want): (&str, &str, &str) = match wants.len() {
        1 => ("", "0", "1"),
        _ => ("ORDER BY priority DESC, id", "sum(weight) OVER line - weight", "array_position($1, name::text)"),
    };
    format!(
        "UPDATE tenter_jobs SET state = 2, token = $5, lease_until = {NOW} + $6 {count}
         WHERE ctid = ANY (ARRAY(
             SELECT ctid FROM (
                 SELECT ctid, {spent} AS spent, sum(size) OVER line - size AS bytes
                 FROM (SELECT * FROM unnest($1, $2, $3) AS want (name, most, weight) WHERE {open} OFFSET 0) AS want,
                 LATERAL (
                     SELECT ctid, id, priority, octet_length(payload) AS size FROM tenter_jobs
                     WHERE state = {state} AND name = want.name AND {free}
                     ORDER BY priority DESC, id LIMIT want.most FOR UPDATE SKIP LOCKED
                 ) AS job
                 WINDOW line AS ({order} ROWS UNBOUNDED PRECEDING)
             ) AS found WHERE spent < $4 AND bytes < {MAX_CLAIM_BYTES}
         ))
         RETURNING id, {want}, priority, attempts, lapses, suspect, payload",
        state = from as u8
    )
}

/// Some of a batch's tickets, with their places in it.
#[derive(Default)]
struct Tickets {
    ids: Vec<i64>,
    tokens: Vec<i64>,
    places: Vec<i32>,
}

impl Tickets {
    /// Joins a statement's `job` to these.
    const JOIN: &str =
        "unnest($1, $2, $3) AS held (id, token, place) WHERE job.id = held.id AND job.token = held.token";

    fn add(&mut self, place: usize, ticket: Ticket) {
        self.ids.push(ticket.id);
        self.tokens.push(ticket.token);
        self.places.push(place as i32);
    }

    fn params<'a>(&'a self, more: &[Param<'a>]) -> Vec<Param<'a>> {
        let own: [Param<'a>; 3] =
            [(&self.ids, Type::INT8_ARRAY), (&self.tokens, Type::INT8_ARRAY), (&self.places, Type::INT4_ARRAY)];
        [&own, more].concat()
    }
}

/// Reads rows of `(places, cancelled)`. A ticket that is in none is lost.
fn standings(count: usize, answers: &[Vec<Row>]) -> Vec<Standing> {
    let mut standings: Vec<Standing> = vec![Standing::Lost; count];
    for row in answers.iter().flatten() {
        let standing: Standing = if row.get(1) { Standing::Cancelled } else { Standing::Held };
        row.get::<_, Vec<i32>>(0).into_iter().for_each(|place| standings[place as usize] = standing);
    }
    standings
}

impl Server {
    fn one(&self, sql: &str, params: &[Param<'_>]) -> Result<Vec<Row>> {
        Ok(self.indexed(&[(sql, params)])?.remove(0))
    }

    /// A statement that tells other processes of new work, and gives no rows.
    fn notice(&self) -> Option<Statement<'static>> {
        self.options.notify.then_some(("SELECT WHERE tenter_notify() IS NULL", &[]))
    }
}

impl Store for Server {
    fn push(&self, jobs: &[NewJob]) -> Result<Vec<Option<JobId>>> {
        // The server keeps the plans inside a function, so this is the quicker way for one job.
        if let [job] = jobs {
            let params: [Param<'_>; 6] = [
                (&&*job.name, Type::TEXT),
                (&job.payload, Type::TEXT),
                (&job.priority, Type::INT4),
                (&millis(job.delay), Type::INT8),
                (&job.key, Type::TEXT),
                (&self.options.notify, Type::BOOL),
            ];
            let select: &str = "SELECT tenter_push($1, $2, $3, $4 * interval '1 ms', $5, $6)";
            return Ok(vec![self.planned(&[(select, &params)])?[0][0].get::<_, Option<i64>>(0).map(JobId)]);
        }
        let chunks: Vec<&[NewJob]> = push::chunks(jobs);
        if let [only] = chunks[..] {
            return Ok(push::ids(&self.planned(&[(INSERT, &Columns::of(only, self.options.notify).params())])?[0]));
        }
        self.transaction(|client| {
            let mut ids: Vec<Option<JobId>> = Vec::with_capacity(jobs.len());
            for chunk in chunks {
                let columns: Columns<'_> = Columns::of(chunk, self.options.notify);
                ids.extend(push::ids(&self.wait(client.query_typed(INSERT, &columns.params()))?));
            }
            Ok(ids)
        })
    }

    fn promote(&self, early: Duration) -> Result<Option<Duration>> {
        let update: String = format!(
            "WITH clock AS MATERIALIZED (SELECT tenter_now() AS now), promoted AS (
                 UPDATE tenter_jobs SET state = 0 WHERE ctid = ANY (ARRAY(
                     SELECT ctid FROM tenter_jobs WHERE state = 1 AND run_at < (SELECT now + $1 FROM clock)
                     ORDER BY run_at LIMIT {MAX_PROMOTED} FOR UPDATE SKIP LOCKED
                 )) RETURNING 1
             )
             SELECT EXISTS (SELECT FROM promoted), now, (
                 SELECT run_at FROM tenter_jobs WHERE state = 1 AND run_at >= now ORDER BY run_at LIMIT 1
             ) FROM clock"
        );
        let row: &Row = &self.one(&update, &[(&millis(early), Type::INT8)])?[0];
        let (promoted, now, next): (bool, i64, Option<i64>) = (row.get(0), row.get(1), row.get(2));
        Ok(if promoted { Some(Duration::ZERO) } else { next.map(|at| until(at.saturating_add(1), now)) })
    }

    fn claim(&self, claim: &Claim<'_>) -> Result<Vec<Claimed>> {
        let names: Vec<&str> = claim.wants.iter().map(|want| want.name).collect();
        let most: Vec<i64> = claim.wants.iter().map(|want| want.most).collect();
        let weights: Vec<i32> = claim.wants.iter().map(|want| want.weight as i32).collect();
        let params: [Param<'_>; 6] = [
            (&names, Type::TEXT_ARRAY),
            (&most, Type::INT8_ARRAY),
            (&weights, Type::INT4_ARRAY),
            (&claim.budget, Type::INT8),
            (&claim.token, Type::INT8),
            (&millis(claim.lease), Type::INT8),
        ];
        let read = |row: &Row| -> Claimed {
            Claimed {
                id: row.get(0),
                want: row.get::<_, i32>(1) as usize - 1,
                priority: row.get(2),
                attempt: row.get::<_, i32>(3).unsigned_abs(),
                lapses: row.get::<_, i32>(4).unsigned_abs(),
                suspect: row.get(5),
                payload: row.get::<_, &str>(6).into(),
            }
        };
        let mut claimed: Vec<Claimed> = self.one(&claim_statement(claim), &params)?.iter().map(read).collect();
        claimed.sort_by_key(|job| (Reverse(job.priority), job.id));
        Ok(claimed)
    }

    fn renew(&self, tickets: &[Ticket], lease: Duration) -> Result<Vec<Standing>> {
        let mut all: Tickets = Tickets::default();
        tickets.iter().enumerate().for_each(|(place, &ticket)| all.add(place, ticket));
        let update: String = format!(
            "UPDATE tenter_jobs AS job SET lease_until = {NOW} + $4 FROM {} RETURNING ARRAY[place], cancelled",
            Tickets::JOIN
        );
        Ok(standings(tickets.len(), &self.indexed(&[(&update, &all.params(&[(&millis(lease), Type::INT8)]))])?))
    }

    fn settle(&self, verdicts: &[(Ticket, &Verdict)]) -> Result<Vec<Standing>> {
        let (mut done, mut rest): (Tickets, Tickets) = Default::default();
        let (mut states, mut delays): (Vec<Option<i16>>, Vec<Option<i64>>) = Default::default();
        let (mut lapses, mut errors): (Vec<i32>, Vec<Option<String>>) = Default::default();
        for (place, &(ticket, verdict)) in verdicts.iter().enumerate() {
            let setback = match verdict {
                Verdict::Delete => {
                    done.add(place, ticket);
                    continue;
                }
                Verdict::HandBack => None,
                Verdict::Fail(setback) => Some(setback),
            };
            rest.add(place, ticket);
            states.push(setback.map(|setback| setback.to as i16));
            delays.push(setback.map(|setback| millis(setback.delay)));
            lapses.push(setback.is_some_and(|setback| setback.lapsed).into());
            errors.push(setback.map(|setback| serde_json::json!(setback.error).to_string()));
        }
        let delete: String = format!(
            "WITH gone AS (DELETE FROM tenter_jobs AS job USING {} RETURNING place)
             SELECT ARRAY(SELECT place FROM gone), false",
            Tickets::JOIN
        );
        // A job that is handed back has no state, delay or error.
        let update: String = format!(
            "UPDATE tenter_jobs AS job SET token = NULL, lease_until = NULL, lapses = lapses + lapsed,
                 state = coalesce(held.state, CASE WHEN suspect THEN 4 ELSE 0 END),
                 attempts = attempts - (held.state IS NULL)::integer,
                 run_at = coalesce({NOW} + delay, run_at),
                 unique_key = CASE WHEN held.state = 3 THEN NULL ELSE unique_key END,
                 errors = CASE WHEN error IS NULL THEN errors ELSE
                     CASE WHEN jsonb_array_length(errors) >= {MAX_ERRORS} THEN errors - 0 ELSE coalesce(errors, '[]') END
                     || (error::jsonb || jsonb_build_object('at', {NOW})) END
             FROM unnest($1, $2, $3, $4, $5, $6, $7) AS held (id, token, place, state, delay, lapsed, error)
             WHERE job.id = held.id AND job.token = held.token AND NOT cancelled RETURNING ARRAY[place], false"
        );
        // This comes second, so that a cancel which arrives between the two is not put back.
        let cancel: String = format!(
            "DELETE FROM tenter_jobs AS job USING {} AND cancelled RETURNING ARRAY[place], true",
            Tickets::JOIN
        );
        let (of_done, of_rest): (Vec<Param<'_>>, Vec<Param<'_>>) = (done.params(&[]), rest.params(&[]));
        let of_update: Vec<Param<'_>> = rest.params(&[
            (&states, Type::INT2_ARRAY),
            (&delays, Type::INT8_ARRAY),
            (&lapses, Type::INT4_ARRAY),
            (&errors, Type::TEXT_ARRAY),
        ]);
        let mut statements: Vec<Statement<'_>> = vec![(&delete, &of_done)];
        if !rest.ids.is_empty() {
            statements.extend([(&*update, &*of_update), (&cancel, &of_rest)]);
            statements.extend(self.notice());
        }
        Ok(standings(verdicts.len(), &self.indexed(&statements)?))
    }

    fn pending(&self, names: &[&str], phases: &[Phase]) -> Result<bool> {
        let select: String = format!(
            "SELECT FROM unnest($1) AS want (name), unnest(ARRAY[2, {}]::smallint[]) AS phase, LATERAL (
                 SELECT FROM tenter_jobs WHERE state = phase AND name = want.name ORDER BY priority, id DESC LIMIT 1
             ) AS job
             WHERE phase = 2 OR NOT EXISTS (SELECT FROM tenter_pauses WHERE name IN ('', want.name)) LIMIT 1",
            sql::list(phases.iter().copied())
        );
        Ok(!self.one(&select, &[(&names, Type::TEXT_ARRAY)])?.is_empty())
    }

    fn counts(&self, cap: i64) -> Result<Vec<(Phase, String, i64)>> {
        // Hops through the index from one name to the next.
        let select: String = format!(
            "WITH RECURSIVE lines (state, name) AS (
                 SELECT generate_series(0, 4)::smallint, '' COLLATE \"C\"
                 UNION ALL
                 SELECT state, (
                     SELECT name::text FROM tenter_jobs AS job WHERE state = lines.state AND name > lines.name
                     ORDER BY job.name LIMIT 1
                 ) FROM lines WHERE name IS NOT NULL
             )
             SELECT state, name, (SELECT count(*) FROM (
                 SELECT FROM tenter_jobs WHERE state = lines.state AND name = lines.name LIMIT $1
             ) AS capped)
             FROM lines WHERE name <> '' LIMIT {MAX_COUNTS}"
        );
        let rows: Vec<Row> = self.one(&select, &[(&cap, Type::INT8)])?;
        Ok(rows.iter().map(|row| (sql::phase(row.get(0)), row.get(1), row.get(2))).collect())
    }

    fn jobs(&self, filter: &Filter, limit: usize, whole: bool) -> Result<Vec<JobDetails>> {
        let rest: &str = if whole { "payload, errors::text" } else { "'', '[' || (errors -> -1)::text || ']'" };
        let select: String = format!(
            "SELECT id, name::text, state, priority, unique_key, attempts, created_at, run_at, {rest} FROM tenter_jobs
             WHERE {} ORDER BY {} LIMIT {limit}",
            sql::selected(filter),
            sql::order(filter),
        );
        let read = |row: &Row| -> JobRow {
            JobRow {
                id: row.get(0),
                name: row.get(1),
                state: row.get(2),
                priority: row.get(3),
                key: row.get(4),
                attempts: row.get(5),
                created_at: row.get(6),
                run_at: row.get(7),
                payload: row.get(8),
                errors: row.get(9),
            }
        };
        self.planned(&[(&select, &[(&filter.name, Type::TEXT)])])?[0]
            .iter()
            .map(|row| read(row).into_details())
            .collect()
    }

    fn change(&self, change: Change, filter: &Filter) -> Result<u64> {
        let selected: String = sql::selected(filter);
        let counted =
            |start: &str| format!("WITH hit AS ({start} AND {selected} RETURNING 1) SELECT count(*) FROM hit");
        let sql: Vec<String> = match change {
            Change::Retry => vec![counted(&format!(
                "UPDATE tenter_jobs SET state = 0, attempts = 0, lapses = 0, run_at = {NOW} WHERE state = 3"
            ))],
            // Marking them all first locks them, so none moves between states unseen.
            Change::Cancel => vec![
                counted("UPDATE tenter_jobs SET cancelled = true, unique_key = NULL WHERE state <> 3"),
                format!(
                    "DELETE FROM tenter_jobs WHERE cancelled AND (state <> 2 OR lease_until < {NOW}) AND {selected}"
                ),
            ],
            Change::Delete => vec![counted("DELETE FROM tenter_jobs WHERE state <> 2")],
        };
        let params: [Param<'_>; 1] = [(&filter.name, Type::TEXT)];
        let statements: Vec<Statement<'_>> = sql.iter().map(|sql| (&**sql, &params[..])).chain(self.notice()).collect();
        Ok(self.planned(&statements)?[0][0].get::<_, i64>(0).unsigned_abs())
    }

    fn pause(&self, pause: Pause<'_>) -> Result<()> {
        let (sql, name): (&str, Option<&str>) = match pause {
            Pause::On(name) => ("INSERT INTO tenter_pauses (name) VALUES ($1) ON CONFLICT DO NOTHING", Some(name)),
            Pause::Off(name) => ("DELETE FROM tenter_pauses WHERE name = $1", Some(name)),
            Pause::AllOff => ("DELETE FROM tenter_pauses WHERE $1 IS NULL", None),
        };
        let params: [Param<'_>; 1] = [(&name, Type::TEXT)];
        let statements: Vec<Statement<'_>> = [(sql, &params[..])].into_iter().chain(self.notice()).collect();
        self.planned(&statements).map(drop)
    }

    fn paused(&self) -> Result<Vec<String>> {
        Ok(self.one("SELECT name FROM tenter_pauses ORDER BY name", &[])?.iter().map(|row| row.get(0)).collect())
    }

    fn schedules(&self) -> Result<(i64, Vec<ScheduleRow>)> {
        let select: &str = "SELECT name::text, job::text, rule, revision, next_at, last_at, missed, skipped
                            FROM tenter_schedules ORDER BY name";
        let read = |row: &Row| -> ScheduleRow {
            ScheduleRow {
                name: row.get(0),
                job: row.get(1),
                rule: row.get(2),
                revision: row.get(3),
                next_at: row.get(4),
                last_at: row.get(5),
                missed: row.get(6),
                skipped: row.get(7),
            }
        };
        let answers: Vec<Vec<Row>> = self.planned(&[(select, &[]), ("SELECT tenter_now()", &[])])?;
        Ok((answers[1][0].get(0), answers[0].iter().map(read).collect()))
    }

    fn advance(&self, row: &ScheduleRow, job: Option<&NewJob>) -> Result<()> {
        // The job is pushed only for a row that is still current once it is locked.
        const UPDATE: &str = "
            WITH current AS MATERIALIZED (SELECT FROM tenter_schedules WHERE name = $1 AND revision = $4 - 1 FOR UPDATE)
            UPDATE tenter_schedules
            SET job = $2, rule = $3, revision = $4, next_at = $5, last_at = $6, missed = $7, skipped = $8 + CASE
                WHEN $9 IS NULL THEN 0
                ELSE (tenter_push($9, $10, $11, $12 * interval '1 ms', $13, $14) IS NULL)::integer END
            WHERE name = $1 AND EXISTS (SELECT FROM current)";
        const CREATE: &str =
            "INSERT INTO tenter_schedules (name, job, rule, revision, next_at, last_at, missed, skipped)
                              VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT DO NOTHING";
        let params: [Param<'_>; 14] = [
            (&row.name, Type::TEXT),
            (&row.job, Type::TEXT),
            (&row.rule, Type::TEXT),
            (&row.revision, Type::INT8),
            (&row.next_at, Type::INT8),
            (&row.last_at, Type::INT8),
            (&row.missed, Type::INT8),
            (&row.skipped, Type::INT8),
            (&job.map(|job| &*job.name), Type::TEXT),
            (&job.map(|job| &*job.payload), Type::TEXT),
            (&job.map(|job| job.priority), Type::INT4),
            (&job.map(|job| millis(job.delay)), Type::INT8),
            (&job.and_then(|job| job.key.as_deref()), Type::TEXT),
            (&self.options.notify, Type::BOOL),
        ];
        self.planned(&[if row.revision == 0 { (CREATE, &params[..8]) } else { (UPDATE, &params) }]).map(drop)
    }

    fn delete_schedule(&self, name: &str) -> Result<bool> {
        Ok(!self.one("DELETE FROM tenter_schedules WHERE name = $1 RETURNING 1", &[(&name, Type::TEXT)])?.is_empty())
    }
}
