//! A daemon of threads and tokio tasks in one tree. It runs until SIGINT or SIGTERM.
//!
//! ```sh
//! cargo run --example daemon --features tokio             # stalls once, recovers, and exits 0 on Ctrl-C
//! cargo run --example daemon --features tokio -- --broken # the mailer keeps crashing: gives up, and exits 1
//! ```

use std::time::Duration;

use tenter::{Backoff, Child, Context, Failure, Strategy, Supervisor, SupervisorBuilder};

const TICK: Duration = Duration::from_millis(100);

fn store(cx: &Context) -> Result<(), Failure> {
    cx.sleep(TICK); // Opening it takes a while.
    println!("store: open");
    cx.ready();
    cx.sleep(Duration::MAX);
    println!("store: closed");
    Ok(())
}

fn indexer(cx: &Context) -> Result<(), Failure> {
    cx.sleep(10 * TICK); // A slow first scan, which breaks the promise of progress.
    while cx.sleep(TICK) {
        cx.progress();
    }
    println!("indexer: stopped");
    Ok(())
}

async fn mailer(cx: Context, broken: bool) -> Result<(), Failure> {
    while cx.sleep_async(TICK).await {
        if broken {
            tenter::bail!("no route to the mail server");
        }
    }
    println!("mailer: stopped");
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), tenter::Error> {
    let broken: bool = std::env::args().any(|argument| argument == "--broken");
    let app: SupervisorBuilder = Supervisor::builder("app")
        .strategy(Strategy::RestForOne)
        .max_restarts(2, Duration::from_secs(60))
        .child(Child::thread("app.store", store).ready_within(Duration::from_secs(10)))
        .child(Child::thread("app.indexer", indexer).progress_every(5 * TICK))
        .child(Child::task("app.mailer", move |cx| mailer(cx, broken)).backoff(Backoff::default().jitter()));
    app.run_until_signal_async(Duration::from_secs(10)).await
}
