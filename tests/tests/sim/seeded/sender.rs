//! A caller with one lane: every way to send.

use std::error::Error as StdError;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::Poll;
use std::time::Duration;

use kring::{
    Error, ErrorKind, Flush, Lane, Producer, Receipt, Record, Sending, Topic, ValueWriter,
};
use kring_tests::sim::DAY_MS;

use super::flushes::{FlushChecker, FlushScope};
use super::plan::{MAX_RECORD_SIZE, TOPICS};
use super::run::{Admitted, RareCase, RecordSpec, Run, ValueSource};

/// With no fault a record needs nothing like this long, unless it waits for an unrelated timer.
const FAULT_FREE_DELIVERY: Duration = Duration::from_secs(3);

/// How often a send that waits is checked for a cause.
const CHECK_GAP: Duration = Duration::from_millis(100);

pub enum Handle {
    Lane(Lane),
    Clone(Producer),
}

impl Handle {
    fn send<'a>(&'a self, record: Record<'a>) -> Sending<'a> {
        match self {
            Self::Lane(lane) => lane.send(record),
            Self::Clone(producer) => producer.send(record),
        }
    }

    fn try_send(&self, record: Record<'_>) -> Result<Receipt, Error> {
        match self {
            Self::Lane(lane) => lane.try_send(record),
            Self::Clone(producer) => producer.try_send(record),
        }
    }
}

pub struct LaneSender {
    run: Run,
    lane: Handle,
    pub flush_checker: FlushChecker,
    topics: [Topic; 2],
    number: u32,
    producer: usize,
    transaction: Option<usize>,
}

impl LaneSender {
    pub fn new(
        run: &Run,
        lane: Handle,
        topics: &[Topic; 2],
        (producer, transaction): (usize, Option<usize>),
    ) -> Self {
        let number = run.lanes_made.replace(run.lanes_made.get() + 1);
        let scope = match lane {
            Handle::Lane(_) => FlushScope::Lane(number),
            Handle::Clone(_) => FlushScope::Producer(producer),
        };
        let flush_checker = FlushChecker::new(run, scope);
        Self {
            run: run.clone(),
            lane,
            flush_checker,
            topics: topics.clone(),
            number,
            producer,
            transaction,
        }
    }

    /// Sends a few records close together.
    pub async fn burst(&self, most: u32) {
        let (run, random) = (&self.run, &self.run.random);
        // A burst to one partition fills its window.
        let only = random.one_in(2).then(|| self.good_spec());
        let gap = run.plan.delays.network * random.pick(&[0, 0, 1, 4]);
        for _ in 0..random.in_range(1..most + 1) {
            let mut spec = self.good_spec();
            if let Some(RecordSpec { topic, partition, key, .. }) = only.clone() {
                spec = RecordSpec { topic, partition, key, ..spec };
            }
            if !gap.is_zero() {
                run.sim.sleep(random.span(gap)).await;
            }
            self.send_somehow(self.maybe_make_bad(spec)).await;
        }
    }

    /// Sends one small record to each partition, and awaits them all.
    pub async fn probe(&self) -> Result<(), String> {
        let first = self.run.admitted.borrow().len();
        for (topic, count) in TOPICS.into_iter().zip(self.run.plan.partitions) {
            for partition in (0..count).map(Some) {
                let key = Some("k".into());
                let spec = RecordSpec { topic, partition, key, len: 0, ..self.good_spec() };
                let sent = self.send(&spec, None).await;
                self.note(spec, sent).map_err(|error| error.to_string())?;
            }
        }
        let last = self.run.admitted.borrow().len();
        for index in first..last {
            self.run.ended(index).await;
            self.run.admitted.borrow()[index].result().map_err(|error| error.to_string())?;
        }
        Ok(())
    }

    pub fn flush(&self) -> Flush {
        match &self.lane {
            Handle::Lane(lane) => lane.flush(),
            Handle::Clone(producer) => producer.flush(),
        }
    }

    fn good_spec(&self) -> RecordSpec {
        let (run, random) = (&self.run, &self.run.random);
        let topic = random.pick(&[0, 0, 1]);
        // It may name a partition that the producer has yet to hear of.
        let partitions = run.sim.partitions(TOPICS[topic]).unwrap_or(run.plan.partitions[topic]);
        let key = Some("k".repeat(random.in_range(0..5) as usize));
        let (partition, key) = match random.in_range(0..4) {
            0 if !run.plan.has_bad_records => (None, None),
            0 | 1 => (None, key),
            _ => (Some(random.in_range(0..partitions)), key),
        };
        let is_backdated = run.plan.backdates && !random.one_in(4);
        RecordSpec {
            number: run.records_offered.replace(run.records_offered.get() + 1),
            topic: TOPICS[topic],
            partition,
            key,
            len: random.in_range(0..run.plan.largest_value) as usize,
            timestamp: is_backdated.then(|| run.sim.clock().wall_ms() - 2 * DAY_MS),
            is_bad: false,
            source: match random.one_in(4) {
                true => ValueSource::Encoder(random.pick(&[0, 0, 1, 100, 10_000, 1 << 30])),
                false => ValueSource::Bytes,
            },
        }
    }

    fn maybe_make_bad(&self, spec: RecordSpec) -> RecordSpec {
        let (run, random) = (&self.run, &self.run.random);
        if run.is_healed.get() {
            return spec;
        }
        if random.one_in(300) {
            return RecordSpec { len: MAX_RECORD_SIZE, ..spec };
        }
        // Rarer in a transaction, since it rules out the commit.
        if random.one_in(if self.transaction.is_some() { 200 } else { 30 }) {
            let sources = [ValueSource::FailingEncoder, ValueSource::OverflowingEncoder];
            return RecordSpec { source: random.pick(&sources), ..spec };
        }
        if !run.plan.has_bad_records || spec.topic != TOPICS[0] || !random.one_in(6) {
            return spec;
        }
        let bad = RecordSpec { is_bad: true, ..spec };
        match random.in_range(0..9) {
            0..4 => RecordSpec { key: None, ..bad },
            4..8 => RecordSpec { len: run.plan.message_limit() as usize, ..bad },
            _ => RecordSpec { partition: Some(1000), ..bad },
        }
    }

    async fn send_somehow(&self, spec: RecordSpec) {
        let (run, timeout) = (&self.run, self.run.random.span(self.run.plan.delivery_timeout));
        let sent = match run.random.in_range(0..8) {
            0 | 1 => Some(self.lane.try_send(self.record(&spec, &spec.encoder()))),
            2 => run.sim.timeout(timeout / 100, self.send(&spec, None)).await,
            3 if !run.plan.is_fault_free() => Some(self.send(&spec, Some(timeout)).await),
            _ => Some(self.send(&spec, None).await),
        };
        run.reach(RareCase::SendCancelled, sent.is_none());
        drop(sent.map(|sent| self.note(spec, sent)));
    }

    async fn send(&self, spec: &RecordSpec, timeout: Option<Duration>) -> Result<Receipt, Error> {
        let (run, since) = (&self.run, self.run.sim.now());
        let encode = spec.encoder();
        let sending = self.lane.send(self.record(spec, &encode));
        let mut sending = timeout.into_iter().fold(sending, Sending::timeout);
        let mut was_without_cause = false;
        let sent = loop {
            if let Some(sent) = run.sim.timeout(CHECK_GAP, &mut sending).await {
                break sent;
            }
            // One look may fall between a wake-up and its poll.
            let is_without_cause = !self.has_cause_to_wait(spec);
            assert!(!(was_without_cause && is_without_cause), "{spec:?} waits for nothing");
            was_without_cause = is_without_cause;
        };
        run.on_time("a send", since, timeout.unwrap_or(run.plan.delivery_timeout));
        run.reach(RareCase::SendWaited, sent.is_ok() && run.sim.now() > since);
        sent
    }

    /// The largest record has room in two thirds of the smallest budget, whoever holds the rest.
    fn has_cause_to_wait(&self, spec: &RecordSpec) -> bool {
        let is_unknown = |topic: &Topic| topic.name() == spec.topic && topic.partitions().is_none();
        self.run.sim.runtime(self.producer).admission.budget.used()
            > self.run.plan.memory_budget / 3
            || self.run.plan.has_custom_partitioner && self.topics.iter().any(is_unknown)
    }

    fn record<'a>(
        &'a self,
        spec: &'a RecordSpec,
        encode: &'a (impl Fn(&mut ValueWriter<'_>) -> Result<(), Box<dyn StdError>> + Sync),
    ) -> Record<'a> {
        let topic = self.topics.iter().find(|topic| topic.name() == spec.topic).unwrap();
        let (record, value) = (Record::to(topic), spec.value());
        let record = match spec.source {
            ValueSource::Bytes => record.value_bytes(value.into()),
            ValueSource::Encoder(spare) => record.value_with(value.len() + spare, encode),
            ValueSource::FailingEncoder => record.value_with(value.len(), encode),
            ValueSource::OverflowingEncoder => record.value_with(value.len() - 1, encode),
        };
        let record = spec.partition.into_iter().fold(record, Record::partition);
        let record = spec.timestamp.into_iter().fold(record, Record::timestamp);
        spec.key.iter().fold(record, Record::key)
    }

    fn note(&self, spec: RecordSpec, sent: Result<Receipt, Error>) -> Result<(), Error> {
        let &Self { number: lane, producer, transaction, .. } = self;
        let run = self.run.clone();
        tracing::info!(?spec, lane, refusal = ?sent.as_ref().err(), "sent");
        self.check_encoding(&spec, sent.as_ref().err());
        let receipt = sent.inspect_err(|error| self.note_refusal(error))?;
        let (index, since) = (run.admitted.borrow().len(), run.sim.now());
        let took = Duration::ZERO;
        run.admitted.borrow_mut().push(Admitted {
            spec,
            lane,
            producer,
            transaction,
            receipt,
            took,
        });
        self.run.sim.spawn(async move {
            run.ended(index).await;
            run.admitted.borrow_mut()[index].took = run.sim.now() - since;
            let number = run.admitted.borrow()[index].spec.number;
            tracing::info!(number, result = ?run.admitted.borrow()[index].result(), "ended");
            let limit = if run.plan.is_fault_free() {
                FAULT_FREE_DELIVERY
            } else {
                run.plan.delivery_timeout
            };
            run.on_time(&format!("record {number}"), since, limit);
        });
        Ok(())
    }

    /// A record is refused for its encoder only if that fails, and is never admitted then.
    fn check_encoding(&self, spec: &RecordSpec, refusal: Option<&Error>) {
        let expected = match spec.source {
            ValueSource::Bytes => return,
            ValueSource::Encoder(_) => None,
            ValueSource::FailingEncoder => Some(ErrorKind::InvalidRecord),
            ValueSource::OverflowingEncoder => Some(ErrorKind::TooLarge),
        };
        let is_right = match refusal.map(Error::kind) {
            Some(ErrorKind::TooLarge) if spec.len == MAX_RECORD_SIZE => true,
            kind @ (None | Some(ErrorKind::InvalidRecord | ErrorKind::TooLarge)) => {
                self.run.reach(RareCase::Encoded, kind.is_none());
                self.run.reach(RareCase::EncoderFailed, kind.is_some());
                kind == expected
            }
            Some(_) => true,
        };
        assert!(is_right, "the send of {spec:?} gave {refusal:?}");
    }

    fn note_refusal(&self, error: &Error) {
        let (run, kind) = (&self.run, error.kind());
        run.reach(RareCase::Full, kind == ErrorKind::Full);
        run.reach(RareCase::Stopped, kind == ErrorKind::Stopped);
        run.reach(RareCase::SendTimedOut, kind == ErrorKind::TimedOut);
        assert!(kind != ErrorKind::TimedOut || !run.plan.is_fault_free(), "with no fault: {error}");
        if let Some(transaction) = self.transaction {
            run.reach(RareCase::SendRacedTheEnd, kind == ErrorKind::Closed);
            run.transactions.borrow_mut()[transaction].must_abort |=
                !matches!(kind, ErrorKind::Full | ErrorKind::Closed);
        }
    }
}

impl Run {
    /// Awaits the receipt of an admitted record.
    async fn ended(&self, index: usize) {
        poll_fn(|cx| match Pin::new(&mut self.admitted.borrow_mut()[index].receipt).poll(cx) {
            Poll::Ready(_) => Poll::Ready(()),
            Poll::Pending => Poll::Pending,
        })
        .await;
    }
}
