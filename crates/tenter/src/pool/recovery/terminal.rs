//! The terminal debugger. Part of it runs in the panic hook, so nothing here may panic or run user code but `ask`.

use std::backtrace::Backtrace;
use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Read, Write};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard};

use super::backtrace::users_frames;
use super::{Site, Stopped};
use crate::failure::{self, Failure, Raised, Recovery};
use crate::pool::sched::current;
use crate::report::{one_line, to_stderr};
use crate::unpoisoned;

/// Stopped jobs take turns.
static TURN: Mutex<()> = Mutex::new(());
/// Set for good when there proves to be nobody to ask.
static GIVEN_UP: AtomicBool = AtomicBool::new(false);

/// An answer is cut to this many bytes.
const LONGEST_ANSWER: u64 = 4096;

pub(super) fn prepare() {
    if is_attended() {
        failure::hold_panics(hold);
    }
}

/// Both streams, because a service that was started from a shell has a terminal that nobody reads.
fn is_attended() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

pub(super) fn is_available() -> bool {
    if !is_attended() {
        give_up("standard input or standard error is not a terminal");
    }
    !GIVEN_UP.load(Relaxed)
}

fn give_up(why: &str) {
    if !GIVEN_UP.swap(true, Relaxed) {
        to_stderr(&format!("debug mode cannot ask what to do, because {why}; failures take their usual route"));
    }
}

/// Asks about a job that has already left its frames.
pub(super) fn ask(stopped: &Stopped<'_>) -> Recovery {
    let (site, failure): (&Site<'_>, &Failure) = (stopped.site, stopped.failure);
    Question {
        site,
        attempt: stopped.attempt,
        can_retry: stopped.can_retry,
        error: &format!("{} ({})", site.owner.message_of(failure), failure.class()),
        location: failure.location(),
        backtrace: failure.backtrace(),
        is_held: false,
    }
    .ask()
}

/// Asks about a panic that has not begun to unwind, if it is in a job of a pool in debug mode.
fn hold(panic: &Raised<'_>) -> Option<Recovery> {
    current::with_job(|job| {
        let (attempt, (site, can_retry)): (u32, (&Site<'_>, bool)) = (job?.attempt, job?.held?);
        let Raised { text, location, backtrace } = *panic;
        let error: &str = &format!("{text} (panic)");
        is_available().then(|| Question { site, attempt, can_retry, error, location, backtrace, is_held: true }.ask())
    })
}

struct Question<'a> {
    site: &'a Site<'a>,
    attempt: u32,
    can_retry: bool,
    error: &'a str,
    location: Option<(&'a str, u32)>,
    backtrace: &'a Backtrace,
    is_held: bool,
}

impl Question<'_> {
    fn ask(&self) -> Recovery {
        let _turn: MutexGuard<'_, ()> = unpoisoned(TURN.lock());
        if GIVEN_UP.load(Relaxed) {
            return Recovery::Fail;
        }
        self.converse().unwrap_or_else(|error| {
            give_up(&error.to_string());
            Recovery::Fail
        })
    }

    fn converse(&self) -> io::Result<Recovery> {
        let (input, mut output): (File, File) = terminal()?;
        self.describe(&mut output)?;
        let choices: &str = if self.can_retry { "[r]etry, [s]kip or [f]ail? " } else { "[s]kip or [f]ail? " };
        // No read-ahead: the next line may be for the next job, or for the program.
        let mut input: BufReader<File> = BufReader::with_capacity(1, input);
        loop {
            output.write_all(choices.as_bytes())?;
            let mut line: Vec<u8> = Vec::new();
            if input.by_ref().take(LONGEST_ANSWER).read_until(b'\n', &mut line)? == 0 {
                writeln!(output)?;
                return Err(io::Error::other("the input has ended"));
            }
            match line.trim_ascii().to_ascii_lowercase().as_slice() {
                b"r" | b"retry" if self.can_retry => return Ok(Recovery::Retry),
                b"r" | b"retry" => writeln!(output, "This job has used up its closure, and cannot run again.")?,
                b"s" | b"skip" => return Ok(Recovery::Skip),
                b"f" | b"fail" => return Ok(Recovery::Fail),
                _ => writeln!(output, "Type one of the words, or its first letter.")?,
            }
        }
    }

    fn describe(&self, output: &mut File) -> io::Result<()> {
        let Site { pool, owner, .. } = *self.site;
        let group: String = if std::ptr::eq(owner, pool) { String::new() } else { format!("{owner} of ") };
        let mut lines: Vec<String> = vec![
            String::new(),
            format!("tenter: a job of {group}{pool} has stopped"),
            format!("  job      {}, attempt {}", self.site, self.attempt),
            format!("  error    {}", self.error),
        ];
        lines.extend(self.location.map(|(file, line)| format!("  at       {file}:{line}")));
        for (number, frame) in users_frames(&self.backtrace.to_string()).iter().enumerate() {
            lines.push(format!("  {:8} {frame}", if number == 0 { "frames" } else { "" }));
        }
        if self.is_held {
            lines.push("The thread is held at the panic. To read its locals, run this in another terminal:".to_owned());
            lines.extend(attach_commands());
        }
        output.write_all(lines.iter().map(|line| one_line(line) + "\n").collect::<String>().as_bytes())
    }
}

/// Linux names a thread to a debugger by its id, which `/proc` gives. Elsewhere the user picks it by name.
fn attach_commands() -> Vec<String> {
    let process: u32 = std::process::id();
    let thread: Option<String> =
        std::fs::read_link("/proc/thread-self").ok().and_then(|path| Some(path.file_name()?.to_str()?.to_owned()));
    match thread {
        Some(thread) => vec![
            format!("  gdb -p {thread} -ex 'bt full'"),
            format!("  lldb -p {process} -o 'thread select --thread_id {thread}' -o bt"),
        ],
        None => vec![
            format!("  lldb -p {process} -o 'thread backtrace all'"),
            format!("and select the thread {:?}.", std::thread::current().name().unwrap_or("with no name")),
        ],
    }
}

/// Handles of our own, because the program may be holding the locks on std's, even on this very thread.
fn terminal() -> io::Result<(File, File)> {
    #[cfg(unix)]
    {
        use std::os::fd::AsFd;
        Ok((io::stdin().as_fd().try_clone_to_owned()?.into(), io::stderr().as_fd().try_clone_to_owned()?.into()))
    }
    #[cfg(windows)]
    {
        use std::os::windows::io::AsHandle;
        Ok((
            io::stdin().as_handle().try_clone_to_owned()?.into(),
            io::stderr().as_handle().try_clone_to_owned()?.into(),
        ))
    }
    #[cfg(not(any(unix, windows)))]
    Err(io::Error::other("this system has no terminal"))
}
