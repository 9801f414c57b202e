//! Random programs that fail everywhere, and the check that none of their failures is lost.
//!
//! A seed fixes a program's shape. How its threads interleave is left to the machine.

mod ledger;
mod steps;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use fastrand::Rng;
use tenter::{Failure, Pool};

use crate::support::take_records;
use ledger::Ledger;
use steps::Actor;

/// What all the jobs of one program share.
struct World {
    pools: Vec<Pool>,
    ledger: Arc<Ledger>,
}

/// A handler that takes a failure, or panics before it has.
fn handler(ledger: &Arc<Ledger>, panics: bool) -> impl Fn(&Failure) + Send + Sync + use<> {
    let ledger: Arc<Ledger> = Arc::clone(ledger);
    move |failure| if panics { ledger.panic() } else { ledger.deliver(&failure.to_string()) }
}

/// Runs the program of `seed` on pools called `name`, nested at most `depth` deep, and checks that
/// failures made = counted = sent = delivered, and that everything was dropped once. Gives the number of failures.
pub(crate) fn check(name: &str, seed: u64, depth: u32) -> usize {
    let counted = || tenter::stats_of(name).map_or(0, |stats| stats.job_failures());
    let (before, ledger): (u64, Arc<Ledger>) = (counted(), Arc::default());
    run(name, seed, depth, &ledger);

    let (lines, events) = take_records(name);
    lines.iter().for_each(|line| ledger.deliver(&line.message));
    let [made, delivered] = [&ledger.made, &ledger.delivered].map(|numbers| {
        let mut numbers: Vec<u64> = numbers.lock().unwrap().clone();
        numbers.sort_unstable();
        numbers
    });
    assert_eq!(made, delivered, "seed {seed}: failures made and delivered");
    assert_eq!(made.len() as u64, counted() - before, "seed {seed}: failures made and counted");
    assert_eq!(made.len(), events.len(), "seed {seed}: failures made and events sent");
    assert_eq!(ledger.probes_made.load(Relaxed), ledger.probes_dropped.load(Relaxed), "seed {seed}: values dropped");
    made.len()
}

fn run(name: &str, seed: u64, depth: u32, ledger: &Arc<Ledger>) {
    let mut rng: Rng = Rng::with_seed(seed);
    let pools = (0..rng.usize(1..=3)).map(|_| {
        let builder = Pool::builder().name(name).workers(rng.usize(1..=4)).guests(rng.bool());
        if rng.bool() { builder.error_handler(handler(ledger, rng.bool())) } else { builder }.build().unwrap()
    });
    let world: Arc<World> = Arc::new(World { pools: pools.collect(), ledger: Arc::clone(ledger) });
    thread::scope(|threads| {
        for _ in 0..rng.usize(1..=3) {
            let mut caller: Actor = Actor { world: Arc::clone(&world), rng: rng.fork(), depth, pool: 0 };
            let steps = move || (0..3).for_each(|_| caller.step());
            thread::Builder::new().name(format!("seed {seed}")).spawn_scoped(threads, steps).unwrap();
        }
    });
    // In order, because a pool's jobs may still submit to later pools.
    world.pools.iter().for_each(|pool| pool.destroy().unwrap());
}
