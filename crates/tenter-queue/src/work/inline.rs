//! Running jobs one at a time on the caller, with the same claims and verdicts as the workers'.

use std::future::poll_fn;

use tenter::Failure;

use super::attempt::Attempt;
use super::claimer::token;
use super::engine::Engine;
use super::handler::{Run, Running};
use super::verdict::{FailedAttempt, Fate, Finished, Held, Policy};
use crate::error::Result;
use crate::store::{Claim, Claimed, Phase, Store, Want};
use crate::testing::Ran;

impl Engine {
    pub(crate) async fn run_inline(&self) -> Result<Ran> {
        let store: &dyn Store = self.queue.store();
        let wants: Vec<Want> = self.names().into_iter().map(|name| Want { name, most: 1, weight: 1 }).collect();
        let mut ran: Ran = Ran::default();
        // Only once, so that a retry is left for the next call however short its backoff.
        while store.promote(std::time::Duration::ZERO)?.is_some_and(|next| next.is_zero()) {}
        loop {
            let claim: Claim<'_> =
                Claim { from: Phase::Ready, wants: &wants, budget: 1, token: token(), lease: self.lease };
            let Some(job): Option<Claimed> = store.claim(&claim)?.pop() else { return Ok(ran) };
            let (policy, held): (&Policy, Held) = (&self.policies[job.want], Held::of(&job, claim.token, job.want));
            let attempt: Attempt = policy.attempt(held);
            let result: std::result::Result<(), Failure> = match &policy.handler.run {
                Run::Sync(run) => policy.handler.reporter.run(|| run(&job.payload, &attempt)),
                Run::Async(run) => {
                    let mut future: Running = run(job.payload, attempt.clone());
                    poll_fn(|cx| policy.handler.poll(&mut future, cx)).await
                }
            };
            let finished: Finished = policy.judge(held, &attempt, result);
            let fate: Fate = finished.fate(store.settle(&[(held.ticket, &finished.verdict)])?[0]);
            ran.succeeded += u64::from(fate == Fate::Succeeded);
            let failed: Option<FailedAttempt> = policy.failure_of(finished, fate);
            if let (Some(failed), Some(on_error)) = (&failed, &self.on_error) {
                on_error(failed);
            }
            ran.failures.extend(failed);
        }
    }
}
