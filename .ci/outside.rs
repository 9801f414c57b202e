//! A user's first program, which `.ci/packages` builds outside the checkout.

use std::time::Duration;

use tenter::{Failure, Pool};
use tenter_queue::{Job, Queue, Workers, give_up};
use tenter_web::{Access, Dashboard};

#[derive(serde::Serialize, serde::Deserialize)]
struct Halve(u32);

impl Job for Halve {
    const NAME: &'static str = "halve";
}

fn main() -> Result<(), Failure> {
    let queue: Queue = Queue::open("sqlite:jobs.db")?;
    for n in Pool::new(2)?.map(&["4", "7"], |text| Ok(text.parse::<u32>()?))? {
        queue.push(&Halve(n))?;
    }
    let halve = |Halve(n), _: &_| if n % 2 == 0 { Ok(()) } else { Err(give_up(format!("cannot halve {n}"))) };
    let workers: Workers = queue.workers().handle(halve).start()?;
    workers.wait_until_empty(Duration::from_secs(60))?;
    workers.shutdown(Duration::from_secs(60))?;
    assert_eq!(tenter::stats_of("halve").map(|stats| stats.job_failures()), Some(1));

    let app: axum::Router = Dashboard::new().queue(&queue).guard_local(Access::View).at("/tenter");
    assert!(app.has_routes());
    Ok(())
}
