//! The flags that shape a load. `run`, `capacity` and `sweep` share them.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use clap::value_parser;
use kring::{Compression, Io};

use super::client::ClientArgs;
use super::keys::Keys;
use super::payload::PayloadKind;
use super::plan::{Arrivals, LoadPart};
use super::sizes::ValueSizes;
use crate::units;

pub const MAX_STEPS: usize = 100;
const MAX_WORKERS: u32 = 10_000;

#[derive(clap::Args, Clone)]
#[command(allow_negative_numbers = true)]
pub struct LoadArgs {
    #[command(flatten)]
    pub client: ClientArgs,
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
}

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Topics")]
pub struct TopicArgs {
    /// Repeatable. Records go to the topics in turn
    #[arg(long, short, value_name = "NAME", value_delimiter = ',', default_value = "kring-bench")]
    pub topic: Vec<String>,
    /// Create missing topics, with this many partitions. Existing ones are never altered
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=100_000))]
    pub partitions: Option<u32>,
    /// Of the topics that are created [default: the cluster's]
    #[arg(long, value_name = "N", requires = "partitions")]
    #[arg(value_parser = value_parser!(u16).range(1..=1000))]
    pub replication_factor: Option<u16>,
    /// Of the topics that are created. Repeatable
    #[arg(long, value_name = "KEY=VALUE", requires = "partitions", value_parser = pair)]
    pub topic_config: Vec<(String, String)>,
}

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Pace")]
pub struct PaceArgs {
    /// Records per second, such as 50k [default: flat out]
    #[arg(long, value_name = "N", value_parser = units::rate, allow_hyphen_values = true)]
    pub rate: Option<f64>,
    /// Rates that each get an equal part of --duration, such as 10k,20k,40k
    #[arg(long, value_name = "RATES", value_delimiter = ',', value_parser = units::rate)]
    #[arg(conflicts_with_all = ["rate", "records"])]
    pub steps: Vec<f64>,
    /// A rate that changes evenly over --duration, such as 1k..50k
    #[arg(long, value_name = "FROM..TO", value_parser = ramp)]
    #[arg(conflicts_with_all = ["rate", "steps", "records"])]
    pub ramp: Option<(f64, f64)>,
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
    /// A value for each line that is not empty, in order, repeated as needed
    #[arg(long, value_name = "FILE")]
    #[arg(conflicts_with_all = ["record_size", "payload", "compression_ratio"])]
    pub payload_file: Option<PathBuf>,
    /// none, sequential, uniform:N or zipf:N, for N distinct keys
    #[arg(long, value_name = "KIND", default_value = "none")]
    pub keys: Keys,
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
    /// How long a batch waits to fill, such as 200us [default: 0]
    #[arg(long, value_name = "TIME", value_parser = units::duration, allow_hyphen_values = true)]
    pub linger: Option<Duration>,
    /// The size at which a batch is full [default: 256KiB, or under 16KiB with acks=0]
    #[arg(long, value_name = "SIZE", value_parser = units::size)]
    pub batch_size: Option<usize>,
    /// I/O threads of each producer [default: 1]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=256))]
    pub shards: Option<u16>,
    /// Threads that generate records
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = value_parser!(u32).range(1..=256))]
    pub threads: u32,
    /// Each thread has a local producer, and does its I/O
    #[arg(long)]
    pub local: bool,
    /// Producers that share the load, each with its own id, connections and buffer [default: 1]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=2000))]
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

fn ramp(text: &str) -> Result<(f64, f64), String> {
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
