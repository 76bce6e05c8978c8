//! Progress on stderr: one line that changes on a terminal, and a line a second in a pipe.

use std::io::{IsTerminal, Write, stderr};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::output::note;
use crate::result::{Point, Series};
use crate::units::{show_bytes, show_count, show_micros};

/// The results so far. Each sender and reader adds its own once a second.
#[derive(Default)]
pub struct LiveResults(Mutex<Accumulated>);

#[derive(Default)]
struct Accumulated {
    series: Series,
    unshown: Point,
}

impl LiveResults {
    pub fn add(&self, second: u64, point: &Point) {
        let mut results = self.lock();
        results.series.add(second, point);
        results.unshown.merge(point);
    }

    pub fn take_series(&self) -> Series {
        std::mem::take(&mut self.lock().series)
    }

    fn lock(&self) -> MutexGuard<'_, Accumulated> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Progress {
    terminal: bool,
    /// Whether a pipe gets lines too.
    verbose: bool,
    has_readers: bool,
    shown_at: u64,
    failed: u64,
}

impl Progress {
    pub fn new(verbose: bool, has_readers: bool) -> Self {
        Self { terminal: stderr().is_terminal(), verbose, has_readers, shown_at: 0, failed: 0 }
    }

    /// Shows what has happened up to this second, unless it is shown already.
    pub fn show(&mut self, second: u64, live: &LiveResults, label: &str) {
        if second <= self.shown_at {
            return;
        }
        let seconds = second - std::mem::replace(&mut self.shown_at, second);
        let point = std::mem::take(&mut live.lock().unshown);
        self.failed += point.failed;
        let reads = match self.has_readers {
            false => String::new(),
            true => format!(
                "  {} read/s, p99 {}",
                show_count(point.end_to_end_latency_us.count() / seconds),
                show_micros(point.end_to_end_latency_us.quantile(0.99) as f64),
            ),
        };
        let line = format!(
            "{second:>4}s {:>10} records/s {:>9}/s  p99 {:>7}  {} failed{reads}{label}",
            show_count(point.acked / seconds),
            show_bytes((point.payload_bytes / seconds) as f64),
            show_micros(point.latency_us.quantile(0.99) as f64),
            show_count(self.failed),
        );
        if self.terminal {
            replace_line(&line);
        } else if self.verbose {
            note(line);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.terminal {
            replace_line("");
        }
    }
}

fn replace_line(line: &str) {
    let _ = write!(stderr(), "\r\x1b[K{line}");
}
