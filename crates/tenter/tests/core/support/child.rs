//! Runs a test in a process of its own, for what is process-wide. Nothing is recorded there unless the test asks.

use std::env;
use std::process::{self, Command, Output};

use super::{LIMIT, test_name, watchdog};

const IS_CHILD: &str = "TENTER_TEST_CHILD";
const PASSED: &str = "the child's test passed";

/// Runs `body` in a child process, and gives its standard error. Call it once, first thing in a test.
pub(crate) fn in_child(body: impl FnOnce() + Send + 'static) -> String {
    in_child_under(&[], body)
}

/// The same, with the child started through `wrapper`, such as `["env", "KEY=value"]`.
pub(crate) fn in_child_under(wrapper: &[&str], body: impl FnOnce() + Send + 'static) -> String {
    if env::var_os(IS_CHILD).is_some() {
        watchdog(2 * LIMIT, body);
        println!("{PASSED}");
        process::exit(0);
    }
    let mut words = wrapper.iter().map(Into::into).chain([env::current_exe().unwrap()]);
    let output: Output = Command::new(words.next().unwrap())
        .args(words)
        .args([&test_name(), "--exact", "--nocapture"])
        .env(IS_CHILD, "1")
        .env_remove("RUST_BACKTRACE")
        .env_remove("RUST_LIB_BACKTRACE")
        .output()
        .unwrap();
    let stderr: String = String::from_utf8_lossy(&output.stderr).into_owned();
    let passed: bool = output.status.success() && String::from_utf8_lossy(&output.stdout).contains(PASSED);
    assert!(passed, "the child ended with {}:\n{stderr}", output.status);
    stderr
}
