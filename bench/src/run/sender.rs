//! One sender thread: sends what is due, collects results, and sleeps until either is needed.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::*};
use std::task::{Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use fastrand::Rng;
use kring::{Fate, Receipt, Record};

use super::drive::{Job, SECOND};
use super::flight::{Facts, Flight, Flying, Line};
use super::interrupt::NAP;
use super::outlet::{Outlet, Refusal};
use super::tally::Tally;
use super::usage::thread_cpu;
use crate::load::{Key, Schedule, Share, Slot};
use crate::verify::{HEADER, Mark};

/// A burst shares one reading of the clock.
const BURST_RECORDS: usize = 64;
const BURST_BYTES: usize = 16 << 10;
/// The least time between bursts once the sender has caught up, which bounds its wake-ups.
const TICK: u64 = 50_000;
/// A full buffer is tried again when a result comes, or else after this long.
const FULL_RETRY: u64 = 1_000_000;
/// The time between looks at the receipts, per queue. It keeps looking a small part of the work.
const LOOK_SPACING: u64 = 50;
/// A record is late, rather than jittered, from this delay on.
const LATE: u64 = 10_000_000;
/// Records that are still unsent this long after the end of the plan are given up.
const GRACE: u64 = SECOND;
/// Bounds our own memory when records are tiny.
const MAX_IN_FLIGHT: usize = 1 << 20;

/// How a sender spent its time. In nanoseconds.
#[derive(Clone, Copy, Default)]
pub struct Effort {
    /// When it stopped sending.
    pub stopped: u64,
    /// Whether it had sent all its records by then.
    pub finished: bool,
    pub cpu: u64,
    pub buffer_full: u64,
    pub between_transactions: u64,
}

/// Why a burst ended.
#[derive(Clone, Copy, PartialEq)]
enum Pause {
    Breather,
    Until(u64),
    Full,
    BetweenTransactions,
    Done,
}

pub struct Sender<'a> {
    job: &'a Job<'a>,
    share: Share,
    schedule: Schedule<'a>,
    random: Rng,
    outlets: Vec<Outlet>,
    /// The stream of the first outlet, among those of all senders.
    first_stream: u32,
    /// How many records were sent, and the outlet, topic and key of the next.
    sent: u64,
    outlet: usize,
    topic: usize,
    key: Option<Key>,
    flight: Flight<Receipt>,
    signal: Arc<Signal>,
    waker: Waker,
    next_look: u64,
    /// The second of the load that the tally's recent results belong to.
    second: u64,
    /// How much of the present delay came from waiting for the producer.
    excused: u64,
    tally: Tally,
    effort: Effort,
}

impl<'a> Sender<'a> {
    /// Must be called on the thread that will run it.
    pub fn new(job: &'a Job<'a>, share: Share, outlets: Vec<Outlet>, first_stream: u32) -> Self {
        let Job { load, plan, .. } = job;
        let mut random = Rng::with_seed(Rng::with_seed(load.seed).u64(..) ^ u64::from(share.index));
        let ledgers = if load.verify { outlets.len() } else { 0 };
        let signal = Arc::new(Signal { thread: thread::current(), raised: AtomicBool::new(false) });
        Self {
            job,
            share,
            schedule: plan.schedule(share, random.fork()),
            key: load.keys.draw(share.place(0), &mut random),
            random,
            outlets,
            first_stream,
            sent: 0,
            outlet: 0,
            topic: share.index as usize % load.topics.len(),
            flight: Flight::new(),
            waker: signal.clone().into(),
            signal,
            next_look: 0,
            second: 0,
            excused: 0,
            tally: Tally::new(
                plan.stretches.len(),
                plan.first_measured,
                load.topics.len(),
                ledgers,
            ),
            effort: Effort::default(),
        }
    }

    pub fn run(mut self) -> (Tally, Effort) {
        // The default lets every sleep run 50 us over, which would be counted as latency.
        let _ = rustix::thread::set_current_timer_slack(std::num::NonZeroU64::new(1));
        self.job.wait_for_start();
        self.send_all();
        let now = self.job.now();
        (self.effort.stopped, self.effort.cpu) = (now, thread_cpu());
        self.effort.finished = self.schedule.peek(now).is_none();
        for (stretch, count) in self.schedule.abandon(now.saturating_sub(LATE)) {
            let stretch = &mut self.tally.stretches[stretch];
            stretch.records.never_sent += count;
            stretch.late += if self.excused > 0 { 0 } else { count };
        }
        self.outlets.iter_mut().for_each(|outlet| outlet.way.finish(now));
        while self.flight.records() > 0 || self.in_transaction() {
            self.collect(self.job.now(), u64::MAX);
        }
        self.job.live.add(self.second, &self.tally.take_recent());
        for (ledger, outlet) in self.tally.ledgers.iter_mut().zip(&self.outlets) {
            ledger.sent = outlet.serial;
        }
        (self.tally, self.effort)
    }

    fn send_all(&mut self) {
        let give_up = self.job.plan.end().map_or(u64::MAX, |end| end + GRACE);
        let mut now = self.job.now();
        while now < give_up && !self.job.is_stopped() {
            let pause = self.burst(now);
            self.flight.end_burst(&self.waker);
            let resume = match pause {
                Pause::Done => return,
                Pause::Breather => now,
                Pause::Until(due) => due.max(now + TICK),
                Pause::Full => now + FULL_RETRY,
                Pause::BetweenTransactions => u64::MAX,
            };
            let paused = if pause == Pause::Breather { now } else { self.job.now() };
            self.collect(paused, resume);
            now = self.job.now();
            let waited = match pause {
                Pause::Full => &mut self.effort.buffer_full,
                Pause::BetweenTransactions => &mut self.effort.between_transactions,
                _ => continue,
            };
            *waited += now - paused;
            self.excused += now - paused;
        }
    }

    fn burst(&mut self, now: u64) -> Pause {
        let mut bytes = 0;
        for _ in 0..BURST_RECORDS {
            let Some(slot) = self.schedule.peek(now) else { return Pause::Done };
            if slot.due > now {
                self.excused = 0;
                return Pause::Until(slot.due);
            }
            match self.send(slot, now) {
                Ok(size) => bytes += size,
                Err(pause) => return pause,
            }
            if bytes >= BURST_BYTES {
                break;
            }
        }
        Pause::Breather
    }

    /// Tells the record's size.
    #[inline]
    fn send(&mut self, slot: Slot, now: u64) -> Result<usize, Pause> {
        if self.flight.records() >= MAX_IN_FLIGHT {
            return Err(Pause::Full);
        }
        let (job, key) = (self.job, self.key.as_ref().map(Key::bytes));
        let Outlet { topics, serial, way } = &mut self.outlets[self.outlet];
        let place = self.share.place(self.sent);
        let (mut record, mut size) = job.payloads.attach(place, Record::to(&topics[self.topic]));
        if let Some(key) = key {
            (record, size) = (record.key(key), size + key.len());
        }
        let mark;
        if job.load.verify {
            let stream = self.first_stream + self.outlet as u32;
            mark = Mark { load: job.id, stream, serial: *serial }.encode();
            record = record.header(HEADER, &mark);
        }
        let facts = Facts {
            due: slot.due,
            sent: now,
            serial: *serial,
            bytes: size as u32,
            outlet: self.outlet as u16,
            topic: self.topic as u16,
            stretch: slot.stretch as u16,
        };
        match way.try_send(record, &facts) {
            Ok(receipt) => self.flight.push(self.line(key), Flying { receipt, facts }),
            Err(Refusal::Full) => return Err(Pause::Full),
            Err(Refusal::BetweenTransactions) => return Err(Pause::BetweenTransactions),
            Err(Refusal::Failed(cause)) => self.tally.failed(facts, cause, Fate::NotWritten, now),
            Err(Refusal::Fatal(cause)) => {
                self.tally.failed(facts, cause, Fate::NotWritten, now);
                job.stop();
                self.advance(slot, now);
                return Err(Pause::Done);
            }
        }
        self.advance(slot, now);
        Ok(size)
    }

    fn line(&self, key: Option<&[u8]>) -> Line {
        let lines = &self.job.lines;
        let base = self.outlet * lines[lines.len() - 1];
        let ids = base + lines[self.topic]..base + lines[self.topic + 1];
        Line::of(key, &self.job.load.settings.partitioner, ids)
    }

    /// Outlets take turns, and after each round the topics do.
    fn advance(&mut self, slot: Slot, now: u64) {
        let stretch = &mut self.tally.stretches[slot.stretch];
        stretch.records.sent += 1;
        stretch.late += u64::from(now - slot.due > self.excused + LATE);
        self.schedule.advance();
        self.sent += 1;
        self.key = self.job.load.keys.draw(self.share.place(self.sent), &mut self.random);
        self.outlets[self.outlet].serial += 1;
        self.outlet += 1;
        if self.outlet == self.outlets.len() {
            self.outlet = 0;
            self.topic =
                if self.topic + 1 == self.job.load.topics.len() { 0 } else { self.topic + 1 };
        }
    }

    /// Takes in the results that have come. If there are none, sleeps until one does or `resume`.
    fn collect(&mut self, now: u64, mut resume: u64) {
        let job = self.job;
        if now / SECOND > self.second {
            job.live.add(self.second, &self.tally.take_recent());
            self.second = now / SECOND;
        }
        if now >= self.next_look && self.signal.take() {
            self.flight.reap(
                &self.waker,
                || job.now(),
                |facts, result, now| match result {
                    Ok(delivery) => self.tally.acked(facts, delivery.partition, now),
                    Err(error) => self.tally.failed(facts, error.cause, error.fate, now),
                },
            );
            self.next_look = now + LOOK_SPACING * self.flight.queues() as u64;
            resume = now;
        }
        if job.load.transactions.is_some() {
            let settings = &job.load.settings;
            let patience = settings.delivery_timeout.min(settings.transaction_timeout) * 2;
            for transactor in self.outlets.iter_mut().filter_map(|outlet| outlet.way.transactor()) {
                if let Some((ended, verdict)) = transactor.tend(now, patience, &self.waker) {
                    self.tally.ended(ended, verdict, job.now());
                    resume = now;
                }
                resume = resume.min(transactor.deadline().unwrap_or(u64::MAX));
            }
        }
        if self.signal.is_raised() {
            resume = resume.min(self.next_look);
        }
        let resume = resume.min(now + NAP).min((self.second + 1) * SECOND);
        if resume > now {
            thread::park_timeout(Duration::from_nanos(resume - now));
        }
    }

    fn in_transaction(&mut self) -> bool {
        self.outlets.iter_mut().filter_map(|outlet| outlet.way.transactor()).any(|t| !t.is_idle())
    }
}

/// Raised when a result has come.
struct Signal {
    thread: Thread,
    raised: AtomicBool,
}

impl Signal {
    fn is_raised(&self) -> bool {
        self.raised.load(Acquire)
    }

    fn take(&self) -> bool {
        self.is_raised() && self.raised.swap(false, AcqRel)
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        if !self.raised.swap(true, AcqRel) {
            self.thread.unpark();
        }
    }
}
