//! The system calls of the whole process in a window, from the kernel's tracepoints.

use harness::{Result, Tally};
use kring::Stats;
use perf_event::events::Tracepoint;
use perf_event::{Builder, Counter};

const EVENTS: &str = "/sys/kernel/tracing/events";
/// By JSON field. kring writes to a socket with `sendmsg`, and `write` wakes a thread.
const TRACEPOINTS: [(&str, &str); 4] = [
    ("syscalls", "raw_syscalls/sys_enter"),
    ("sendmsg_calls", "syscalls/sys_enter_sendmsg"),
    ("write_calls", "syscalls/sys_enter_write"),
    ("ring_calls", "syscalls/sys_enter_io_uring_enter"),
];

/// The default counts nothing.
#[derive(Default)]
pub struct Syscalls {
    counters: Vec<(&'static str, Counter)>,
    requests_before: u64,
}

impl Syscalls {
    /// It covers this thread, and the threads that start later.
    pub fn open() -> Result<Self> {
        let mut counters = Vec::new();
        for (field, tracepoint) in TRACEPOINTS {
            let counter = counter(tracepoint).map_err(|error| {
                format!(
                    "--count-syscalls needs {EVENTS} and perf_event_open, which usually take \
                     root: {tracepoint}: {error}"
                )
            })?;
            counters.push((field, counter));
        }
        Ok(Self { counters, requests_before: 0 })
    }

    pub fn start(&mut self, stats: impl FnOnce() -> Stats) -> Result<()> {
        if !self.counters.is_empty() {
            self.requests_before = requests(&stats());
        }
        // The count of all calls starts last and is read first, to leave out the others' upkeep.
        for (_, counter) in self.counters.iter_mut().rev() {
            counter.reset()?;
        }
        Ok(())
    }

    pub fn report(&mut self, stats: impl FnOnce() -> Stats, tally: &mut Tally) -> Result<()> {
        for (field, counter) in &mut self.counters {
            tally.extras.push((field, counter.read()? as f64));
        }
        if !self.counters.is_empty() {
            tally.extras.push(("requests", (requests(&stats()) - self.requests_before) as f64));
        }
        Ok(())
    }
}

fn counter(tracepoint: &str) -> Result<Counter> {
    let id = std::fs::read_to_string(format!("{EVENTS}/{tracepoint}/id"))?.trim().parse()?;
    Ok(Builder::new(Tracepoint::with_id(id))
        .include_kernel()
        .inherit(true)
        .enabled(true)
        .build()?)
}

/// The Produce requests that have been sent.
fn requests(stats: &Stats) -> u64 {
    stats.total().requests
}
