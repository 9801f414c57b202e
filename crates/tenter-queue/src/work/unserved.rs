//! Jobs that have no handler in this process.

use std::collections::{BTreeMap, BTreeSet};

use tenter::__internal::Reporter;
use tenter::Failure;

use super::engine::Engine;
use crate::error::Result;
use crate::queue::Backend;
use crate::records::{Filter, State};
use crate::store::Change;

/// Past this many names, dropped jobs are still reported, but have no counter.
const MAX_NAMES: usize = 1000;

#[derive(Default)]
pub(super) struct Unserved {
    /// The names that were left in the database at the last look.
    pub(super) waiting: BTreeSet<String>,
    pub(super) dropped: BTreeMap<String, u64>,
}

impl Engine {
    /// Reports each name once while it has ready jobs. In memory no other process can run them, so they are dropped.
    pub(super) fn survey(&self) -> Result<()> {
        let engines = self.queue.engines().into_iter().filter(|engine| engine.is_working());
        let served: BTreeSet<&str> = engines.flat_map(|engine| engine.names()).chain(self.names()).collect();
        let ready = self.queue.store().counts(1)?.into_iter().filter(|(phase, ..)| phase.state() == State::Ready);
        let names: BTreeSet<String> = ready.map(|(_, name, _)| name).filter(|name| !served.contains(&**name)).collect();
        if matches!(self.queue.backend(), Backend::Memory(_)) {
            return names.iter().try_for_each(|name| self.drop_jobs(name));
        }
        let known: BTreeSet<String> = std::mem::replace(&mut self.unserved.lock().waiting, names.clone());
        for name in names.difference(&known) {
            report(name, "tenter_queue::Unserved", "its jobs are left queued for a process that has one");
        }
        Ok(())
    }

    fn drop_jobs(&self, name: &str) -> Result<()> {
        // Counted as owed, so that a wait which finds the jobs gone also finds them reported.
        self.floor.lock().telling += 1;
        let dropped = self.queue.store().change(Change::Delete, &Filter::all().name(name).state(State::Ready));
        if let Ok(count @ 1..) = dropped {
            let mut unserved = self.unserved.lock();
            if unserved.dropped.len() < MAX_NAMES || unserved.dropped.contains_key(name) {
                *unserved.dropped.entry(name.to_owned()).or_default() += count;
            }
            drop(unserved);
            report(name, "tenter_queue::Dropped", &format!("{count} of its jobs were dropped"));
        }
        self.floor.lock().telling -= 1;
        self.bells.progress.notify_all();
        dropped.map(drop)
    }
}

fn report(name: &str, class: &'static str, next: &str) {
    let failure: Failure = Failure::from(format!("this process has no handler for {name:?}"));
    Reporter::new("queue", "tenter.queue").report(failure.with_class(class), next);
}
