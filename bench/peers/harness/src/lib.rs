//! What the Rust drivers share: the command line, the records, the schedule and the JSON report.
//! `../README.md` describes the contract, which the Java and Go drivers keep too.

mod error;
mod load;
mod window;

use std::thread;
use std::time::{Duration, Instant};

pub use error::Result;
pub use load::{Load, Mode, TXN_PARTITIONS, TXN_RECORDS};
pub use pico_args::Arguments;
pub use window::{Latencies, Window, sleep_until};

/// What one window achieved. Every record counted here was acknowledged.
#[derive(Default)]
pub struct Tally {
    pub records: usize,
    pub latencies: Latencies,
    /// Figures that only some drivers have, by JSON field.
    pub extras: Vec<(&'static str, f64)>,
}

impl Tally {
    pub fn counted(records: usize) -> Self {
        Self { records, ..Self::default() }
    }

    /// For operations that were each timed, and each held `records` records.
    pub fn timed(latencies: Latencies, records: usize) -> Self {
        Self { records: latencies.count() * records, latencies, extras: Vec::new() }
    }
}

/// Runs a warm-up window and a measured one, and prints the report.
/// `drive` must not return before it has checked the result of every record that it sent.
pub fn measure(
    load: &Load,
    settings: &str,
    mut drive: impl FnMut(Window) -> Result<Tally>,
) -> Result<()> {
    let warmup_records = drive(Window::open(load.warmup, load.rate))?.records;

    let (cpu_before, start) = (process_cpu(), Instant::now());
    let Tally { records, latencies, extras } = drive(Window::open(load.seconds, load.rate))?;
    let (cpu, elapsed) = (process_cpu() - cpu_before, start.elapsed());

    let totals = [
        ("records", records as f64),
        ("warmup_records", warmup_records as f64),
        ("seconds", elapsed.as_secs_f64()),
        ("cpu_seconds", cpu.as_secs_f64()),
        ("peak_rss_bytes", (status_field("/proc/self/status", "VmHWM:")? << 10) as f64),
    ];
    print!("{{");
    for (name, value) in totals.into_iter().chain(latencies.percentiles()).chain(extras) {
        print!("{name:?}: {value}, ");
    }
    println!("\"settings\": {settings:?}}}");
    Ok(())
}

/// Runs each sender on a thread of its own, and adds up their records and latencies.
pub fn together<S: Send>(
    senders: impl IntoIterator<Item = S>,
    fill: impl Fn(S) -> Result<Tally> + Sync,
) -> Result<Tally> {
    thread::scope(|scope| {
        let threads: Vec<_> =
            senders.into_iter().map(|sender| scope.spawn(|| fill(sender))).collect();
        let mut total = Tally::default();
        for thread in threads {
            let tally = thread.join().map_err(|_| "a sender panicked")??;
            total.records += tally.records;
            total.latencies.merge(tally.latencies);
        }
        Ok(total)
    })
}

/// A number from a `status` file of /proc.
pub fn status_field(path: impl AsRef<std::path::Path>, name: &str) -> Result<u64> {
    let status = std::fs::read_to_string(path)?;
    let number = status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
    Ok(number.ok_or_else(|| format!("/proc has no {name}"))?.parse()?)
}

fn process_cpu() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call writes one timespec, and `time` is one.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
