//! One sender thread: sends what is due, collects results, and sleeps until either is needed.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::*};
use std::task::{Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use fastrand::Rng;
use kring::{Fate, Receipt, Record, WriteError};

use super::context::{RunContext, SECOND};
use super::interrupt::MAX_SLEEP;
use super::local_producer::LocalProducer;
use super::pending_receipts::{PendingReceipts, PendingRecord, QueueKey, RecordInfo};
use super::resource_usage::thread_busy_time;
use super::send_target::{SendError, SendPath, SendTarget};
use super::sender_stats::SenderStats;
use crate::load::{Key, LoadPart, PlannedRecord, Schedule, TopicTurns};
use crate::stamp;
use crate::verify::{HEADER, RecordId};

/// A burst shares one reading of the clock.
const BURST_RECORDS: usize = 64;
const BURST_BYTES: usize = 16 << 10;
/// The least time between bursts once the sender has caught up, which bounds its wake-ups.
const MIN_BURST_GAP: u64 = 50_000;
/// A full buffer is tried again when a result comes, or else after this long.
const FULL_RETRY: u64 = 1_000_000;
/// The time between polls of the receipts, per queue. It keeps polling a small part of the work.
const POLL_SPACING: u64 = 50;
/// A record is late, rather than jittered, from this delay on.
const LATE: u64 = 10_000_000;
/// Records that are still unsent this long after the end of the plan are given up.
const GRACE: u64 = SECOND;
/// Bounds our own memory when records are tiny.
const MAX_IN_FLIGHT: usize = 1 << 20;

/// How a sender spent its time. In nanoseconds.
#[derive(Clone, Copy, Default)]
pub struct SenderTimes {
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
enum BurstEnd {
    Limit,
    Until(u64),
    Full,
    BetweenTransactions,
    Done,
}

pub struct SenderThread<'a, 'env> {
    context: &'a RunContext<'env>,
    part: LoadPart,
    schedule: Schedule<'a>,
    random: Rng,
    targets: Vec<SendTarget<'a>>,
    /// With `--local`, the producer of its one target.
    local: Option<&'a LocalProducer>,
    /// What `sent` was at the last poll of `local`.
    sent_at_poll: u64,
    /// The stream of the first target, among those of all senders.
    first_stream: u32,
    /// How many records were sent, and the target, topic and key of the next.
    sent: u64,
    target: usize,
    topic: TopicTurns,
    key: Option<Key>,
    /// Where the queue keys of each topic of each target start, and then their count.
    queue_starts: Vec<usize>,
    pending: PendingReceipts<Receipt>,
    signal: Arc<ResultWaker>,
    waker: Waker,
    next_poll: u64,
    /// The second of the load that the recent results in `stats` belong to.
    second: u64,
    /// How much of the present delay came from waiting for the producer.
    backpressure_delay: u64,
    stats: SenderStats<'env>,
    times: SenderTimes,
}

impl<'a, 'env> SenderThread<'a, 'env> {
    /// Must be called on the thread that will run it.
    pub fn new(
        context: &'a Arc<RunContext<'env>>,
        part: LoadPart,
        targets: Vec<SendTarget<'a>>,
        first_stream: u32,
        local: Option<&'a LocalProducer>,
    ) -> Self {
        let RunContext { load, plan, metadata, .. } = &**context;
        let mut random =
            Rng::with_seed(Rng::with_seed(load.records.seed).u64(..) ^ u64::from(part.index));
        let queue_ends =
            targets.iter().flat_map(|target| &target.topics).scan(0, |end, (topic, _)| {
                *end += metadata.topics[usize::from(*topic)].leaders.len().max(1);
                Some(*end)
            });
        let signal =
            Arc::new(ResultWaker { thread: thread::current(), raised: AtomicBool::new(false) });
        Self {
            context,
            part,
            schedule: plan.schedule(part, random.fork()),
            key: load.records.keys.draw(part.place(0), &mut random),
            random,
            queue_starts: [0].into_iter().chain(queue_ends).collect(),
            topic: TopicTurns::new(&load.topic_rates, targets[0].topics.len(), part.index),
            stats: SenderStats::new(context.clone(), targets.len()),
            targets,
            local,
            sent_at_poll: 0,
            first_stream,
            sent: 0,
            target: 0,
            pending: PendingReceipts::new(),
            waker: signal.clone().into(),
            signal,
            next_poll: 0,
            second: 0,
            backpressure_delay: 0,
            times: SenderTimes::default(),
        }
    }

    pub fn run(mut self) -> (SenderStats<'env>, SenderTimes) {
        // The default lets every sleep run 50 us over, which would be counted as latency.
        let _ = rustix::thread::set_current_timer_slack(std::num::NonZeroU64::new(1));
        self.stats.local_producer.extend(self.local.map(LocalProducer::stats));
        self.context.wait_for_start(|time| self.wait(time));
        let cpu_before = thread_busy_time();
        self.send_all();
        let now = self.context.now();
        (self.times.stopped, self.times.cpu) = (now, thread_busy_time() - cpu_before);
        let early_end = self.context.early_end();
        self.times.finished = self.schedule.peek(now).is_none_or(|next| next.due >= early_end);
        for (phase, count) in self.schedule.abandon(now.saturating_sub(LATE).min(early_end)) {
            let phase = &mut self.stats.phases[phase];
            phase.records.never_sent += count;
            phase.late += if self.backpressure_delay > 0 { 0 } else { count };
        }
        self.targets.iter_mut().for_each(|target| target.path.finish(now, &self.waker));
        while self.pending.records() > 0 || self.targets.iter().any(|it| !it.path.is_idle()) {
            self.collect(self.context.now(), u64::MAX);
        }
        if let Some(producer) = self.local {
            self.stats.local_producer.resize(self.context.plan.phases.len() + 1, producer.stats());
        }
        self.context.live.add(self.second, &self.stats.take_recent());
        for (sent_log, target) in self.stats.sent_logs.iter_mut().zip(&self.targets) {
            sent_log.sent = target.serial;
        }
        (self.stats, self.times)
    }

    fn send_all(&mut self) {
        let (context, planned_end) = (self.context, self.context.plan.end().unwrap_or(u64::MAX));
        let mut now = context.now();
        while now.saturating_sub(GRACE) < planned_end.min(context.early_end())
            && !context.is_stopped()
        {
            let burst_end = self.burst(now);
            self.pending.end_burst(&self.waker);
            let resume = match burst_end {
                BurstEnd::Done => return,
                BurstEnd::Limit => now,
                BurstEnd::Until(due) => due.max(now + MIN_BURST_GAP),
                BurstEnd::Full => now + FULL_RETRY,
                BurstEnd::BetweenTransactions => u64::MAX,
            };
            let paused = if burst_end == BurstEnd::Limit { now } else { self.context.now() };
            self.collect(paused, resume);
            now = self.context.now();
            let waited = match burst_end {
                BurstEnd::Full => &mut self.times.buffer_full,
                BurstEnd::BetweenTransactions => &mut self.times.between_transactions,
                _ => continue,
            };
            *waited += now - paused;
            self.backpressure_delay += now - paused;
        }
    }

    fn burst(&mut self, now: u64) -> BurstEnd {
        let (mut bytes, early_end) = (0, self.context.early_end());
        for _ in 0..BURST_RECORDS {
            let planned = self.schedule.peek(now).filter(|planned| planned.due < early_end);
            let Some(planned) = planned else { return BurstEnd::Done };
            if planned.due > now {
                self.backpressure_delay = 0;
                return BurstEnd::Until(planned.due);
            }
            match self.send(planned, now) {
                Ok(size) => bytes += size,
                Err(burst_end) => return burst_end,
            }
            if bytes >= BURST_BYTES {
                break;
            }
        }
        BurstEnd::Limit
    }

    /// Tells the record's size.
    #[inline]
    fn send(&mut self, planned: PlannedRecord, now: u64) -> Result<usize, BurstEnd> {
        if self.pending.records() >= MAX_IN_FLIGHT {
            return Err(BurstEnd::Full);
        }
        let context = self.context;
        let SendTarget { topics, serial, path } = &mut self.targets[self.target];
        let place = self.part.place(self.sent);
        let (topic, handle) = &topics[self.topic.current];
        let (topic, queues) = (*topic, self.target * topics.len() + self.topic.current);
        let (mut record, mut size, sample_key) =
            context.contents.fill((topic.into(), place), Record::to(handle));
        let key = sample_key.or(self.key.as_ref().map(Key::bytes));
        if let Some(key) = key {
            (record, size) = (record.key(key), size + key.len());
        }
        let id;
        if context.load.verify {
            let stream = self.first_stream + self.target as u32;
            id = RecordId { load: context.id, stream, serial: *serial }.encode();
            record = record.header(HEADER, &id);
        }
        // Readers look for it at the very end of the record.
        let stamp;
        if let Some(stamps) = context.stamps {
            stamp = stamps.value(planned.due);
            record = record.header(stamp::HEADER, &stamp);
        }
        let info = RecordInfo {
            due: planned.due,
            sent: now,
            serial: *serial,
            bytes: size as u32,
            target: self.target as u16,
            topic,
            phase: planned.phase as u16,
        };
        match path.try_send(record, &info, &self.waker) {
            Ok(Some(receipt)) => {
                let ids = self.queue_starts[queues]..self.queue_starts[queues + 1];
                let queue_key = QueueKey::of(key, &context.load.settings.partitioner, ids);
                self.pending.push(queue_key, PendingRecord { receipt, info })
            }
            Ok(None) => {}
            Err(SendError::Full) => return Err(BurstEnd::Full),
            Err(SendError::BetweenTransactions) => return Err(BurstEnd::BetweenTransactions),
            Err(SendError::Failed(cause)) => self.stats.failed(info, cause, Fate::NotWritten, now),
            Err(SendError::Fatal(cause)) => {
                self.stats.failed(info, cause, Fate::NotWritten, now);
                context.stop();
                self.advance(planned, now);
                return Err(BurstEnd::Done);
            }
        }
        self.advance(planned, now);
        Ok(size)
    }

    /// Targets take turns, and after each round the topics do.
    fn advance(&mut self, planned: PlannedRecord, now: u64) {
        let phase = &mut self.stats.phases[planned.phase];
        phase.records.sent += 1;
        phase.late += u64::from(now - planned.due > self.backpressure_delay + LATE);
        self.schedule.advance();
        self.sent += 1;
        self.key =
            self.context.load.records.keys.draw(self.part.place(self.sent), &mut self.random);
        self.targets[self.target].serial += 1;
        self.target = if self.target + 1 == self.targets.len() { 0 } else { self.target + 1 };
        self.topic.advance(self.target == 0);
    }

    /// Takes in the results that have come. If there are none, sleeps until one does or `resume`.
    fn collect(&mut self, now: u64, mut resume: u64) {
        let context = self.context;
        if now / SECOND > self.second {
            context.live.add(self.second, &self.stats.take_recent());
            self.second = now / SECOND;
        }
        if now >= self.next_poll && self.signal.take() {
            self.pending.take_finished(
                &self.waker,
                || context.now(),
                |info, result, now| match result {
                    Ok(delivery) => self.stats.acked(info, delivery.partition, now),
                    Err(error) => self.stats.failed(info, error.cause, error.fate, now),
                },
            );
            self.next_poll = now + POLL_SPACING * self.pending.queues() as u64;
            resume = now;
        }
        if context.load.transactions.is_some() {
            resume = resume.min(self.collect_commits(now));
        }
        if self.signal.is_raised() {
            resume = resume.min(self.next_poll);
        }
        let resume = resume.min(now + MAX_SLEEP).min((self.second + 1) * SECOND);
        // A local producer writes nothing until it is polled, even if there is no time to wait.
        if resume > now || self.local.is_some() && self.sent > self.sent_at_poll {
            self.wait(Duration::from_nanos(resume.saturating_sub(now)));
        }
    }

    /// Takes in the transactions and units that have ended. Tells when to go on at the latest.
    fn collect_commits(&mut self, now: u64) -> u64 {
        let (context, mut resume) = (self.context, u64::MAX);
        let settings = &context.load.settings;
        let outcome_timeout = settings.delivery_timeout.min(settings.transaction_timeout) * 2;
        for target in &mut self.targets {
            match &mut target.path {
                SendPath::Transactions(runner) => {
                    if let Some((span, outcome)) = runner.poll(now, outcome_timeout, &self.waker) {
                        self.stats.transaction_ended(span, outcome, context.now());
                        resume = now;
                    }
                    resume = resume.min(runner.deadline().unwrap_or(u64::MAX));
                }
                SendPath::Units(units) => {
                    // A unit may first wait for its turn for as long as a commit may take.
                    while let Some((infos, result)) =
                        units.poll(now, outcome_timeout * 2, &self.waker)
                    {
                        if let Err(WriteError::Fatal { .. }) = result {
                            context.stop();
                        }
                        self.stats.unit_ended(&infos, result, context.now());
                        resume = now;
                    }
                }
                SendPath::Lane(_) | SendPath::Local(_) => {}
            }
        }
        resume
    }

    /// The thread's only wait. A result ends it early.
    fn wait(&mut self, timeout: Duration) {
        let Some(producer) = self.local else { return thread::park_timeout(timeout) };
        producer.poll(timeout);
        self.sent_at_poll = self.sent;
        let (context, samples) = (self.context, &mut self.stats.local_producer);
        while context.plan.phases.get(samples.len()).is_some_and(|it| it.start <= context.now()) {
            samples.push(producer.stats());
        }
    }
}

/// Raised when a result has come.
struct ResultWaker {
    thread: Thread,
    raised: AtomicBool,
}

impl ResultWaker {
    fn is_raised(&self) -> bool {
        self.raised.load(Acquire)
    }

    fn take(&self) -> bool {
        self.is_raised() && self.raised.swap(false, AcqRel)
    }
}

impl Wake for ResultWaker {
    fn wake(self: Arc<Self>) {
        if !self.raised.swap(true, AcqRel) {
            self.thread.unpark();
        }
    }
}
