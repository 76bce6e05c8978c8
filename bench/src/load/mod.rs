//! A load: its flags, checked against each other, and the parts that generate its records.

mod args;
mod client;
mod compressible;
mod contents;
mod describe;
mod driver;
mod keys;
pub mod lines;
mod payload;
mod plan;
mod reading;
mod repeats;
pub mod sample_topic;
mod samples;
mod sizes;
mod sources;
mod topics;
mod transactions;
mod workload;
mod yaml;

use std::cell::LazyCell;
use std::iter::StepBy;
use std::ops::Range;
use std::thread::available_parallelism;
use std::time::{Duration, SystemTime};

use kring::{Acks, Config};
use kring_engine::Settings;

use crate::admin::NewTopics;
use crate::exit::Failure;
use crate::stamp;
use crate::units::Rate;
use crate::verify::{HEADER, RecordId};
pub use args::{
    LoadArgs, MAX_CLIENTS, MAX_PARTITIONS, MAX_SUBSCRIPTIONS, MAX_THREADS, acks, codec,
};
use args::{MAX_STEPS, PaceArgs, ProducerArgs};
pub use client::{ClientArgs, names_brokers};
pub use contents::Contents;
use contents::RecordSpec;
pub use keys::Key;
pub use payload::{Payloads, letters};
use plan::Arrivals;
pub use plan::{LoadLength, LoadPart, Pace, Plan, PlannedRecord, Schedule};
pub use reading::{Reading, needs_readers};
pub use repeats::ratio_without_repeats;
pub use samples::{MAX_SAMPLES, to_json_lines};
pub use sources::Sources;
pub use topics::TopicTurns;
pub use transactions::{TransactionRule, TransactionSize};
use workload::WorkloadRate;

const DEFAULT_DURATION: Duration = Duration::from_secs(10);
/// A worker may be this late for `--start-at`, or wait this long for it.
const MAX_LATENESS: Duration = Duration::from_secs(60);
const MAX_WAIT: Duration = Duration::from_secs(86_400);
/// The plan of a load with a backlog, whose end is set once the backlog has drained.
const OPEN_ENDED: Duration = Duration::from_secs(3650 * 86_400);

#[derive(Clone)]
pub struct Load {
    pub config: Config,
    /// What `config` comes to. For the embedded mock, its address is not yet the real one.
    pub settings: Settings,
    pub embedded_mock: bool,
    pub topics: Vec<String>,
    /// Each topic's share of the records is in proportion to these. Empty for equal shares.
    pub topic_rates: Vec<f64>,
    pub new_topics: Option<NewTopics>,
    pub pace: Pace,
    pub length: LoadLength,
    pub warmup: Duration,
    arrivals: Arrivals,
    pub worker: LoadPart,
    pub start_at: Option<SystemTime>,
    pub records: RecordSpec,
    pub verify: bool,
    pub threads: u32,
    /// Each thread has a producer of its own, and does its I/O.
    pub local: bool,
    pub producers: u32,
    pub transactions: Option<(String, TransactionRule)>,
    pub reading: Option<Reading>,
    pub workload: Option<FromWorkload>,
}

/// What a workload file adds. Its producers each write only to topics of their own.
#[derive(Clone)]
pub struct FromWorkload {
    name: String,
    /// How many it asks for, unless a flag decides. A host that cannot hold them has fewer.
    pub producers: Option<u32>,
    pub consumers: Option<u32>,
}

impl Load {
    pub fn new(args: &LoadArgs, sources: &Sources) -> Result<Self, Failure> {
        let LoadArgs { pace, producer, .. } = args;
        let workload = sources.workload.as_ref();
        let mut config = configure(sources.config.clone(), producer)?;
        let embedded_mock = !client::names_brokers(&config);
        if embedded_mock {
            config = config.bootstrap("mock.invalid");
        }
        let settings = kring::internal::settings(&config)?;
        let new_topics = topics::new_topics(&args.topics, sources)?;
        let topics = topics::names(&args.topics, sources, new_topics.as_ref())?;
        if let Some(topic) = args.records.sample_topic.as_ref().filter(|it| topics.contains(it)) {
            return Err(Failure::usage(format!(
                "--sample-topic: the load would write copies of its records to {topic} itself"
            )));
        }
        let records = RecordSpec::new(args, sources, &topics, &settings)?;

        let sizes = LazyCell::new(|| records.build(u64::MAX, &settings).mean_sizes());
        let topic_rates = topics::rates(&args.topics, &topics, |topic| sizes[topic])?;
        let mean_size = || mean(&sizes, &topic_rates);
        let own_rate = match workload.map(|it| it.rate) {
            _ if !topic_rates.is_empty() => Some(topic_rates.iter().sum()),
            Some(WorkloadRate::Steady(rate)) => Some(rate),
            _ => None,
        };
        let pace_in_records = pace_of(pace, own_rate, mean_size)?;
        let byte_rate = || match pace_in_records {
            Pace::Steady(rate) => Some(rate * mean_size()),
            _ => None,
        };
        let reading = Reading::new(
            &args.consumers,
            sources.driver.fetch,
            (workload, topics.len()),
            byte_rate,
        )?;

        let transactions = transactions::transaction_rule(&args.transactions, &config, &settings)?;
        // Threads can share neither a local producer nor the one transaction that a producer has open.
        let is_shared =
            (transactions.is_none() || args.transactions.atomic.is_some()) && !producer.local;
        let worker = pace.worker.unwrap_or(LoadPart::WHOLE);
        let asked = workload.filter(|_| producer.producers.is_none() && !producer.local);
        let asked =
            asked.map(|it| (it.producers_per_topic * topics.len() as u32).div_ceil(worker.of));
        // Workers must agree, whatever their hosts.
        let threads =
            producer.threads.or(asked.filter(|_| worker.of == 1).map(threads_for)).unwrap_or(1);
        let least_producers = if is_shared { 1 } else { threads };
        let from_workload = workload.map(|it| FromWorkload {
            name: it.name.clone(),
            producers: asked.map(|count| count.max(least_producers)),
            consumers: reading
                .as_ref()
                .filter(|_| args.consumers.consumers.is_none())
                .map(|it| it.consumers),
        });
        let duration = pace.duration.or(workload.and_then(|it| it.duration));
        let load = Self {
            length: (pace.records.map(LoadLength::Records))
                .unwrap_or(LoadLength::Time(duration.unwrap_or(DEFAULT_DURATION))),
            warmup: pace.warmup.or(workload.map(|it| it.warmup)).unwrap_or_default(),
            arrivals: pace.arrivals.unwrap_or(Arrivals::Even),
            start_at: pace.start_at,
            verify: args.records.verify,
            threads,
            local: producer.local,
            producers: (producer.producers.or(from_workload.as_ref().and_then(|it| it.producers)))
                .unwrap_or(least_producers),
            pace: pace_in_records,
            workload: from_workload,
            config,
            settings,
            embedded_mock,
            topics,
            topic_rates,
            new_topics,
            worker,
            records,
            transactions,
            reading,
        };
        match load.contradiction() {
            Some(message) => Err(Failure::usage(message)),
            None => Ok(load),
        }
    }

    fn contradiction(&self) -> Option<String> {
        let now = SystemTime::now();
        let (size, source) = self.records.largest();
        let added = self.records.added_bytes() + self.own_header_bytes();
        let largest = self.settings.max_record_size.saturating_sub(added);
        let queue_size = self.settings.clone().for_atomic_writer().unit_queue_size;
        let units = self.units();
        let is_timed_alone = matches!(self.length, LoadLength::Time(_)) && self.worker.of == 1;
        Some(if size > largest {
            format!(
                "{source} is {size} bytes, but a value can be at most {largest}: \
                 raise -X max.request.size"
            )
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
        } else if self.reading.is_some() && self.worker.of > 1 && self.start_at.is_none() {
            "--worker with readers needs --start-at: each reads the others' records too".into()
        } else if self.backlog_build().is_some() && !is_timed_alone {
            "consumerBacklogSizeGB cannot go with --records or --worker".into()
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

    /// What the headers of `--verify` and of readers add to a record.
    pub fn own_header_bytes(&self) -> usize {
        let id = if self.verify { HEADER.len() + RecordId::LEN + 2 } else { 0 };
        id + if self.reading.is_some() { stamp::SIZE } else { 0 }
    }

    pub fn backlog_build(&self) -> Option<Duration> {
        Some(self.reading.as_ref()?.backlog?.build)
    }

    pub fn plan(&self) -> Plan {
        let length = self.backlog_build().map_or(self.length, |_| LoadLength::Time(OPEN_ENDED));
        Plan::new(&self.pace, length, self.warmup, self.arrivals)
    }

    pub fn contents(&self) -> Contents {
        let needed = match self.length {
            LoadLength::Records(records) if self.warmup.is_zero() => records,
            _ => u64::MAX,
        };
        self.records.build(needed, &self.settings)
    }

    /// Of keys, values and headers. It builds the records to find out.
    pub fn mean_size(&self) -> f64 {
        mean(&self.contents().mean_sizes(), &self.topic_rates)
    }

    /// The topics that one of this worker's producers writes to. Every producer has as many.
    pub fn topics_of(&self, producer: u32) -> StepBy<Range<usize>> {
        let Self { producers, threads, worker, .. } = *self;
        // Otherwise producers, and so their topics, would get unequal rates.
        let is_even = producers % threads == 0 || threads % producers == 0;
        let divides = self.workload.is_some() && self.topic_rates.is_empty() && is_even;
        let all = producers as usize * worker.of as usize;
        let groups = if divides { greatest_common_divisor(all, self.topics.len()) } else { 1 };
        (worker.split(producer, producers).index as usize % groups..self.topics.len())
            .step_by(groups)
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
}

/// As many as there are cores, if they can divide the producers evenly.
fn threads_for(producers: u32) -> u32 {
    let cores = available_parallelism().map_or(1, usize::from).min(MAX_THREADS as usize) as u32;
    (1..=cores).rfind(|threads| producers.is_multiple_of(*threads)).unwrap_or(1)
}

fn greatest_common_divisor(a: usize, b: usize) -> usize {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

/// Weighted by the topics' rates, if they have any.
fn mean(sizes: &[f64], rates: &[f64]) -> f64 {
    let weights = || (0..sizes.len()).map(|topic| rates.get(topic).unwrap_or(&1.0));
    weights().zip(sizes).map(|(weight, size)| weight * size).sum::<f64>() / weights().sum::<f64>()
}

fn configure(mut config: Config, args: &ProducerArgs) -> Result<Config, Failure> {
    if let Some(codec) = args.compression {
        config = config.compression(codec);
    }
    // As a property, so that it turns idempotence off unless that was asked for.
    if let Some(acks) = &args.acks {
        config = config.set("acks", acks)?;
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
    Ok(config)
}

/// `own_rate` is that of the topics or the workload.
fn pace_of(
    args: &PaceArgs,
    own_rate: Option<f64>,
    mean_size: impl Fn() -> f64,
) -> Result<Pace, Failure> {
    let records =
        |flag, rate: Rate| rate.records(&mean_size).map_err(|why| Failure::usage(why).about(flag));
    Ok(match (args.rate, args.ramp, args.steps.len(), own_rate) {
        (Some(rate), ..) => Pace::Steady(records("--rate", rate)?),
        (_, Some((from, to)), ..) => Pace::Ramp(records("--ramp", from)?, records("--ramp", to)?),
        (.., 1..=MAX_STEPS, _) => Pace::Steps(
            args.steps.iter().map(|&rate| records("--steps", rate)).collect::<Result<_, _>>()?,
        ),
        (.., 0, Some(rate)) => Pace::Steady(rate),
        (.., 0, _) if args.arrivals.is_none() => Pace::FlatOut,
        (.., 0, _) => return Err(Failure::usage("--arrivals needs --rate, --steps or --ramp")),
        _ => return Err(Failure::usage(format!("--steps: at most {MAX_STEPS} rates"))),
    })
}
