//! Broadcasts to 5,000 streams or sockets, from a hub and from bare axum.
//!
//! The sample's process is the server, and the [`clients`] have another, so the memory and CPU time are the server's.

pub mod clients;
mod servers;

use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use axum::serve::ListenerExt;
use cpu_time::ProcessTime;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};

use crate::row::{Row, Summary, TENTER};
use servers::Server;

const CONNECTIONS: usize = 5_000;
const WARM_UP: usize = 2;
const BROADCASTS: usize = WARM_UP + 9;
const AXUM: &str = "axum";

type Pick = fn(Costs) -> f64;

pub fn rows() -> Vec<Row> {
    let figures: [(&str, &str, &str, Pick); 3] = [
        ("time", "A broadcast, until the last has read it", "ms", |costs| costs.millis),
        ("cpu", "The server's CPU time for a broadcast", "ms", |costs| costs.cpu_millis),
        ("memory", "The server's resident memory for each", "bytes", |costs| costs.bytes),
    ];
    let mut rows: Vec<Row> = Vec::new();
    for (kind, scheme) in [("stream", "http"), ("socket", "ws")] {
        for (name, title, unit, pick) in figures {
            let mut row: Row = Row::new(format!("web/{kind}-{name}"), format!("5,000 {kind}s. {title}"), unit)
                .contender(TENTER, move || sample(scheme, servers::hub()).map(pick))
                .contender(AXUM, move || sample(scheme, servers::bare(true)).map(pick))
                .versus(AXUM, 1.0 / 1.25);
            if (kind, name) == ("socket", "memory") {
                row =
                    row.contender("axum with default buffers", move || sample(scheme, servers::bare(false)).map(pick));
            }
            rows.push(row);
        }
    }
    rows
}

struct Costs {
    millis: f64,
    cpu_millis: f64,
    bytes: f64,
}

/// 100 bytes that no other broadcast has.
fn text(number: usize) -> String {
    format!("{number:0100}")
}

fn allow_files() -> Result<()> {
    let wanted: u64 = CONNECTIONS as u64 + 100;
    ensure!(rlimit::increase_nofile_limit(wanted)? >= wanted, "these rows need {wanted} open files; see `ulimit -Hn`");
    Ok(())
}

fn resident() -> Result<f64> {
    Ok(memory_stats::memory_stats().context("this system does not tell resident memory")?.physical_mem as f64)
}

fn sample(scheme: &str, Server { app, broadcast }: Server) -> Result<Costs> {
    allow_files()?;
    let runtime: Runtime = Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let listener: TcpListener = runtime.block_on(TcpListener::bind("127.0.0.1:0"))?;
    let url: String = format!("{scheme}://{}/{scheme}", listener.local_addr()?);
    let listener = listener.tap_io(|stream| stream.set_nodelay(true).expect("a TCP socket takes this option"));
    runtime.spawn(axum::serve(listener, app.into_make_service()).into_future());

    let before: f64 = resident()?;
    let mut clients: Child =
        Command::new(std::env::current_exe()?).args(["--clients", &url]).stdout(Stdio::piped()).spawn()?;
    let mut steps: Lines<BufReader<ChildStdout>> = BufReader::new(clients.stdout.take().context("no pipe")?).lines();
    let mut step = || -> Result<String> { Ok(steps.next().context("the clients have failed")??) };
    step()?;

    let (mut millis, mut cpu_millis): (Vec<f64>, Vec<f64>) = (Vec::new(), Vec::new());
    for number in 0..BROADCASTS {
        let (start, cpu): (Instant, ProcessTime) = (Instant::now(), ProcessTime::try_now()?);
        let listeners: usize = broadcast(&text(number))?;
        ensure!(listeners == CONNECTIONS, "only {listeners} connections are listening");
        step()?;
        millis.push(start.elapsed().as_secs_f64() * 1e3);
        cpu_millis.push(cpu.try_elapsed()?.as_secs_f64() * 1e3);
    }
    let bytes: f64 = (resident()? - before) / CONNECTIONS as f64;

    drop(runtime);
    ensure!(clients.wait()?.success(), "the clients have failed");
    let median = |mut all: Vec<f64>| -> f64 { Summary::of(all.split_off(WARM_UP)).median };
    Ok(Costs { millis: median(millis), cpu_millis: median(cpu_millis), bytes })
}
