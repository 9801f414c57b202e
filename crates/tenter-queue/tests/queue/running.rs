use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};

use tenter_queue::{Attempt, ErrorKind, Filter, Handler, Queue, State, Workers};

use crate::support::*;

on_every_store!(
    a_live_job_that_lasts_five_leases_runs_once,
    a_name_keeps_to_its_limit_and_holds_up_no_other,
    slow_jobs_are_claimed_only_for_free_workers,
    jobs_claimed_ahead_go_to_idle_workers_when_a_name_turns_slow,
    a_cancel_ends_a_running_jobs_context_from_anywhere,
    a_shutdown_lets_a_running_job_finish_and_starts_no_other,
    a_shutdown_hands_back_a_job_that_it_cut_short,
    a_shutdown_names_the_job_that_ignored_it,
);

fn a_live_job_that_lasts_five_leases_runs_once(place: &Place) {
    let (tell, heard) = hearing();
    place.open().push(&Number(0)).unwrap();
    let long = move |Number(_), attempt: &Attempt| tell(attempt.context().sleep(15_100 * MS));
    let start = || workers(&place.open()).lease(3000 * MS).handle(long.clone()).start().unwrap();
    [start(), start()].iter().for_each(finish);
    assert_eq!(heard.so_far(), [true]);
}

fn a_name_keeps_to_its_limit_and_holds_up_no_other(place: &Place) {
    let (queue, gate, (tell, heard)) = (place.open(), Gate::default(), hearing());
    let (running, held): (AtomicU64, Gate) = (AtomicU64::new(0), gate.clone());
    queue.push_all((0..300).map(number).chain([text("last")])).unwrap();
    let limited = Handler::new(move |Number(_), _| {
        let others: u64 = running.fetch_add(1, SeqCst);
        held.pass();
        std::thread::yield_now();
        running.fetch_sub(1, SeqCst);
        assert!(others < 2);
    });
    let workers = workers(&queue).threads(6).max_attempts(1).handler(limited.concurrency(2));
    let workers = workers.handle(move |Text(text), _| tell(text)).start().unwrap();
    assert_eq!(heard.next(), "last");
    eventually(|| workers.counters()["number"].running == 2);
    gate.open();
    finish(&workers);
    assert_eq!(workers.counters()["number"].succeeded, 300);
}

fn slow_jobs_are_claimed_only_for_free_workers(place: &Place) {
    let (queue, (tell, heard)) = (place.open(), hearing());
    queue.push_all((0..12).map(number)).unwrap();
    let turn = std::sync::Mutex::new(());
    let slow = move |Number(_), _: &Attempt| {
        std::thread::sleep(30 * MS);
        let _in_turn = turn.lock().unwrap();
        tell(queue.jobs(Filter::all().state(State::Running), 100).unwrap().len());
    };
    let workers = workers(&place.open()).handle(slow).start().unwrap();
    finish(&workers);
    // Two run, and those before them may still be on their way to being settled.
    for (finished, claimed) in heard.so_far().into_iter().enumerate() {
        assert!(claimed <= 2 + finished, "{claimed} were claimed when {finished} had finished");
    }
}

fn jobs_claimed_ahead_go_to_idle_workers_when_a_name_turns_slow(place: &Place) {
    let (queue, gate, (tell, heard)) = (place.open(), Gate::default(), hearing());
    queue.push_all((0..600).map(number)).unwrap();
    let held: Gate = gate.clone();
    let handler = move |Number(n), _: &Attempt| {
        if n == 500 {
            tell(());
            held.pass();
        }
    };
    let stuck = workers(&queue).threads(1).handle(handler).start().unwrap();
    heard.next();
    let idle = workers(&place.open()).handle(|Number(_), attempt| assert_eq!(attempt.number(), 1)).start().unwrap();
    eventually(|| idle.counters()["number"].succeeded == 99);
    gate.open();
    [stuck, idle].iter().for_each(finish);
}

fn a_cancel_ends_a_running_jobs_context_from_anywhere(place: &Place) {
    let (queue, (tell, heard)) = (place.open(), hearing());
    let id = queue.push(&Number(0)).unwrap();
    let handler = move |Number(_), attempt: &Attempt| {
        tell(true);
        tell(attempt.context().sleep(LIMIT));
        tenter::bail!("interrupted")
    };
    let workers = workers(&queue).handle(handler).start().unwrap();
    heard.next();
    assert_eq!((queue.delete(id).unwrap(), place.open().cancel(id).unwrap()), (0, 1));
    finish(&workers);
    assert_eq!(
        (heard.so_far(), queue.job(id).unwrap(), workers.counters()["number"].cancelled),
        (vec![false], None, 1)
    );
}

/// Starts one worker on the first of three jobs.
fn busy(queue: &Queue, then: impl Fn(&Attempt) + Send + Sync + 'static) -> Workers {
    let (tell, heard) = hearing();
    queue.push_all((0..3).map(number)).unwrap();
    let handler = move |Number(_), attempt: &Attempt| {
        tell(());
        then(attempt);
    };
    let workers = workers(queue).threads(1).handle(handler).start().unwrap();
    heard.next();
    workers
}

fn left(queue: &Queue) -> Vec<(State, u32)> {
    queue.jobs(Filter::all(), 10).unwrap().iter().map(|job| (job.state, job.attempts)).collect()
}

fn a_shutdown_lets_a_running_job_finish_and_starts_no_other(place: &Place) {
    let queue: Queue = place.open();
    let workers: Workers = busy(&queue, |attempt| assert!(attempt.context().sleep(1000 * MS)));
    workers.shutdown(LIMIT).unwrap();
    assert_eq!(left(&queue), [(State::Ready, 0); 2]);
    workers.shutdown(LIMIT).unwrap();
}

fn a_shutdown_hands_back_a_job_that_it_cut_short(place: &Place) {
    let queue: Queue = place.open();
    busy(&queue, |attempt| assert!(!attempt.context().sleep(LIMIT))).shutdown(6000 * MS).unwrap();
    assert_eq!(left(&queue), [(State::Ready, 0); 3]);
}

fn a_shutdown_names_the_job_that_ignored_it(place: &Place) {
    let (queue, gate) = (place.open(), Gate::default());
    let held: Gate = gate.clone();
    let error = busy(&queue, move |_| held.pass()).shutdown(300 * MS).unwrap_err();
    assert!(error.kind() == ErrorKind::Timeout && error.to_string().ends_with("number 1"), "{error}");
    eventually(|| left(&queue) == [(State::Ready, 0); 3]);
    gate.open();
}

#[test]
fn a_handler_cannot_wait_for_its_own_workers() {
    let (queue, (tell, heard)) = (Place::memory().open(), hearing());
    let slot: Arc<OnceLock<Workers>> = Arc::default();
    let own: Arc<OnceLock<Workers>> = Arc::clone(&slot);
    let handler = move |Number(_), _: &Attempt| tell(own.wait().wait_until_empty(LIMIT).unwrap_err().kind());
    slot.set(workers(&queue).handle(handler).start().unwrap()).unwrap();
    queue.push(&Number(0)).unwrap();
    assert_eq!(heard.next(), ErrorKind::SelfJoin);
    finish(slot.wait());
}

#[test]
fn options_that_cannot_work_are_refused() {
    let queue: Queue = Place::memory().open();
    let handler = || Handler::new(|Number(_), _| ());
    for builder in [
        queue.workers().handler(handler()).handler(handler()),
        queue.workers().handler(handler().concurrency(0)),
        queue.workers().handler(handler()).max_attempts(0),
        queue.workers().lease(MS),
        queue.workers().poll(std::time::Duration::ZERO),
        queue.workers().threads(usize::MAX),
    ] {
        assert_eq!(builder.start().unwrap_err().kind(), ErrorKind::InvalidArgument);
    }
}
