//! The heap that a tree holds as children come and go, in bytes. The count is the process's, so there is one test.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use tenter::{Child, NodeState, Strategy, Supervisor, TreeNode};

const LIMIT: Duration = Duration::from_secs(30);
const ROUNDS: usize = 1000;
/// For the first node of a map, which stays once it is made. It is less than any leak in each round would come to.
const SLACK: usize = 7 * ROUNDS;

static LIVE: AtomicUsize = AtomicUsize::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LIVE.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller's own promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        LIVE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's own promise.
        unsafe { System.dealloc(block, layout) }
    }
}

fn idle(name: String) -> Child {
    Child::thread(name, |cx| Ok(_ = cx.sleep(Duration::MAX))).stop_within(LIMIT)
}

#[track_caller]
fn eventually(what: impl Fn() -> String, holds: impl Fn() -> bool) {
    let began: Instant = Instant::now();
    while !holds() {
        assert!(began.elapsed() < LIMIT, "{}", what());
        std::thread::sleep(Duration::from_micros(50));
    }
}

/// Adds these children, waits until `staying` of them are left and running, and removes those.
fn come_and_go(tree: &Supervisor, children: Vec<Child>, staying: usize) {
    children.into_iter().for_each(|child| tree.children().add(child).unwrap());
    let is_settled = |nodes: &[TreeNode]| {
        nodes.len() == staying
            && nodes.iter().all(|node| node.state() == NodeState::Running && !node.name().starts_with("brief"))
    };
    eventually(|| format!("{:?}", tree.snapshot()), || is_settled(tree.snapshot().children()));
    tree.snapshot().children().iter().for_each(|node| tree.children().remove(node.name()).unwrap());
}

/// One child of each kind, each under a name that was never used before.
fn round(tree: &Supervisor, number: usize) {
    let name = |kind: &str| -> String { format!("{kind}.{number}") };
    let children: Vec<Child> = vec![
        idle(name("thread")).progress_every(LIMIT),
        Child::supervisor(Supervisor::builder(name("nested")).max_restarts(1, LIMIT).child(idle(name("inner")))),
        Child::thread(name("brief"), |_| Ok(())),
        #[cfg(feature = "tokio")]
        Child::task(name("task"), |cx| async move { Ok(_ = cx.sleep_async(LIMIT).await) }).stop_within(LIMIT),
    ];
    let staying: usize = children.len() - 1;
    come_and_go(tree, children, staying);
}

/// The last threads free their own memory as they exit, so this waits for the count to fall.
#[track_caller]
fn assert_falls_to(before: usize) {
    let now = || -> usize { LIVE.load(Relaxed) };
    eventually(|| format!("the heap grew from {before} to {} bytes", now()), || now() <= before + SLACK);
    println!("from {before} to {} bytes", now());
}

#[test]
fn children_come_and_go_in_flat_memory() {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_time().build().unwrap();
    let _inside = runtime.enter();
    // The counts keep a line for each of the first 1,000 names.
    for number in 0..=1000 {
        tenter::supervise(format!("name.{number}"), |_| Ok(())).unwrap().join().unwrap();
    }
    for strategy in [Strategy::OneForOne, Strategy::RestForOne] {
        let tree: Supervisor = Supervisor::builder("tree").strategy(strategy).start().unwrap();
        (0..20).for_each(|number| round(&tree, number));
        let before: usize = LIVE.load(Relaxed);
        (20..20 + ROUNDS).for_each(|number| round(&tree, number));
        assert_falls_to(before);
        come_and_go(&tree, (0..1000).map(|number| idle(format!("crowd.{number}"))).collect(), 1000);
        assert_falls_to(before);
        tree.shutdown(LIMIT).unwrap();
    }
}
