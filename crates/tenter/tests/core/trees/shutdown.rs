//! The end of a process, with a tree and without.

use tenter::{ErrorKind, Executor, Pool};

use super::*;
use crate::support::{error_of, in_child, occupy_a_seat};

#[cfg(unix)]
mod signals {
    use std::os::unix::process::ExitStatusExt;
    use std::process::{Command, Output};

    use rustix::process::{Signal, getpid, kill_process};

    use super::*;

    fn raising(signal: Signal) -> Child {
        Child::thread("raiser", move |_| Ok(kill_process(getpid(), signal)?))
    }

    #[test]
    fn sigint_and_sigterm_stop_the_tree_in_order() {
        in_child(|| {
            for signal in [Signal::INT, Signal::TERM] {
                let diary: Diary = Diary::new();
                let tree = Supervisor::builder("t").child(diary.child("a")).child(diary.child("b"));
                tree.child(raising(signal)).run_until_signal(LIMIT).unwrap();
                assert_eq!(diary.0.get().join(" "), "+a +b -b -a");
            }
        });
    }

    #[cfg(feature = "tokio")]
    #[test]
    fn a_signal_stops_the_tasks_of_the_runtime_that_waits_for_it() {
        in_child(|| {
            super::super::asynchronous::runtime().block_on(async {
                let task: Child = Child::task("task", |cx| async move {
                    cx.stopped().await;
                    Ok(())
                });
                let tree = Supervisor::builder("t").child(task).child(raising(Signal::TERM));
                tree.run_until_signal_async(LIMIT).await.unwrap();
            });
        });
    }

    #[test]
    fn a_second_signal_ends_the_process() {
        const IS_CHILD: &str = "TENTER_TEST_SECOND_SIGNAL";
        if std::env::var_os(IS_CHILD).is_some() {
            let impatient: Child = Child::thread("impatient", |cx| {
                kill_process(getpid(), Signal::INT)?;
                cx.sleep(Duration::MAX);
                kill_process(getpid(), Signal::TERM)?;
                std::thread::sleep(LIMIT);
                Ok(())
            });
            return Supervisor::builder("t").child(impatient).run_until_signal(LIMIT).unwrap();
        }
        let mut child: Command = Command::new(std::env::current_exe().unwrap());
        child.args([std::thread::current().name().unwrap(), "--exact"]).env(IS_CHILD, "1");
        let output: Output = child.output().unwrap();
        assert_eq!(output.status.signal(), Some(Signal::TERM.as_raw()), "{output:?}");
    }
}

#[test]
fn a_tree_that_gives_up_ends_the_run_with_an_error_and_no_signal() {
    let stderr: String = in_child(|| {
        let tree = Supervisor::builder("t").max_restarts(0, LIMIT).child(Child::thread("a", |_| errs()));
        error_of(tree.run_until_signal(LIMIT), ErrorKind::GaveUp);
    });
    assert!(stderr.contains(r#"supervisor "t" gave up on thread "a""#), "{stderr}");
}

#[test]
fn a_shutdown_waits_for_work_that_goes_back_and_forth() {
    fn bounce(hops: Count) -> Result<(), Error> {
        Pool::global().submit(move || {
            std::thread::sleep(MOMENT);
            Executor::current()
                .spawn_after(MOMENT, move |_| if hops.next() < 3 { Ok(bounce(hops)?) } else { Ok(()) })?;
            Ok(())
        })
    }
    let stderr: String = in_child(|| {
        let hops: Count = Count::new();
        let _ticker = Executor::on(Pool::global()).every(Duration::from_millis(1)).spawn(|_| ()).unwrap();
        bounce(hops).unwrap();
        tenter::shutdown(Duration::MAX).unwrap();
        assert_eq!(hops.get(), 3);
    });
    assert_eq!(stderr, "");
}

#[test]
fn a_shutdown_reports_the_timers_that_will_never_fire_without_waiting_for_them() {
    let stderr: String = in_child(|| {
        for executor in [Executor::current(), Executor::on(Pool::global())] {
            executor.spawn_after(Duration::from_secs(7200), |_| Ok(())).unwrap();
        }
        assert_eq!(error_of(tenter::shutdown(Duration::from_secs(3600)), ErrorKind::Cancelled).cancelled_count(), 2);
    });
    assert!(stderr.contains("0 running and 2 never started"), "{stderr}");
}

#[test]
fn a_shutdown_reports_the_jobs_that_its_deadline_leaves_behind() {
    let stderr: String = in_child(|| {
        let pool: &Pool = Pool::global();
        (0..pool.workers()).for_each(|_| _ = occupy_a_seat(pool));
        (0..3).for_each(|_| pool.submit(|| ()).unwrap());
        assert_eq!(error_of(tenter::shutdown(MOMENT), ErrorKind::Timeout).cancelled_count(), 3);
    });
    assert!(stderr.contains(r#"pool "tenter.global""#) && stderr.contains("3 never started"), "{stderr}");
}

#[test]
fn a_job_cannot_wait_for_the_shutdown_that_waits_for_it() {
    in_child(|| {
        error_of(Pool::global().install(|| tenter::shutdown(LIMIT)).unwrap(), ErrorKind::SelfJoin);
        let task = Executor::current().spawn(|_| Ok(tenter::shutdown(LIMIT))).unwrap();
        error_of(task.wait().unwrap(), ErrorKind::SelfJoin);
    });
}
