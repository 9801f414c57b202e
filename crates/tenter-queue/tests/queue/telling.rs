//! That a failure is told, and soon, whatever else the workers are doing.

use std::fmt;

use tenter::Failure;
use tenter::testing::Failures;
use tenter_queue::{Fate, Handler, Queue};

use crate::support::*;

#[test]
#[cfg(feature = "tokio")]
fn an_async_jobs_failure_does_not_wait_for_a_long_job_on_the_threads() {
    let (queue, gate, (tell, heard)) = (Place::memory().open(), Gate::default(), hearing());
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).build().unwrap();
    let held: Gate = gate.clone();
    let builder = workers(&queue).threads(1).max_attempts(1).runtime(runtime.handle().clone());
    let builder =
        builder.handle(move |Number(_), _| held.pass()).handle_async(|Text(_), _| async { tenter::bail!("no") });
    let workers = builder.on_error(move |failed| tell(failed.name)).start().unwrap();
    queue.push(&Number(0)).unwrap();
    eventually(|| workers.counters()["number"].running == 1);
    queue.push_with(text("")).unwrap();
    assert_eq!((heard.next(), workers.counters()["number"].running), ("text", 1));
    gate.open();
    finish(&workers);
}

#[test]
fn a_handler_that_hangs_past_its_time_limit_is_reported_while_it_hangs() {
    let (queue, gate, (tell, heard)) = (Place::memory().open(), Gate::default(), hearing());
    let (reports, held) = (Failures::of("tenter.queue"), gate.clone());
    queue.push(&Number(0)).unwrap();
    let handler: Handler = Handler::new(move |Number(_), _| held.pass()).time_limit(7 * MS);
    let workers = workers(&queue).handler(handler).on_error(move |failed| tell(failed.fate)).start().unwrap();
    let stuck = || -> Vec<String> {
        let all: Vec<Failure> = reports.wait_for(0, LIMIT).unwrap();
        all.iter().map(Failure::to_string).filter(|message| message.contains("7ms")).collect()
    };
    eventually(|| !stuck().is_empty());
    assert_eq!(workers.counters()["number"].running, 1);
    gate.open();
    finish(&workers);
    assert_eq!(heard.so_far(), [Fate::Succeeded]);
}

#[test]
fn the_drop_of_a_handlers_error_may_use_the_queue() {
    #[derive(Debug)]
    struct PushOnDrop(Queue);
    impl fmt::Display for PushOnDrop {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("no")
        }
    }
    impl std::error::Error for PushOnDrop {}
    impl Drop for PushOnDrop {
        fn drop(&mut self) {
            self.0.push_with(text("tidy up")).unwrap();
        }
    }

    let (queue, (tell, heard)) = (Place::memory().open(), hearing());
    let own: Queue = queue.clone();
    queue.push(&Number(0)).unwrap();
    let builder = workers(&queue).max_attempts(1).handle(move |Number(_), _| Err(PushOnDrop(own.clone()).into()));
    let workers = builder.handle(move |Text(text), _| tell(text)).start().unwrap();
    assert_eq!(heard.next(), "tidy up");
    finish(&workers);
}
