//! The pools' load, and metrics.

use tenter::{Pool, PoolLoad};

use super::*;
use crate::support::{case, occupy_a_seat};

#[test]
fn a_pool_shows_its_busy_seats_and_depth_until_it_is_destroyed() {
    case(|case| {
        let listed = || -> Option<(usize, usize, usize)> {
            let load: PoolLoad = tenter::pools().into_iter().find(|load| load.name() == case.name())?;
            Some((load.seats(), load.busy_seats(), load.depth()))
        };
        let pool: Pool = case.pool(2);
        let (gates, group) = ([occupy_a_seat(&pool), occupy_a_seat(&pool)], pool.group());
        (0..1000).for_each(|_| group.submit(|| ()).unwrap());
        pool.submit(|| ()).unwrap();
        assert_eq!(listed(), Some((2, 2, 1001)));
        gates.into_iter().for_each(Gate::open);
        eventually("it is idle", || listed() == Some((2, 0, 0)));
        pool.destroy().unwrap();
        assert_eq!(listed(), None);
    });
}

#[cfg(feature = "metrics")]
#[test]
fn metrics_carry_the_counts_and_the_load() {
    case(|case| {
        let recorder = metrics_exporter_prometheus::PrometheusBuilder::new().build_recorder();
        let scrape = |metric: &str| -> String {
            metrics::with_local_recorder(&recorder, tenter::publish_metrics);
            let key: String = format!("tenter_{metric}{{name={:?}}} ", case.name());
            recorder.handle().render().lines().find_map(|line| line.strip_prefix(&key)).expect(metric).to_owned()
        };
        let pool: Pool = case.pool_without_guests(1);
        assert!(pool.scope(|scope| scope.submit(errs)).is_err());
        let gate: Gate = occupy_a_seat(&pool);
        (0..3).for_each(|_| pool.submit(|| ()).unwrap());
        let metrics = ["job_failures_total", "crashes_total", "running", "pool_seats", "pool_busy_seats", "pool_depth"];
        assert_eq!(metrics.map(scrape), ["1", "0", "1", "1", "1", "3"]);
        gate.open();
        pool.destroy().unwrap();
        assert_eq!(metrics.map(scrape), ["1", "0", "0", "0", "0", "0"]);
    });
}
