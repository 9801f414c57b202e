use std::sync::Arc;

use tenter_queue::{Attempt, ErrorKind, Fate, Handler, Queue, Schedule, State};
use tokio::runtime::{Builder, Runtime};

use crate::support::*;

on_every_store!(
    open_push_and_drop_work_inside_either_kind_of_runtime,
    async_handlers_run_together_on_the_applications_runtime,
    an_async_handler_that_panics_or_hangs_fails_its_attempt,
    a_runtime_that_shuts_down_loses_no_job,
    async_waits_leave_a_runtime_of_one_thread_free_for_the_handlers,
);

fn runtime() -> Runtime {
    Builder::new_multi_thread().worker_threads(2).thread_name("application").enable_all().build().unwrap()
}

fn open_push_and_drop_work_inside_either_kind_of_runtime(place: &Place) {
    for runtime in [runtime(), Builder::new_current_thread().build().unwrap()] {
        runtime.block_on(async {
            let queue: Queue = place.open();
            // More blocking calls than a task's budget allows between two yields.
            (0..150).for_each(|n| _ = queue.push(&Number(n)).unwrap());
            tokio::spawn(queue.push_async(&Number(0))).await.unwrap().unwrap();
            let large = text(&"x".repeat(2 << 20));
            assert_eq!(queue.push_with_async(large).await.unwrap_err().kind(), ErrorKind::TooLarge);
        });
    }
    assert_eq!(place.open().counts(1000).unwrap()[0].jobs, 302);
}

fn async_handlers_run_together_on_the_applications_runtime(place: &Place) {
    let (queue, runtime, together) = (place.open(), runtime(), Arc::new(tokio::sync::Barrier::new(50)));
    queue.push_all((0..500).map(number).chain([text("")])).unwrap();
    let handler = move |Number(_), _| {
        let together = Arc::clone(&together);
        async move {
            together.wait().await;
            assert_eq!(std::thread::current().name(), Some("application"));
        }
    };
    let builder = || workers(&queue).max_attempts(1).tasks(50).handle_async(handler.clone()).handle(|Text(_), _| ());
    assert_eq!(builder().start().unwrap_err().kind(), ErrorKind::InvalidArgument);
    let workers = runtime.block_on(async { builder().start().unwrap() });
    finish(&workers);
    assert_eq!((workers.counters()["number"].succeeded, workers.counters()["text"].succeeded), (500, 1));
}

fn an_async_handler_that_panics_or_hangs_fails_its_attempt(place: &Place) {
    let (queue, runtime, (tell, heard)) = (place.open(), runtime(), hearing());
    queue.push_all((0..3).map(number)).unwrap();
    let handler = Handler::new_async(|Number(n), attempt: Attempt| async move {
        match n {
            0 => panic!("at once"),
            1 => attempt.context().stopped().await,
            _ => std::future::pending().await,
        }
        Ok(())
    });
    let workers =
        workers(&queue).runtime(runtime.handle().clone()).handler(handler.time_limit(50 * MS).max_attempts(1));
    finish(&workers.on_error(move |failed| tell((failed.failure.class(), failed.fate))).start().unwrap());
    let mut failures: Vec<(&str, Fate)> = heard.so_far();
    failures.sort_by_key(|(class, _)| *class);
    assert_eq!(
        failures,
        ["panic", "tenter_queue::TimeLimit", "tenter_queue::TimeLimit"].map(|class| (class, Fate::Failed))
    );
}

fn a_runtime_that_shuts_down_loses_no_job(place: &Place) {
    let (queue, runtime) = (place.open(), runtime());
    let id = queue.push(&Number(0)).unwrap();
    let builder = workers(&queue).runtime(runtime.handle().clone());
    let workers = builder.handle_async(|Number(_), _| std::future::pending::<()>()).start().unwrap();
    eventually(|| workers.counters()["number"].running == 1);
    drop(runtime);
    workers.shutdown(LIMIT).unwrap();
    let info = queue.job(id).unwrap().unwrap().info;
    assert_eq!((info.state, info.attempts), (State::Ready, 0));
}

fn async_waits_leave_a_runtime_of_one_thread_free_for_the_handlers(place: &Place) {
    Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let queue: Queue = place.open();
        let start = || workers(&queue).handle_async(|Number(_), _| tokio::time::sleep(20 * MS)).start().unwrap();
        let first = start();
        queue.push_all_async((0..3).map(number)).await.unwrap();
        first.wait_until_empty_async(LIMIT).await.unwrap();
        queue.push_all_async([number(3), number(4).delay(60 * LIMIT)]).await.unwrap();
        assert_eq!(first.wait_until_empty_async(MS).await.unwrap_err().kind(), ErrorKind::Timeout);
        first.drain_async(LIMIT).await.unwrap();
        assert_eq!(first.counters()["number"].succeeded, 4);

        let (started, mut running) = tokio::sync::mpsc::unbounded_channel::<()>();
        let slow = move |Number(_), _| {
            started.send(()).unwrap();
            tokio::time::sleep(50 * MS)
        };
        let second = workers(&queue).handle_async(slow).start().unwrap();
        queue.push_async(&Number(5)).await.unwrap();
        running.recv().await.unwrap();
        second.shutdown_async(LIMIT).await.unwrap();
        assert_eq!(second.counters()["number"].succeeded, 1);
        let scheduler = queue.scheduler().schedule(Schedule::every(LIMIT, number(0))).start().unwrap();
        scheduler.shutdown_async(LIMIT).await.unwrap();
    });
}
