//! A load: its flags, checked against each other, and the parts that generate its records.

mod args;
mod client;
mod compressible;
mod keys;
pub mod lines;
mod payload;
mod plan;
mod sizes;

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use clap::ValueEnum;
use kring::{Acks, Config};
use kring_engine::Settings;
use kring_engine::security::shown_id;

use crate::admin::NewTopics;
use crate::exit::Failure;
use crate::output::Input;
use crate::verify::{HEADER, RecordId};
pub use args::{LoadArgs, codec};
use args::{MAX_STEPS, PaceArgs, ProducerArgs, RecordArgs, TransactionArgs};
pub use client::{ClientArgs, names_brokers};
pub use keys::{Key, Keys};
use payload::{PayloadKind, PayloadSource};
pub use payload::{Payloads, letters};
use plan::Arrivals;
pub use plan::{LoadLength, LoadPart, Pace, Plan, PlannedRecord, Schedule};

const DEFAULT_DURATION: Duration = Duration::from_secs(10);
const DEFAULT_TRANSACTION: Duration = Duration::from_millis(100);
const DEFAULT_CALLERS: u32 = 256;
const MAX_TOPICS: usize = 1000;
/// A worker may be this late for `--start-at`, or wait this long for it.
const MAX_LATENESS: Duration = Duration::from_secs(60);
const MAX_WAIT: Duration = Duration::from_secs(86_400);

#[derive(Clone)]
pub struct Load {
    pub config: Config,
    /// What `config` comes to. For the embedded mock, its address is not yet the real one.
    pub settings: Settings,
    pub embedded_mock: bool,
    /// The files that it reads.
    pub inputs: Vec<Input>,
    pub topics: Vec<String>,
    pub new_topics: Option<NewTopics>,
    pub pace: Pace,
    pub length: LoadLength,
    pub warmup: Duration,
    arrivals: Arrivals,
    pub worker: LoadPart,
    pub start_at: Option<SystemTime>,
    source: PayloadSource,
    pub keys: Keys,
    pub seed: u64,
    pub verify: bool,
    pub threads: u32,
    /// Each thread has a producer of its own, and does its I/O.
    pub local: bool,
    pub producers: u32,
    pub transactions: Option<(String, TransactionRule)>,
}

#[derive(Clone, Copy)]
pub struct TransactionRule {
    pub size: TransactionSize,
    abort_ratio: f64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum TransactionSize {
    Records(u64),
    Time(Duration),
    /// Whichever units of so many records are waiting, from these callers of an atomic writer.
    Units {
        records: u32,
        callers: u32,
    },
}

impl TransactionRule {
    /// Whether a producer's `nth` transaction, from 1, is one to abort.
    pub fn aborts(&self, nth: u64) -> bool {
        let aborts_among = |count: u64| (count as f64 * self.abort_ratio + 1e-9) as u64;
        aborts_among(nth) > aborts_among(nth - 1)
    }
}

impl Load {
    pub fn new(args: &LoadArgs) -> Result<Self, Failure> {
        let LoadArgs { client, topics, pace, records, producer, transactions } = args;
        let mut config = configure(client.config()?, producer);
        let embedded_mock = !client::names_brokers(&config);
        if embedded_mock {
            config = config.bootstrap("mock.invalid");
        }
        let settings = kring::internal::settings(&config)?;
        let source = source_of(records, &settings)?;
        let transactions = transaction_rule(transactions, &config, &settings)?;
        // Threads can share neither a local producer nor the one transaction that a producer has open.
        let is_shared =
            (transactions.is_none() || args.transactions.atomic.is_some()) && !producer.local;
        let least_producers = if is_shared { 1 } else { producer.threads };
        let mut inputs = client.inputs(&config);
        inputs.extend(records.payload_file.iter().map(|path| Input::new("--payload-file", path)));
        let load = Self {
            config,
            settings,
            embedded_mock,
            inputs,
            topics: topics.topic.clone(),
            new_topics: topics.partitions.map(|partitions| NewTopics {
                partitions,
                replication_factor: topics.replication_factor,
                configs: topics.topic_config.clone(),
            }),
            pace: pace_of(pace)?,
            length: (pace.records.map(LoadLength::Records))
                .unwrap_or(LoadLength::Time(pace.duration.unwrap_or(DEFAULT_DURATION))),
            warmup: pace.warmup.unwrap_or_default(),
            arrivals: pace.arrivals.unwrap_or(Arrivals::Even),
            worker: pace.worker.unwrap_or(LoadPart::WHOLE),
            start_at: pace.start_at,
            source,
            keys: records.keys,
            seed: records.seed,
            verify: records.verify,
            threads: producer.threads,
            local: producer.local,
            producers: producer.producers.unwrap_or(least_producers),
            transactions,
        };
        match load.contradiction() {
            Some(message) => Err(Failure::usage(message)),
            None => Ok(load),
        }
    }

    fn contradiction(&self) -> Option<String> {
        let now = SystemTime::now();
        let mut topics = self.topics.iter().enumerate();
        let repeated = topics.find(|&(index, topic)| self.topics[..index].contains(topic));
        let (size, largest) = (self.source.largest(), self.largest_value());
        let queue_size = self.settings.clone().for_atomic_writer().unit_queue_size;
        let units = self.units();
        Some(if self.topics.len() > MAX_TOPICS {
            format!("--topic: at most {MAX_TOPICS} topics")
        } else if let Some((_, topic)) = repeated {
            format!("--topic: {topic:?} is named twice")
        } else if size > largest {
            format!("--record-size {}", payload::too_large(size, largest))
        } else if self.verify && self.settings.acks == Acks::None {
            "--verify needs acknowledgements, but acks is 0".into()
        } else if self.local && !self.settings.cores.is_empty() {
            "--local starts no shards for kring.cores to pin: use taskset".into()
        } else if self.local && self.settings.shards > 1 {
            "--local starts no shards: raise --threads, not --shards or kring.shards".into()
        } else if self.local && self.producers != self.threads {
            "--local gives each thread one producer, so --producers must equal --threads".into()
        } else if units.is_some_and(|(_, callers)| callers < self.streams()) {
            "--callers must be at least --threads and --producers".into()
        } else if units.is_some_and(|(records, _)| records as usize * size > queue_size) {
            format!(
                "--atomic: a unit does not fit in the writer's queue, {queue_size} bytes: \
                 raise buffer.memory"
            )
        } else if self.transactions.is_some() && units.is_none() && self.producers < self.threads {
            "--producers must be at least --threads: threads do not share a transaction".into()
        } else if self.start_at.is_some_and(|at| at < now - MAX_LATENESS) {
            "--start-at is more than a minute in the past".into()
        } else if self.start_at.is_some_and(|at| at > now + MAX_WAIT) {
            "--start-at is more than a day away".into()
        } else {
            return None;
        })
    }

    /// With `--atomic`, the records of a unit and the number of callers.
    pub fn units(&self) -> Option<(u32, u32)> {
        match self.transactions.as_ref()?.1.size {
            TransactionSize::Units { records, callers } => Some((records, callers)),
            _ => None,
        }
    }

    /// How many pairs of a thread and a producer there are.
    pub fn streams(&self) -> u32 {
        self.threads.max(self.producers)
    }

    fn largest_value(&self) -> usize {
        let key = if self.keys == Keys::None { 0 } else { Key::MAX_LEN };
        let header = if self.verify { HEADER.len() + RecordId::LEN } else { 0 };
        self.settings.max_record_size.saturating_sub(key + header)
    }

    pub fn plan(&self) -> Plan {
        Plan::new(&self.pace, self.length, self.warmup, self.arrivals)
    }

    pub fn payloads(&self) -> Result<Payloads, Failure> {
        let needed = match self.length {
            LoadLength::Records(records) if self.warmup.is_zero() => records,
            _ => u64::MAX,
        };
        let random = fastrand::Rng::with_seed(self.seed);
        Payloads::new(&self.source, needed, self.largest_value(), &self.settings, random)
    }

    /// The transactional id of one of this worker's producers.
    pub fn transactional(&self, producer: u32) -> Option<(String, TransactionRule)> {
        let (mut id, rule) = self.transactions.clone()?;
        if self.worker.of > 1 {
            id += &format!("-w{}", self.worker.index);
        }
        if self.producers > 1 {
            id += &format!("-{producer}");
        }
        Some((id, rule))
    }

    /// The producer's properties and the load's flags, for the result. Workers agree on them.
    pub fn describe(&self) -> BTreeMap<String, String> {
        let mut all: BTreeMap<_, _> = self.config.effective().into_iter().collect();
        let mut put = |key: &str, value: String| all.insert(key.into(), value);
        // Not `Debug`, whose form may change: results are merged only if these strings agree.
        let time = |time: Duration| format!("{}ms", time.as_nanos() as f64 / 1e6);
        if self.embedded_mock {
            put("bootstrap.servers", "embedded mock".into());
        }
        put("topic", self.topics.join(","));
        match &self.pace {
            Pace::FlatOut => put("rate", "flat out".into()),
            Pace::Steady(rate) => put("rate", rate.to_string()),
            Pace::Steps(rates) => {
                put("steps", Vec::from_iter(rates.iter().map(f64::to_string)).join(","))
            }
            Pace::Ramp(from, to) => put("ramp", format!("{from}..{to}")),
        };
        match self.length {
            LoadLength::Records(records) => put("records", records.to_string()),
            LoadLength::Time(duration) => put("duration", time(duration)),
        };
        match &self.source {
            PayloadSource::File(path) => put("payload-file", path.display().to_string()),
            PayloadSource::Generated(sizes, content) => {
                put("record-size", sizes.to_string());
                put("payload", name_of(content))
            }
            PayloadSource::Compressible { sizes, ratio, .. } => {
                put("record-size", sizes.to_string());
                put("compression-ratio", ratio.to_string())
            }
        };
        if let Some((id, rule)) = &self.transactions {
            put("transactional.id", shown_id(id).into());
            put("abort-ratio", rule.abort_ratio.to_string());
            match rule.size {
                TransactionSize::Records(records) => put("txn-records", records.to_string()),
                TransactionSize::Time(duration) => put("txn-duration", time(duration)),
                TransactionSize::Units { records, callers } => {
                    put("atomic", records.to_string());
                    put("callers", callers.to_string())
                }
            };
        }
        // Absent otherwise, so that such results still merge with those of earlier releases.
        if self.local {
            put("local", "true".into());
        }
        put("arrivals", name_of(&self.arrivals));
        put("warmup", time(self.warmup));
        put("keys", self.keys.to_string());
        put("seed", self.seed.to_string());
        put("verify", self.verify.to_string());
        put("threads", self.threads.to_string());
        put("producers", self.producers.to_string());
        all
    }
}

fn name_of(value: &impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
}

fn configure(mut config: Config, args: &ProducerArgs) -> Config {
    if let Some(codec) = args.compression {
        config = config.compression(codec);
    }
    if let Some(time) = args.linger {
        config = config.linger(time);
    }
    if let Some(size) = args.batch_size {
        config = config.batch_size(size);
    }
    if let Some(count) = args.shards {
        config = config.shards(count.into());
    }
    if let Some(io) = args.io {
        config = config.io(io);
    }
    config
}

fn pace_of(args: &PaceArgs) -> Result<Pace, Failure> {
    Ok(match (args.rate, args.ramp, args.steps.len()) {
        (Some(rate), ..) => Pace::Steady(rate),
        (_, Some((from, to)), _) => Pace::Ramp(from, to),
        (.., 1..=MAX_STEPS) => Pace::Steps(args.steps.clone()),
        (.., 0) if args.arrivals.is_none() => Pace::FlatOut,
        (.., 0) => return Err(Failure::usage("--arrivals needs --rate, --steps or --ramp")),
        _ => return Err(Failure::usage(format!("--steps: at most {MAX_STEPS} rates"))),
    })
}

fn source_of(args: &RecordArgs, settings: &Settings) -> Result<PayloadSource, Failure> {
    let sizes = args.record_size.clone().unwrap_or_default();
    Ok(match (&args.payload_file, args.compression_ratio) {
        (Some(path), _) => PayloadSource::File(path.clone()),
        (_, Some(ratio)) => PayloadSource::Compressible {
            random_share: compressible::calibrate(&sizes, ratio, settings)?,
            sizes,
            ratio,
        },
        _ => PayloadSource::Generated(sizes, args.payload.unwrap_or(PayloadKind::Letters)),
    })
}

fn transaction_rule(
    args: &TransactionArgs,
    config: &Config,
    settings: &Settings,
) -> Result<Option<(String, TransactionRule)>, Failure> {
    let Some(id) = args.transactional_id.as_deref().or(config.transactional_id()) else {
        let given = [
            ("--txn-records", args.txn_records.is_some()),
            ("--txn-duration", args.txn_duration.is_some()),
            ("--abort-ratio", args.abort_ratio.is_some()),
            ("--atomic", args.atomic.is_some()),
        ];
        return match given.iter().find(|(_, given)| *given) {
            Some((flag, _)) => Err(Failure::usage(format!("{flag} needs --transactional-id"))),
            None => Ok(None),
        };
    };
    if id.is_empty() {
        return Err(Failure::usage("--transactional-id is empty"));
    }
    if args.txn_duration.is_some_and(|time| time >= settings.transaction_timeout) {
        return Err(Failure::usage("--txn-duration must be below transaction.timeout.ms"));
    }
    let size = match (args.atomic, args.txn_records) {
        (Some(records), _) => {
            TransactionSize::Units { records, callers: args.callers.unwrap_or(DEFAULT_CALLERS) }
        }
        (None, Some(records)) => TransactionSize::Records(records),
        (None, None) => TransactionSize::Time(args.txn_duration.unwrap_or(DEFAULT_TRANSACTION)),
    };
    Ok(Some((id.into(), TransactionRule { size, abort_ratio: args.abort_ratio.unwrap_or(0.0) })))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aborts_are_spread_evenly() {
        let aborted = |abort_ratio| {
            let rule = TransactionRule { size: TransactionSize::Records(1), abort_ratio };
            (1..=10).filter(|&nth| rule.aborts(nth)).collect::<Vec<_>>()
        };
        assert_eq!(aborted(0.0), [0; 0]);
        assert_eq!(aborted(0.3), [4, 7, 10]);
        assert_eq!(aborted(1.0).len(), 10);
    }
}
