//! A thread that times each record's result, and prints the lines.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, TryRecvError, sync_channel};
use std::task::{Wake, Waker};
use std::thread::{self, JoinHandle, Thread};
use std::time::Instant;

use kring::{Delivery, DeliveryError, Receipt};

use super::PerfTestArgs;
use super::lines::Tally;
use crate::exit::Failure;
use crate::output::print;
use crate::run::flight::{Facts, Flight, Flying, Line};

/// The most records that wait for the thread's attention.
const BACKLOG: usize = 4096;

type Watched = (Line, Flying<Receipt>);

pub struct Collector {
    pub start: Instant,
    records: SyncSender<Watched>,
    thread: JoinHandle<Result<(), Failure>>,
}

impl Collector {
    pub fn start(args: &PerfTestArgs) -> Self {
        let (start, (records, inbox)) = (Instant::now(), sync_channel(BACKLOG));
        let score = Score {
            warmup: args.warmup_records,
            interval: u64::from(args.reporting_interval) * 1_000_000,
            whole: Tally::new(0),
            window: Tally::new(0),
            steady: None,
            failed: None,
            unprinted: String::new(),
        };
        Self { start, records, thread: thread::spawn(move || collect(&inbox, score, start)) }
    }

    pub fn watch(&self, line: Line, record: Flying<Receipt>) {
        // If the thread has ended, `finish` tells why.
        let _ = self.records.send((line, record));
        self.thread.thread().unpark();
    }

    /// Waits for every result and the final lines. It fails if any record has.
    pub fn finish(self) -> Result<(), Failure> {
        drop(self.records);
        self.thread.thread().unpark();
        self.thread.join().expect("the collector does not panic")
    }
}

fn collect(inbox: &Receiver<Watched>, mut score: Score, start: Instant) -> Result<(), Failure> {
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    let mut flight = Flight::new();
    loop {
        let drained = (0..BACKLOG)
            .try_for_each(|_| inbox.try_recv().map(|(line, record)| flight.push(line, record)));
        flight.end_burst(&waker);
        flight.reap(
            &waker,
            || nanos_since(start),
            |facts, result, now| score.add(facts, result, now),
        );
        if !score.unprinted.is_empty() {
            print(std::mem::take(&mut score.unprinted))?;
        }
        match drained {
            Ok(()) => {}
            Err(TryRecvError::Disconnected) if flight.records() == 0 => break,
            Err(_) => thread::park(),
        }
    }
    score.conclude(nanos_since(start))
}

pub fn nanos_since(start: Instant) -> u64 {
    start.elapsed().as_nanos() as u64
}

struct Score {
    warmup: u64,
    interval: u64,
    whole: Tally,
    window: Tally,
    steady: Option<Tally>,
    /// How many records failed, and the first cause.
    failed: Option<(u64, DeliveryError)>,
    unprinted: String,
}

impl Score {
    fn add(&mut self, facts: Facts, result: Result<Delivery, DeliveryError>, now: u64) {
        if let Err(error) = result {
            self.failed.get_or_insert((0, error)).0 += 1;
            return;
        }
        let latency = now.saturating_sub(facts.sent);
        self.whole.add(facts.bytes, latency);
        self.window.add(facts.bytes, latency);
        if self.warmup > 0 && facts.serial >= self.warmup {
            let steady = self.steady.get_or_insert_with(|| {
                self.unprinted += "In steady state.\n";
                Tally::new(facts.sent)
            });
            steady.since = steady.since.min(facts.sent);
            steady.add(facts.bytes, latency);
        }
        if now - self.window.since >= self.interval {
            self.unprinted += &self.window.progress(now);
            self.window = Tally::new(now);
        }
    }

    fn conclude(self, now: u64) -> Result<(), Failure> {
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
