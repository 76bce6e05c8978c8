//! `BaseProducer`, the crate's cheapest API.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use harness::{
    Latencies, Load, Mode, Result, TXN_PARTITIONS, TXN_RECORDS, Tally, Window, measure,
    sleep_until, together,
};
use rdkafka::bindings::rd_kafka_commit_transaction;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerGroupMetadata};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};
use rdkafka::{ClientConfig, ClientContext, Offset, TopicPartitionList};

use crate::handle::Handle;

const PATIENCE: Duration = Duration::from_secs(60);
/// The crate's `poll` spins through the last millisecond of its timeout, so we sleep instead.
const NAP: Duration = Duration::from_micros(500);

/// If there are `topics`, the `threads` send to them through handles.
pub fn run(
    load: &Load,
    config: &ClientConfig,
    topics: &[String],
    threads: usize,
    group: Option<String>,
    settings: &str,
) -> Result<()> {
    let results = Results {
        epoch: Instant::now(),
        settled: AtomicUsize::new(0),
        failure: OnceLock::new(),
        latencies: Mutex::default(),
    };
    let producer: &'static _ = Box::leak(Box::new(config.create_with_context(results)?));
    let handles = topics.iter().map(|topic| Handle::new(producer, topic)).collect::<Result<_>>()?;
    let consumer = group.map(unconnected_consumer).transpose()?;
    let group = consumer.as_ref().and_then(Consumer::group_metadata);
    let mut driver = Driver { load, producer, handles, threads, group, sent: 0 };

    if matches!(load.mode, Mode::Paced | Mode::Txn) {
        thread::spawn(|| {
            loop {
                producer.poll(PATIENCE);
            }
        });
    }
    if load.mode == Mode::Txn {
        producer.init_transactions(PATIENCE)?;
    } else {
        driver.connect()?;
    }
    let mut counted = 0;
    measure(load, settings, |window| {
        let latencies = driver.fill(window)?;
        driver.drain()?;
        let records = driver.sent - std::mem::replace(&mut counted, driver.sent);
        let mut tally = Tally { latencies, ..Tally::counted(records) };
        tally.latencies.merge(std::mem::take(&mut producer.context().latencies.lock().unwrap()));
        Ok(tally)
    })
}

/// Only a consumer can give a group's metadata.
fn unconnected_consumer(group: String) -> Result<BaseConsumer> {
    Ok(ClientConfig::new().set("group.id", group).create()?)
}

struct Driver<'a> {
    load: &'a Load,
    producer: &'static BaseProducer<Results>,
    handles: Vec<Handle>,
    threads: usize,
    group: Option<ConsumerGroupMetadata>,
    sent: usize,
}

type Record<'a> = BaseRecord<'a, [u8], [u8], usize>;

impl<'a> Driver<'a> {
    /// The producer id and metadata come on timers, which would otherwise use up the warm-up.
    fn connect(&mut self) -> Result<()> {
        if self.handles.is_empty() {
            self.send(self.record(0, 0))?;
        } else {
            self.sent += self.send_by_handle(0..self.handles.len())?.records;
        }
        self.drain()
    }

    fn fill(&mut self, window: Window) -> Result<Latencies> {
        let mut latencies = Latencies::default();
        match self.load.mode {
            Mode::Flat if !self.handles.is_empty() => {
                let tally = together(0..self.threads, |_| self.send_by_handle(window.flat()))?;
                self.sent += tally.records;
            }
            Mode::Flat => {
                for index in window.flat() {
                    self.send(self.record(index, 0))?;
                    if index % 1024 == 0 {
                        self.serve_results();
                    }
                }
            }
            Mode::Single => {
                for index in window.timed(&mut latencies) {
                    self.send(self.record(index, 0))?;
                    while self.settled() < self.sent {
                        self.producer.poll(Duration::ZERO);
                    }
                }
            }
            Mode::Paced => {
                for (index, planned) in window.paced() {
                    sleep_until(planned);
                    let planned = planned - self.producer.context().epoch;
                    self.send(self.record(index, planned.as_nanos() as usize))?;
                }
            }
            Mode::Txn => {
                for number in window.timed(&mut latencies) {
                    self.transact(number)?;
                }
            }
        }
        Ok(latencies)
    }

    fn transact(&mut self, number: usize) -> Result<()> {
        self.producer.begin_transaction()?;
        for place in 0..TXN_RECORDS {
            let record = self.record(number * TXN_RECORDS + place, 0);
            self.send(record.partition((place % TXN_PARTITIONS) as i32))?;
        }
        if let Some(group) = &self.group {
            let mut offsets = TopicPartitionList::new();
            offsets.add_partition_offset(&self.load.topic, 0, Offset::Offset(number as i64))?;
            self.producer.send_offsets_to_transaction(&offsets, group, PATIENCE)?;
        }
        // The crate's own commit flushes in slices of 100 ms, which is not librdkafka's speed.
        // SAFETY: the handle belongs to a producer that is never dropped.
        let error = unsafe { rd_kafka_commit_transaction(self.producer.client().native_ptr(), -1) };
        if error.is_null() { Ok(()) } else { Err("librdkafka could not commit".into()) }
    }

    /// `planned` is in nanoseconds from the epoch, or 0 for a record that is not timed.
    fn record(&self, index: usize, planned: usize) -> Record<'a> {
        let load = self.load;
        Record::with_opaque_to(&load.topic, planned).key(load.key(index)).payload(load.value(index))
    }

    fn send(&mut self, mut record: Record<'a>) -> Result<()> {
        while let Err((error, returned)) = self.producer.send(record) {
            if error.rdkafka_error_code() != Some(RDKafkaErrorCode::QueueFull) {
                return Err(error.into());
            }
            record = returned;
            self.await_results();
        }
        self.sent += 1;
        Ok(())
    }

    fn send_by_handle(&self, indexes: impl Iterator<Item = usize>) -> Result<Tally> {
        let mut records = 0;
        for (index, topic) in indexes.zip(self.handles.iter().cycle()) {
            while !topic.try_send(self.load.key(index), self.load.value(index))? {
                self.await_results();
            }
            records += 1;
            // Many partitions make small batches, whose results would otherwise fill the queue.
            if index % 1024 == 0 {
                while self.serve_results() {}
            }
        }
        Ok(Tally::counted(records))
    }

    fn drain(&self) -> Result<()> {
        while self.settled() < self.sent {
            self.await_results();
        }
        self.producer.context().failure.get().map_or(Ok(()), |error| Err(error.clone().into()))
    }

    fn await_results(&self) {
        if !self.serve_results() {
            thread::sleep(NAP);
        }
    }

    /// Says whether there were any. One poll serves one batch.
    fn serve_results(&self) -> bool {
        let before = self.settled();
        self.producer.poll(Duration::ZERO);
        self.settled() > before
    }

    fn settled(&self) -> usize {
        self.producer.context().settled.load(Ordering::Acquire)
    }
}

struct Results {
    epoch: Instant,
    settled: AtomicUsize,
    failure: OnceLock<KafkaError>,
    latencies: Mutex<Latencies>,
}

impl ClientContext for Results {}

impl ProducerContext for Results {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, planned: usize) {
        if let Err((error, _)) = result {
            self.failure.get_or_init(|| error.clone());
        }
        if planned != 0 {
            self.latencies.lock().unwrap().since(self.epoch + Duration::from_nanos(planned as u64));
        }
        self.settled.fetch_add(1, Ordering::Release);
    }
}
