//! `perf-test`: stands in for kafka-producer-perf-test.

mod args;
mod collector;
mod printout;
mod records;

use std::time::{Duration, Instant};

use kring::{Config, Error, Producer, Receipt, Record, Stats, Topic};
use kring::{Transaction, TransactionalProducer};
use kring_engine::Settings;
use kring_engine::security::shown_id;

use crate::exit::{Exit, Failure};
use crate::output::{note, print};
use crate::run::pending_receipts::{PendingRecord, QueueKey, RecordInfo};
use crate::run::{interrupted, sleep_unless_interrupted};
pub use args::PerfTestArgs;
use collector::{ReceiptCollector, nanos_since};
use records::Records;

pub fn execute(args: &PerfTestArgs) -> Result<Exit, Failure> {
    args.check()?;
    let config = args.config()?;
    let settings = kring::internal::settings(&config)?;
    let records = Records::new(args, settings.max_record_size)?;
    config.notices().iter().for_each(note);
    let mut producer = PerfTestProducer::connect(args, config)?;
    let topic = producer.topic(&args.topic)?;
    topic.ready().wait()?;
    if args.warmup_records > 0 {
        print(format_args!(
            "Warmup first {} records. Steady state results will print after the complete test \
             summary.\n",
            args.warmup_records
        ))?;
    }
    let collector = ReceiptCollector::start(args);
    let sent = send_all(args, &settings, records, &mut producer, &topic, &collector);
    let finished = producer.finish();
    let delivered = collector.finish();
    if args.print_metrics {
        print(printout::metrics(&producer.stats(), shown_id(&settings.client_id)))?;
    }
    sent.and(delivered).and(finished).map(|()| Exit::Success)
}

fn send_all(
    args: &PerfTestArgs,
    settings: &Settings,
    mut records: Records,
    producer: &mut PerfTestProducer,
    topic: &Topic,
    collector: &ReceiptCollector,
) -> Result<(), Failure> {
    let partitions = topic.partitions().unwrap_or(1) as usize;
    for index in (0..args.num_records).take_while(|_| !interrupted()) {
        let key = records.key(index);
        let value = records.value(index);
        let mut record = Record::to(topic).value(value);
        if let Some(key) = &key {
            record = record.key(key);
        }
        let queue_key =
            QueueKey::of(key.as_ref().map(String::as_bytes), &settings.partitioner, 0..partitions);
        let (sent, bytes) = (nanos_since(collector.start), value.len() as u32);
        let info = RecordInfo { sent, bytes, serial: index, ..RecordInfo::default() };
        collector.watch(queue_key, PendingRecord { receipt: producer.send(record)?, info });
        producer.commit_if_due()?;
        if args.throughput.is_finite() {
            let next = Duration::from_secs_f64((index + 1) as f64 / args.throughput);
            sleep_unless_interrupted(next.saturating_sub(collector.start.elapsed()));
        }
    }
    Ok(())
}

enum PerfTestProducer {
    Plain(Producer),
    Transactional {
        producer: TransactionalProducer,
        length: Duration,
        open: Option<(Transaction, Instant)>,
    },
}

impl PerfTestProducer {
    fn connect(args: &PerfTestArgs, config: Config) -> Result<Self, Failure> {
        let Some((id, length)) = args.transactions(&config)? else {
            return Ok(Self::Plain(Producer::connect(config).wait()?));
        };
        let producer = TransactionalProducer::connect(config, &id).wait()?;
        Ok(Self::Transactional { producer, length, open: None })
    }

    fn topic(&self, name: &str) -> Result<Topic, Error> {
        match self {
            Self::Plain(producer) => producer.topic(name),
            Self::Transactional { producer, .. } => producer.topic(name),
        }
    }

    fn stats(&self) -> Stats {
        match self {
            Self::Plain(producer) => producer.stats(),
            Self::Transactional { producer, .. } => producer.stats(),
        }
    }

    fn send(&mut self, record: Record<'_>) -> Result<Receipt, Failure> {
        let admitted = match self {
            Self::Plain(producer) => producer.send(record).wait(),
            Self::Transactional { producer, open, .. } => {
                let (transaction, _) = match open {
                    Some(open) => open,
                    None => open.insert((producer.begin().wait().map_err(failed)?, Instant::now())),
                };
                transaction.send(record).wait()
            }
        };
        admitted.map_err(failed)
    }

    fn commit_if_due(&mut self) -> Result<(), Failure> {
        match self {
            Self::Transactional { length, open: Some((_, began)), .. }
                if began.elapsed() >= *length =>
            {
                self.finish()
            }
            _ => Ok(()),
        }
    }

    /// Sends what lingers, or commits the open transaction.
    fn finish(&mut self) -> Result<(), Failure> {
        match self {
            Self::Plain(producer) => drop(producer.flush()),
            Self::Transactional { open, .. } => {
                if let Some((transaction, _)) = open.take() {
                    transaction.commit().wait().map_err(failed)?;
                }
            }
        }
        Ok(())
    }
}

fn failed(error: impl ToString) -> Failure {
    Failure::failed(error.to_string())
}
