//! A thread that times each record's result, and prints the lines.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, TryRecvError, sync_channel};
use std::task::{Wake, Waker};
use std::thread::{self, JoinHandle, Thread};
use std::time::Instant;

use kring::{Delivery, DeliveryError, Receipt};

use super::PerfTestArgs;
use super::printout::AckStats;
use crate::exit::Failure;
use crate::output::print;
use crate::run::pending_receipts::{PendingReceipts, PendingRecord, QueueKey, RecordInfo};

/// The most records that are queued for the thread.
const MAX_QUEUED: usize = 4096;

type QueuedRecord = (QueueKey, PendingRecord<Receipt>);

pub struct ReceiptCollector {
    pub start: Instant,
    records: SyncSender<QueuedRecord>,
    thread: JoinHandle<Result<(), Failure>>,
}

impl ReceiptCollector {
    pub fn start(args: &PerfTestArgs) -> Self {
        let (start, (records, inbox)) = (Instant::now(), sync_channel(MAX_QUEUED));
        let reporter = Reporter {
            warmup: args.warmup_records,
            interval: u64::from(args.reporting_interval) * 1_000_000,
            whole: AckStats::new(0),
            window: AckStats::new(0),
            steady: None,
            failed: None,
            unprinted: String::new(),
        };
        Self { start, records, thread: thread::spawn(move || collect(&inbox, reporter, start)) }
    }

    pub fn watch(&self, queue_key: QueueKey, record: PendingRecord<Receipt>) {
        // If the thread has ended, `finish` tells why.
        let _ = self.records.send((queue_key, record));
        self.thread.thread().unpark();
    }

    /// Waits for every result and the final lines. It fails if any record has.
    pub fn finish(self) -> Result<(), Failure> {
        drop(self.records);
        self.thread.thread().unpark();
        self.thread.join().expect("the collector does not panic")
    }
}

fn collect(
    inbox: &Receiver<QueuedRecord>,
    mut reporter: Reporter,
    start: Instant,
) -> Result<(), Failure> {
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    let mut pending = PendingReceipts::new();
    loop {
        let drained = (0..MAX_QUEUED).try_for_each(|_| {
            inbox.try_recv().map(|(queue_key, record)| pending.push(queue_key, record))
        });
        pending.end_burst(&waker);
        pending.take_finished(
            &waker,
            || nanos_since(start),
            |info, result, now| reporter.add(info, result, now),
        );
        if !reporter.unprinted.is_empty() {
            print(std::mem::take(&mut reporter.unprinted))?;
        }
        match drained {
            Ok(()) => {}
            Err(TryRecvError::Disconnected) if pending.records() == 0 => break,
            Err(_) => thread::park(),
        }
    }
    reporter.print_totals(nanos_since(start))
}

pub fn nanos_since(start: Instant) -> u64 {
    start.elapsed().as_nanos() as u64
}

struct Reporter {
    warmup: u64,
    interval: u64,
    whole: AckStats,
    window: AckStats,
    steady: Option<AckStats>,
    /// How many records failed, and the first cause.
    failed: Option<(u64, DeliveryError)>,
    unprinted: String,
}

impl Reporter {
    fn add(&mut self, info: RecordInfo, result: Result<Delivery, DeliveryError>, now: u64) {
        if let Err(error) = result {
            self.failed.get_or_insert((0, error)).0 += 1;
            return;
        }
        let latency = now.saturating_sub(info.sent);
        self.whole.add(info.bytes, latency);
        self.window.add(info.bytes, latency);
        if self.warmup > 0 && info.serial >= self.warmup {
            let steady = self.steady.get_or_insert_with(|| {
                self.unprinted += "In steady state.\n";
                AckStats::new(info.sent)
            });
            steady.since = steady.since.min(info.sent);
            steady.add(info.bytes, latency);
        }
        if now - self.window.since >= self.interval {
            self.unprinted += &self.window.progress(now);
            self.window = AckStats::new(now);
        }
    }

    fn print_totals(self, now: u64) -> Result<(), Failure> {
        print(self.whole.total("", now))?;
        self.steady.iter().try_for_each(|steady| print(steady.total("steady state ", now)))?;
        self.failed.map_or(Ok(()), |(count, first)| {
            Err(Failure::failed(format!("{count} records failed; the first: {first}")))
        })
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
