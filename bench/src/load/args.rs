//! The flags that shape a load. `run`, `capacity` and `sweep` share them.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use clap::{ValueEnum, value_parser};
use kring::{Compression, Io};

use super::client::ClientArgs;
use super::keys::Keys;
use super::payload::PayloadKind;
use super::plan::{Arrivals, LoadPart};
use super::sizes::ValueSizes;
use crate::admin::Isolation;
use crate::units::{self, Rate};

pub const MAX_STEPS: usize = 100;
pub const MAX_TOPICS: usize = 10_000;
pub const MAX_PARTITIONS: u32 = 100_000;
/// Of producers, and of the readers of one subscription.
pub const MAX_CLIENTS: u32 = 40_000;
pub const MAX_SUBSCRIPTIONS: u32 = 100;
pub const MAX_THREADS: u32 = 256;
const MAX_WORKERS: u32 = 10_000;

#[derive(clap::Args, Clone)]
#[command(allow_negative_numbers = true)]
pub struct LoadArgs {
    #[command(flatten)]
    pub client: ClientArgs,
    #[command(flatten)]
    pub files: WorkloadArgs,
    #[command(flatten)]
    pub topics: TopicArgs,
    #[command(flatten)]
    pub pace: PaceArgs,
    #[command(flatten)]
    pub records: RecordArgs,
    #[command(flatten)]
    pub producer: ProducerArgs,
    #[command(flatten)]
    pub transactions: TransactionArgs,
    #[command(flatten)]
    pub consumers: ConsumerArgs,
}

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "OpenMessaging's files (flags override them)")]
pub struct WorkloadArgs {
    /// Topics, producers, consumers, records and rate. With a producerRate of 0, `run` searches
    #[arg(long, value_name = "FILE")]
    pub workload: Option<PathBuf>,
    /// The brokers, the replication factor, and the properties of topics and clients
    #[arg(long, value_name = "FILE")]
    pub driver: Option<PathBuf>,
}

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Topics")]
pub struct TopicArgs {
    /// Repeatable. Records go to the topics in turn [default: kring-bench]
    #[arg(long, short, value_name = "NAME", value_delimiter = ',')]
    pub topic: Vec<String>,
    /// A topic's own rate. Give one for each topic. Any other rate is divided in these proportions
    #[arg(long, value_name = "NAME=RATE", value_parser = |text: &str| of_topic(text, units::rate))]
    pub topic_rate: Vec<(String, Rate)>,
    /// A topic's own --record-size. Repeatable
    #[arg(long, value_name = "NAME=SIZE", value_parser = |text: &str| of_topic(text, str::parse::<ValueSizes>))]
    #[arg(conflicts_with = "samples")]
    pub topic_record_size: Vec<(String, ValueSizes)>,
    /// Create missing topics, with this many partitions. Existing ones are never altered
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=i64::from(MAX_PARTITIONS)))]
    pub partitions: Option<u32>,
    /// Of the topics that are created [default: the cluster's]
    #[arg(long, value_name = "N")]
    #[arg(value_parser = value_parser!(u16).range(1..=1000))]
    pub replication_factor: Option<u16>,
    /// Of the topics that are created. Repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    pub topic_config: Vec<(String, String)>,
}

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Pace")]
pub struct PaceArgs {
    /// Records per second, such as 50k, or bytes, such as 10MB [default: flat out]
    #[arg(long, value_name = "N", value_parser = units::rate, allow_hyphen_values = true)]
    pub rate: Option<Rate>,
    /// Rates that each get an equal part of --duration, such as 10k,20k,40k
    #[arg(long, value_name = "RATES", value_delimiter = ',', value_parser = units::rate)]
    #[arg(conflicts_with_all = ["rate", "records"])]
    pub steps: Vec<Rate>,
    /// A rate that changes evenly over --duration, such as 1k..50k
    #[arg(long, value_name = "FROM..TO", value_parser = ramp)]
    #[arg(conflicts_with_all = ["rate", "steps", "records"])]
    pub ramp: Option<(Rate, Rate)>,
    /// The gaps between records [default: even]
    #[arg(long, value_name = "KIND")]
    pub arrivals: Option<Arrivals>,
    /// How many records to measure
    #[arg(long, value_name = "N", value_parser = units::count, conflicts_with = "duration")]
    pub records: Option<u64>,
    /// How long to measure, such as 30s [default: 10s]
    #[arg(long, value_name = "TIME", value_parser = units::positive_duration)]
    #[arg(allow_hyphen_values = true)]
    pub duration: Option<Duration>,
    /// Time at the first rate before measuring, reported apart
    #[arg(long, value_name = "TIME", value_parser = units::duration, allow_hyphen_values = true)]
    pub warmup: Option<Duration>,
    /// Send part I, from 0, of a load that N processes share. Rates and counts are the totals
    #[arg(long, value_name = "I/N", value_parser = worker)]
    pub worker: Option<LoadPart>,
    /// Start at this time, as Unix seconds or as 2030-01-31T12:00:00Z
    #[arg(long, value_name = "TIME", value_parser = timestamp)]
    pub start_at: Option<SystemTime>,
}

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Records")]
#[command(group = clap::ArgGroup::new("samples").conflicts_with_all(["record_size", "payload", "compression_ratio"]))]
pub struct RecordArgs {
    /// The size of values: 1KiB, a range 100..500, or weights 100:9,10KiB:1 [default: 100]
    #[arg(long, value_name = "SIZE")]
    pub record_size: Option<ValueSizes>,
    /// What values hold [default: letters]
    #[arg(long, value_name = "KIND")]
    pub payload: Option<PayloadKind>,
    /// Make values that --compression shrinks by this factor
    #[arg(long, value_name = "X", value_parser = factor, conflicts_with = "payload")]
    pub compression_ratio: Option<f64>,
    /// Text: a value for each line that is not empty, in order, repeated as needed
    #[arg(long, value_name = "FILE", group = "samples")]
    pub payload_file: Option<PathBuf>,
    /// Records with keys, headers and binary values, in JSON Lines, as `sample` writes them
    #[arg(long, value_name = "FILE", group = "samples")]
    pub sample_file: Option<PathBuf>,
    /// Copy the latest records of this topic, on the same cluster
    #[arg(long, value_name = "NAME", group = "samples")]
    pub sample_topic: Option<String>,
    /// Add this header to every record. Repeatable
    #[arg(long, value_name = "NAME=VALUE")]
    pub header: Vec<String>,
    /// none, sequential, or for N distinct keys sequential:N, uniform:N or zipf:N [default: none,
    /// or those of the samples]
    #[arg(long, value_name = "KIND")]
    pub keys: Option<Keys>,
    /// For values, keys and arrivals
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// Read the load back, and count lost, duplicated, reordered and aborted but visible records
    #[arg(long)]
    pub verify: bool,
}

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Producers")]
pub struct ProducerArgs {
    /// none, gzip, snappy, lz4 or zstd [default: none]
    #[arg(long, value_name = "CODEC", value_parser = codec)]
    pub compression: Option<Compression>,
    /// 0, 1 or all. Only the last is idempotent [default: all]
    #[arg(long, value_name = "ACKS", value_parser = acks)]
    pub acks: Option<String>,
    /// How long a batch waits to fill, such as 200us [default: 0]
    #[arg(long, value_name = "TIME", value_parser = units::duration, allow_hyphen_values = true)]
    pub linger: Option<Duration>,
    /// The size at which a batch is full [default: 256KiB, or under 16KiB with acks=0]
    #[arg(long, value_name = "SIZE", value_parser = units::size)]
    pub batch_size: Option<usize>,
    /// I/O threads of each producer [default: 1]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=256))]
    pub shards: Option<u16>,
    /// Threads that generate records [default: 1, or for a workload up to one for each core]
    #[arg(long, value_name = "N")]
    #[arg(value_parser = value_parser!(u32).range(1..=i64::from(MAX_THREADS)))]
    pub threads: Option<u32>,
    /// Each thread has a local producer, and does its I/O
    #[arg(long)]
    pub local: bool,
    /// Producers that share the load, each with its own id, connections and buffer [default: 1]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=i64::from(MAX_CLIENTS)))]
    pub producers: Option<u32>,
    /// auto, uring or epoll [default: auto]
    #[arg(long, value_name = "KIND", value_parser = io)]
    pub io: Option<Io>,
}

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Transactions")]
pub struct TransactionArgs {
    /// Send in transactions. Workers and producers each add a suffix to the id
    #[arg(long, value_name = "ID")]
    pub transactional_id: Option<String>,
    /// Records in each transaction
    #[arg(long, value_name = "N", value_parser = units::count, conflicts_with = "txn_duration")]
    pub txn_records: Option<u64>,
    /// How long each transaction is open [default: 100ms]
    #[arg(long, value_name = "TIME", value_parser = units::positive_duration)]
    #[arg(allow_hyphen_values = true)]
    pub txn_duration: Option<Duration>,
    /// The share of transactions to abort, evenly spread, such as 0.1 or 10%
    #[arg(long, value_name = "SHARE", value_parser = units::ratio)]
    pub abort_ratio: Option<f64>,
    /// Write units of N consecutive records through an atomic writer, which groups their commits
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=10_000))]
    #[arg(conflicts_with_all = ["txn_records", "txn_duration", "abort_ratio", "local"])]
    pub atomic: Option<u32>,
    /// Callers that each write one unit after another [default: 256]
    #[arg(long, value_name = "C", requires = "atomic")]
    #[arg(value_parser = value_parser!(u32).range(1..=100_000))]
    pub callers: Option<u32>,
}

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Consumers")]
pub struct ConsumerArgs {
    /// Read each record this many times during the load [default: 0, or 1 with --consumers]
    #[arg(long, value_name = "S")]
    #[arg(value_parser = value_parser!(u32).range(..=i64::from(MAX_SUBSCRIPTIONS)))]
    pub subscriptions: Option<u32>,
    /// Readers that share the partitions in each subscription [default: 1]
    #[arg(long, value_name = "C")]
    #[arg(value_parser = value_parser!(u32).range(1..=i64::from(MAX_CLIENTS)))]
    pub consumers: Option<u32>,
    /// Whether readers wait for commits [default: read_committed]
    #[arg(long, value_name = "LEVEL")]
    pub isolation: Option<Isolation>,
    /// fetch.min.bytes, fetch.max.bytes, fetch.max.wait.ms or max.partition.fetch.bytes. Repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    pub consumer_property: Vec<(String, String)>,
    /// Pause the readers until they are this far behind, such as 10GB or 5m, and measure the drain.
    /// --duration counts from the drain's end
    #[arg(long, value_name = "SIZE|TIME", value_parser = backlog)]
    #[arg(conflicts_with_all = ["records", "steps", "ramp", "worker"])]
    pub backlog: Option<BacklogSize>,
}

/// How far behind each subscription is to fall.
#[derive(Clone, Copy)]
pub enum BacklogSize {
    Bytes(f64),
    Time(Duration),
}

fn backlog(text: &str) -> Result<BacklogSize, String> {
    if !text.ends_with('B') {
        let time = units::positive_duration(text).map(BacklogSize::Time);
        return time.map_err(|why| format!("{why}; a size ends in B, as in 10GB"));
    }
    match units::size(text)? {
        0 => Err("must be above zero".into()),
        bytes => Ok(BacklogSize::Bytes(bytes as f64)),
    }
}

/// As a flag spells it.
pub fn name_of(value: &impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
}

pub fn acks(text: &str) -> Result<String, String> {
    match text {
        "0" | "1" | "all" | "-1" => Ok(text.into()),
        _ => Err("expected 0, 1 or all".into()),
    }
}

pub fn codec(text: &str) -> Result<Compression, String> {
    match text {
        "none" => Ok(Compression::None),
        "gzip" => Ok(Compression::Gzip),
        "snappy" => Ok(Compression::Snappy),
        "lz4" => Ok(Compression::Lz4),
        "zstd" => Ok(Compression::Zstd),
        _ => Err("expected none, gzip, snappy, lz4 or zstd".into()),
    }
}

fn io(text: &str) -> Result<Io, String> {
    match text {
        "auto" => Ok(Io::Auto),
        "uring" => Ok(Io::Uring),
        "epoll" => Ok(Io::Epoll),
        _ => Err("expected auto, uring or epoll".into()),
    }
}

fn pair(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok((key.trim().into(), value.trim().into()))
}

fn of_topic<T>(text: &str, parse: fn(&str) -> Result<T, String>) -> Result<(String, T), String> {
    let (name, value) = text.split_once('=').ok_or("expected the topic's name, and then =")?;
    Ok((name.trim().into(), parse(value)?))
}

fn ramp(text: &str) -> Result<(Rate, Rate), String> {
    let (from, to) = text.split_once("..").ok_or("expected two rates, as in 1k..50k")?;
    Ok((units::rate(from)?, units::rate(to)?))
}

fn factor(text: &str) -> Result<f64, String> {
    let factor = text.strip_suffix('x').unwrap_or(text).parse().ok();
    factor.filter(|factor| (1.0..=1000.0).contains(factor)).ok_or("must be from 1 to 1000".into())
}

fn worker(text: &str) -> Result<LoadPart, String> {
    let numbers = text.split_once('/').and_then(|(i, n)| i.parse().ok().zip(n.parse().ok()));
    match numbers {
        Some((index, of)) if index < of && of <= MAX_WORKERS => Ok(LoadPart { index, of }),
        _ => Err(format!("expected I/N, with I from 0 to N - 1 and N at most {MAX_WORKERS}")),
    }
}

fn timestamp(text: &str) -> Result<SystemTime, String> {
    let unix = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    (unix.and_then(|since| SystemTime::UNIX_EPOCH.checked_add(since)))
        .or_else(|| humantime::parse_rfc3339(text).ok())
        .ok_or_else(|| "expected Unix seconds, or a UTC time such as 2030-01-31T12:00:00Z".into())
}
