//! Supervised tasks beside a bare `tokio::spawn`, and large trees beside small ones.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Result, ensure};
use tenter::{AsyncTask, Child, Supervisor, SupervisorBuilder};
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinHandle;

use crate::row::{Row, TENTER};
use crate::timing::nanos;

const TASKS: usize = 10_000;
const BARE: &str = "tokio::spawn";
const SMALL: &str = "1,000 children";

/// How many tasks or children have done their work, which is only to add to this.
static DONE: AtomicUsize = AtomicUsize::new(0);

pub fn rows() -> Vec<Row> {
    let mut rows: Vec<Row> = Vec::new();
    for threads in [1, 2] {
        let title = |what: &str| -> String { format!("An empty task {what}, {threads}-thread runtime") };
        rows.push(
            Row::new(format!("tree/one-shot-{threads}"), title("that nobody joins"), "ns a task")
                .contender(TENTER, move || per_task(threads, one_shot))
                .contender(BARE, move || per_task(threads, detached))
                .versus(BARE, 1.0 / 1.3),
        );
        rows.push(
            Row::new(format!("tree/supervised-{threads}"), title("that is supervised and joined"), "ns a task")
                .contender(TENTER, move || per_task(threads, supervised))
                .contender(BARE, move || per_task(threads, joined))
                .versus(BARE, 1.0 / 1.3),
        );
    }
    for (kind, child) in [("tasks", task as fn(String) -> Child), ("threads", thread)] {
        // In quadratic time, ten times the children would cost ten times as much each.
        rows.push(
            Row::new(format!("tree/children-{kind}"), format!("Start and stop 10,000 {kind} in order"), "µs a child")
                .contender(TENTER, move || per_child(10_000, child))
                .contender(SMALL, move || per_child(1_000, child))
                .versus(SMALL, 1.0 / 1.5),
        );
    }
    let of_threads: Row = rows.pop().expect("the threads' row is the last");
    rows.push(
        of_threads
            .contender("10,000 bare threads", || per_bare_thread(10_000))
            .contender("1,000 bare threads", || per_bare_thread(1_000)),
    );
    rows
}

fn runtime(threads: usize) -> Result<Runtime> {
    let mut builder: Builder = if threads == 1 { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    Ok(builder.worker_threads(threads).enable_time().build()?)
}

fn all_done(expected: usize) -> Result<()> {
    let done: usize = DONE.swap(0, Relaxed);
    ensure!(done == expected, "{done} did their work, not {expected}");
    Ok(())
}

/// The spawner is itself a task, as it is in a server.
fn per_task<F>(threads: usize, batch: fn() -> F) -> Result<f64>
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let runtime: Runtime = runtime(threads)?;
    Ok(nanos(&mut (), |()| runtime.block_on(runtime.spawn(batch()))?, |(), ()| all_done(TASKS))? / TASKS as f64)
}

async fn work() -> Result<(), tenter::Failure> {
    DONE.fetch_add(1, Relaxed);
    Ok(())
}

async fn until_done() -> Result<()> {
    while DONE.load(Relaxed) < TASKS {
        tokio::task::yield_now().await;
    }
    Ok(())
}

async fn one_shot() -> Result<()> {
    (0..TASKS).try_for_each(|_| tenter::spawn_async("bench", work()))?;
    until_done().await
}

async fn detached() -> Result<()> {
    (0..TASKS).for_each(|_| drop(tokio::spawn(work())));
    until_done().await
}

async fn supervised() -> Result<()> {
    let mut tasks: Vec<AsyncTask> = Vec::with_capacity(TASKS);
    for _ in 0..TASKS {
        tasks.push(tenter::supervise_async("bench", |_| work())?);
    }
    for task in tasks {
        task.join_async().await?;
    }
    Ok(())
}

async fn joined() -> Result<()> {
    let tasks: Vec<JoinHandle<Result<(), tenter::Failure>>> = (0..TASKS).map(|_| tokio::spawn(work())).collect();
    for task in tasks {
        task.await?.map_err(tenter::Failure::into_error)?;
    }
    Ok(())
}

fn task(name: String) -> Child {
    Child::task(name, |cx| async move {
        cx.ready();
        cx.stopped().await;
        work().await
    })
}

fn thread(name: String) -> Child {
    let child: Child = Child::thread(name, |cx| {
        cx.ready();
        cx.sleep(Duration::MAX);
        DONE.fetch_add(1, Relaxed);
        Ok(())
    });
    child.stack_size(64 * 1024)
}

fn per_child(children: usize, child: fn(String) -> Child) -> Result<f64> {
    let runtime: Runtime = runtime(2)?;
    let _entered = runtime.enter();
    let start_and_stop = |(): &mut ()| -> Result<()> {
        let all = (0..children).map(|index| child(format!("child.{index}")).ready_within(Duration::MAX));
        Ok(all.fold(Supervisor::builder("bench"), SupervisorBuilder::child).start()?.shutdown(Duration::MAX)?)
    };
    Ok(nanos(&mut (), start_and_stop, |(), ()| all_done(children))? / children as f64 / 1e3)
}

/// The same starts and stops with no supervisor, to show the system's share.
fn per_bare_thread(threads: usize) -> Result<f64> {
    let start_and_stop = |(): &mut ()| -> Result<()> {
        let (ready, is_ready) = mpsc::channel::<()>();
        let mut running: Vec<(mpsc::Sender<()>, std::thread::JoinHandle<bool>)> = Vec::new();
        for _ in 0..threads {
            let ((stop, stopped), ready) = (mpsc::channel::<()>(), ready.clone());
            let body = move || -> bool { ready.send(()).is_ok() && stopped.recv().is_ok() };
            running.push((stop, std::thread::Builder::new().stack_size(64 * 1024).spawn(body)?));
            is_ready.recv()?;
        }
        for (stop, thread) in running.into_iter().rev() {
            stop.send(())?;
            DONE.fetch_add(usize::from(matches!(thread.join(), Ok(true))), Relaxed);
        }
        Ok(())
    };
    Ok(nanos(&mut (), start_and_stop, |(), ()| all_done(threads))? / threads as f64 / 1e3)
}
