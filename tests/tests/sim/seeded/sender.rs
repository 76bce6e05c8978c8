//! A caller with one lane: every way to send.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::Poll;
use std::time::Duration;

use kring::{Error, ErrorKind, Flush, Lane, Producer, Receipt, Record, Sending, Topic};
use kring_tests::sim::DAY_MS;

use super::flushes::{Covers, Flusher};
use super::plan::{MAX_RECORD_SIZE, TOPICS};
use super::run::{Admitted, Content, Rare, Run};

/// With no fault a record needs nothing like this long, unless it waits for an unrelated timer.
const CALM_DELIVERY: Duration = Duration::from_secs(3);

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

pub struct Sender {
    run: Run,
    lane: Handle,
    pub flusher: Flusher,
    topics: [Topic; 2],
    number: u32,
    producer: usize,
    transaction: Option<usize>,
}

impl Sender {
    pub fn new(
        run: &Run,
        lane: Handle,
        topics: &[Topic; 2],
        (producer, transaction): (usize, Option<usize>),
    ) -> Self {
        let number = run.lanes_made.replace(run.lanes_made.get() + 1);
        let covers = match lane {
            Handle::Lane(_) => Covers::Lane(number),
            Handle::Clone(_) => Covers::Producer(producer),
        };
        let flusher = Flusher::new(run, covers);
        Self {
            run: run.clone(),
            lane,
            flusher,
            topics: topics.clone(),
            number,
            producer,
            transaction,
        }
    }

    /// Sends a few records close together.
    pub async fn burst(&self, most: u32) {
        let (run, dice) = (&self.run, &self.run.dice);
        // A burst to one partition fills its window.
        let only = dice.one_in(2).then(|| self.good_content());
        let gap = run.plan.delays.network * dice.pick(&[0, 0, 1, 4]);
        for _ in 0..dice.roll(1..most + 1) {
            let mut content = self.good_content();
            if let Some(Content { topic, partition, key, .. }) = only.clone() {
                content = Content { topic, partition, key, ..content };
            }
            if !gap.is_zero() {
                run.sim.sleep(dice.span(gap)).await;
            }
            self.send_somehow(self.maybe_spoil(content)).await;
        }
    }

    /// Sends one small record to each partition, and awaits them all.
    pub async fn probe(&self) -> Result<(), String> {
        let first = self.run.admitted.borrow().len();
        for (topic, count) in TOPICS.into_iter().zip(self.run.plan.partitions) {
            for partition in (0..count).map(Some) {
                let key = Some("k".into());
                let content = Content { topic, partition, key, len: 0, ..self.good_content() };
                let sent = self.send(&content, None).await;
                self.note(content, sent).map_err(|error| error.to_string())?;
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

    fn good_content(&self) -> Content {
        let (run, dice) = (&self.run, &self.run.dice);
        let topic = dice.pick(&[0, 0, 1]);
        // It may name a partition that the producer has yet to hear of.
        let partitions = run.sim.partitions(TOPICS[topic]).unwrap_or(run.plan.partitions[topic]);
        let key = Some("k".repeat(dice.roll(0..5) as usize));
        let (partition, key) = match dice.roll(0..4) {
            0 if !run.plan.has_bad_records => (None, None),
            0 | 1 => (None, key),
            _ => (Some(dice.roll(0..partitions)), key),
        };
        let is_backdated = run.plan.backdates && !dice.one_in(4);
        Content {
            number: run.records_offered.replace(run.records_offered.get() + 1),
            topic: TOPICS[topic],
            partition,
            key,
            len: dice.roll(0..run.plan.largest_value) as usize,
            timestamp: is_backdated.then(|| run.sim.clock().wall_ms() - 2 * DAY_MS),
            is_bad: false,
        }
    }

    fn maybe_spoil(&self, content: Content) -> Content {
        let (run, dice) = (&self.run, &self.run.dice);
        if run.is_healed.get() {
            return content;
        }
        if dice.one_in(300) {
            return Content { len: MAX_RECORD_SIZE, ..content };
        }
        if !run.plan.has_bad_records || content.topic != TOPICS[0] || !dice.one_in(6) {
            return content;
        }
        let bad = Content { is_bad: true, ..content };
        match dice.roll(0..9) {
            0..4 => Content { key: None, ..bad },
            4..8 => Content { len: run.plan.message_limit() as usize, ..bad },
            _ => Content { partition: Some(1000), ..bad },
        }
    }

    async fn send_somehow(&self, content: Content) {
        let (run, patience) = (&self.run, self.run.dice.span(self.run.plan.delivery_timeout));
        let sent = match run.dice.roll(0..8) {
            0 | 1 => Some(self.lane.try_send(self.record(&content))),
            2 => run.sim.timeout(patience / 100, self.send(&content, None)).await,
            3 if !run.plan.is_calm() => Some(self.send(&content, Some(patience)).await),
            _ => Some(self.send(&content, None).await),
        };
        run.reach(Rare::SendCancelled, sent.is_none());
        drop(sent.map(|sent| self.note(content, sent)));
    }

    async fn send(&self, content: &Content, timeout: Option<Duration>) -> Result<Receipt, Error> {
        let (run, since) = (&self.run, self.run.sim.now());
        let sending = self.lane.send(self.record(content));
        let sent = match timeout {
            Some(timeout) => run.timed("a send", timeout, sending.timeout(timeout)).await,
            None => run.timed("a send", run.plan.delivery_timeout, sending).await,
        };
        run.reach(Rare::SendWaited, sent.is_ok() && run.sim.now() > since);
        sent
    }

    fn record<'a>(&'a self, content: &'a Content) -> Record<'a> {
        let topic = self.topics.iter().find(|topic| topic.name() == content.topic).unwrap();
        let record = Record::to(topic).value_bytes(content.value().into());
        let record = content.partition.into_iter().fold(record, Record::partition);
        let record = content.timestamp.into_iter().fold(record, Record::timestamp);
        content.key.iter().fold(record, Record::key)
    }

    fn note(&self, content: Content, sent: Result<Receipt, Error>) -> Result<(), Error> {
        let &Self { number: lane, producer, transaction, .. } = self;
        let run = self.run.clone();
        tracing::info!(?content, lane, refusal = ?sent.as_ref().err(), "sent");
        let receipt = sent.inspect_err(|error| self.note_refusal(error))?;
        let (index, since) = (run.admitted.borrow().len(), run.sim.now());
        let took = Duration::ZERO;
        run.admitted.borrow_mut().push(Admitted {
            content,
            lane,
            producer,
            transaction,
            receipt,
            took,
        });
        self.run.sim.spawn(async move {
            run.ended(index).await;
            run.admitted.borrow_mut()[index].took = run.sim.now() - since;
            let number = run.admitted.borrow()[index].content.number;
            tracing::info!(number, result = ?run.admitted.borrow()[index].result(), "ended");
            let limit = if run.plan.is_calm() { CALM_DELIVERY } else { run.plan.delivery_timeout };
            run.on_time(&format!("record {number}"), since, limit);
        });
        Ok(())
    }

    fn note_refusal(&self, error: &Error) {
        let (run, kind) = (&self.run, error.kind());
        run.reach(Rare::Full, kind == ErrorKind::Full);
        run.reach(Rare::Stopped, kind == ErrorKind::Stopped);
        run.reach(Rare::SendTimedOut, kind == ErrorKind::TimedOut);
        assert!(kind != ErrorKind::TimedOut || !run.plan.is_calm(), "with no fault: {error}");
        if let Some(transaction) = self.transaction {
            run.reach(Rare::SendRacedTheEnd, kind == ErrorKind::Closed);
            run.transactions.borrow_mut()[transaction].is_spoilt |=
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
