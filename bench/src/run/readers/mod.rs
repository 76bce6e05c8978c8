//! Readers: consumers that share partitions among themselves, with no group, and time each record.

mod fetcher;
mod leaders;
mod reader;
mod shared;
mod stats;
mod thread;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Sender};
use std::thread::{Builder, Scope, ScopedJoinHandle, available_parallelism, sleep};
use std::time::{Duration, Instant};

use kring_engine::Settings;

use super::context::RunContext;
use crate::admin::{Admin, ClusterMetadata, LogEnd};
use crate::exit::Failure;
use crate::load::{Load, LoadLength, Reading};
use leaders::Leaders;
use reader::Reader;
use shared::SharedReading;
pub use stats::ReaderStats;
use thread::ReaderThread;

/// A thread visits all its connections at every turn.
const CONNECTIONS_PER_THREAD: usize = 64;
/// A worker cannot know how much the others wrote, so its readers stop after this long with no news.
const QUIET: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(2);
/// A backlog that has not shrunk in this time, or in `--duration` if that is longer, never will.
const LEAST_PATIENCE: Duration = Duration::from_secs(10);

/// Dropping it ends the threads.
pub struct Readers<'scope, 'env> {
    shared: Arc<SharedReading<'env>>,
    threads: Vec<ScopedJoinHandle<'scope, Option<ReaderStats<'env>>>>,
    starts: Vec<Sender<Arc<RunContext<'env>>>>,
    /// When the lag of a backlog was last looked at, and what it was.
    last_lag: (u64, i64),
}

impl<'scope, 'env> Readers<'scope, 'env> {
    /// Connects them. They will read from where the partitions end now.
    pub fn connect(
        scope: &'scope Scope<'scope, 'env>,
        (load, reading): (&Load, &'env Reading),
        (admin, settings): (&mut Admin, &'env Settings),
        metadata: &'env ClusterMetadata,
    ) -> Result<Self, Failure> {
        let no_thread = |error| Failure::usage(format!("cannot start a thread: {error}"));
        let offsets = admin.offsets(metadata, LogEnd::HighWatermark)?;
        let partitions: Arc<[_]> = metadata.partitions().zip(offsets).collect();
        let assignments = reading.assignments(partitions.len(), load.worker);
        let shared = Arc::new(SharedReading {
            reading,
            metadata,
            topics: metadata.topics.iter().map(|topic| topic.name.as_str()).zip(0..).collect(),
            leaders: Leaders::start(settings, metadata).map_err(no_thread)?,
            fetched: 0.into(),
            lag: 0.into(),
            undrained: assignments.iter().map(Range::len).sum::<usize>().into(),
            is_stopped: false.into(),
        });
        let connections: usize =
            assignments.iter().map(|it| it.len().min(metadata.brokers.len())).sum();
        let cores = available_parallelism().map_or(1, usize::from);
        let count = cores.max(connections.div_ceil(CONNECTIONS_PER_THREAD)).min(assignments.len());

        let mut readers =
            Self { shared, threads: Vec::new(), starts: Vec::new(), last_lag: (0, i64::MAX) };
        for index in 0..count {
            let own = Vec::from_iter(assignments.iter().skip(index).step_by(count).cloned());
            let (shared, partitions) = (readers.shared.clone(), partitions.clone());
            let ((report, connected), (start, started)) = (mpsc::channel(), mpsc::channel());
            let body = move || {
                let own = own.into_iter().map(|range| Reader::new(&shared, &partitions[range]));
                let thread = ReaderThread::connect(settings, &shared, own.collect());
                let thread = thread.map_err(|error| report.send(Err(error))).ok()?;
                report.send(Ok(())).ok()?;
                Some(thread.run(started.recv().ok()?))
            };
            let thread = Builder::new().name(format!("reader-{index}")).spawn_scoped(scope, body);
            readers.threads.push(thread.map_err(no_thread)?);
            readers.starts.push(start);
            // One thread after another, since a broker's queue of new connections is short.
            connected.recv().expect("a reader failed")?;
        }
        Ok(readers)
    }

    pub fn start(&self, context: &Arc<RunContext<'env>>) {
        self.starts.iter().for_each(|start| start.send(context.clone()).expect("a reader failed"));
    }

    /// Ends a load whose backlog does not drain.
    pub fn watch_drain(&mut self, context: &RunContext<'_>) {
        let (Some(pause), LoadLength::Time(duration)) = (&context.pause, context.load.length)
        else {
            return;
        };
        let (now, patience) = (context.now(), duration.max(LEAST_PATIENCE).as_nanos() as u64);
        if context.drained_at().is_none() && now >= self.last_lag.0.max(pause.end) + patience {
            let lag = self.shared.lag.load(Relaxed);
            if lag >= self.last_lag.1 {
                context.end_at(now);
            }
            self.last_lag = (now, lag);
        }
    }

    /// Lets them read the last of the records that this worker had `acked`, and stops them. Also
    /// gives the offsets that they had left.
    pub fn finish(mut self, context: &RunContext<'_>, acked: u64) -> (Vec<ReaderStats<'env>>, u64) {
        let shared = self.shared.clone();
        let lag = || shared.lag.load(Relaxed).max(0) as u64;
        let (workers, wait) = (context.load.worker.of, shared.reading.fetch_wait());
        // The quiet time is counted in sleeps, so that a stall of this host does not pass for it.
        let (mut began, mut last_fetched, mut quiet) = (Instant::now(), 0, Duration::ZERO);
        while began.elapsed() < shared.reading.grace + wait {
            let fetched = shared.fetched.load(Relaxed);
            quiet = if fetched == last_fetched { quiet + POLL } else { Duration::ZERO };
            last_fetched = fetched;
            let has_caught_up = match workers {
                1 => fetched >= acked * u64::from(shared.reading.subscriptions),
                _ => lag() == 0 && quiet >= QUIET + wait,
            };
            if has_caught_up {
                break;
            }
            // Other workers may write for longer, so only the time spent behind them is limited.
            if workers > 1 && lag() == 0 && !context.is_stopped() {
                began = Instant::now();
            }
            sleep(POLL);
        }
        shared.is_stopped.store(true, Relaxed);
        let join = |thread: ScopedJoinHandle<'_, _>| {
            thread.join().ok().flatten().expect("a reader failed")
        };
        (self.threads.drain(..).map(join).collect(), lag())
    }
}

impl Drop for Readers<'_, '_> {
    fn drop(&mut self) {
        self.shared.is_stopped.store(true, Relaxed);
    }
}
