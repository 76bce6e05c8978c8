//! The flags of kafka-producer-perf-test, from before Kafka 4.2 and after.

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, ValueEnum, value_parser};
use kring::Config;
use regex_lite::Regex;

use crate::exit::Failure;
use crate::load::names_brokers;
use crate::unique_id::unique_id;
use crate::units::{MAX_RATE, MIN_RATE};

const DEFAULT_TRANSACTION_MS: i64 = 3000;
const CLIENT_ID: &str = "perf-producer-client";

#[derive(clap::Args)]
#[command(group(ArgGroup::new("payload").required(true)), args_override_self = true)]
#[command(allow_negative_numbers = true, infer_long_args = true)]
pub struct PerfTestArgs {
    /// Brokers, with commas between. They override bootstrap.servers
    #[arg(long, value_name = "HOST:PORT")]
    bootstrap_server: Option<String>,
    /// The topic to write to
    #[arg(long)]
    pub topic: String,
    /// How many records to send
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    pub num_records: u64,
    /// Records per second, or -1 for no limit
    #[arg(long, value_name = "N", value_parser = throughput)]
    pub throughput: f64,
    /// Send values of this many random capital letters
    #[arg(long, value_name = "BYTES", group = "payload")]
    pub record_size: Option<usize>,
    /// Send lines of this file, picked at random
    #[arg(long, value_name = "FILE", group = "payload")]
    pub payload_file: Option<PathBuf>,
    /// Send the numbers from 0, as text
    #[arg(long, group = "payload")]
    payload_monotonic: bool,
    /// Split --payload-file where this matches, instead of into lines
    #[arg(long, value_name = "REGEX", value_parser = Regex::new)]
    pub payload_delimiter: Option<Regex>,
    /// Keys are numbers as text: none, in turn, or at random
    #[arg(long, value_name = "KIND", default_value = "none", ignore_case = true)]
    pub key_distribution: KeyDistribution,
    /// How many different keys there are
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    pub record_key_range: Option<u64>,
    /// Seeds the random values and keys
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub random_seed: i64,
    /// Producer properties. They override the file
    #[arg(long, visible_alias = "producer-props", value_name = "KEY=VALUE", num_args = 1..)]
    command_property: Vec<String>,
    /// A file of producer properties
    #[arg(long, visible_alias = "producer.config", value_name = "FILE")]
    command_config: Option<PathBuf>,
    /// Send in transactions, under this id
    #[arg(long, value_name = "ID")]
    transactional_id: Option<String>,
    /// Send in transactions of this length, or with 0 in none [default: 3000]
    #[arg(long, value_name = "MS")]
    transaction_duration_ms: Option<i64>,
    /// Also report the steady state, which leaves out this many records
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub warmup_records: u64,
    /// The time between progress lines
    #[arg(long, value_name = "MS", default_value_t = 5000)]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub reporting_interval: u32,
    /// Print the producer's metrics at the end
    #[arg(long)]
    pub print_metrics: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum KeyDistribution {
    None,
    Range,
    Random,
}

impl PerfTestArgs {
    pub fn check(&self) -> Result<(), Failure> {
        let complaint = match (self.key_distribution, self.record_key_range) {
            _ if self.warmup_records >= self.num_records => {
                "--warmup-records must be below --num-records"
            }
            (KeyDistribution::None, Some(_)) => "--record-key-range needs --key-distribution",
            (KeyDistribution::Range | KeyDistribution::Random, None) => {
                "--key-distribution needs --record-key-range"
            }
            _ => return Ok(()),
        };
        Err(Failure::usage(complaint))
    }

    pub fn config(&self) -> Result<Config, Failure> {
        let client = crate::load::ClientArgs {
            bootstrap_server: self.bootstrap_server.clone(),
            command_config: self.command_config.clone(),
            properties: self.command_property.clone(),
        };
        let read =
            |path: Option<&_>| path.map_or(Ok(Config::new("")), Config::from_properties_as_java);
        let set = Config::set_as_java;
        let mut config = client.config_from("--command-property", read, set)?.or_unordered();
        if self.transaction_length().is_none() {
            config = config.set("transactional.id", "")?;
        }
        if !names_brokers(&config) {
            let message = "give --bootstrap-server, or the property bootstrap.servers";
            return Err(Failure::usage(message));
        }
        let id = |config: &Config| config.effective().into_iter().find(|it| it.0 == "client.id");
        Ok(if id(&config) == id(&Config::new("")) { config.client_id(CLIENT_ID) } else { config })
    }

    /// The id, and the length of each. `None` for a load without transactions.
    pub fn transactions(&self, config: &Config) -> Result<Option<(String, Duration)>, Failure> {
        let Some(length) = self.transaction_length() else { return Ok(None) };
        let id = match self.transactional_id.as_deref().or(config.transactional_id()) {
            Some(given) => given.into(),
            None if self.transaction_duration_ms.is_none() => return Ok(None),
            None => format!("performance-producer-{:016x}{:016x}", unique_id()?, unique_id()?),
        };
        Ok(Some((id, length)))
    }

    /// In scripts for Kafka 3.9, only a positive length turns transactions on.
    fn transaction_length(&self) -> Option<Duration> {
        let millis = self.transaction_duration_ms.unwrap_or(DEFAULT_TRANSACTION_MS);
        (millis > 0).then(|| Duration::from_millis(millis as u64))
    }
}

/// No limit is an endless rate.
fn throughput(text: &str) -> Result<f64, String> {
    match text.parse() {
        Ok(..0.0) => Ok(f64::INFINITY),
        Ok(rate @ MIN_RATE..=MAX_RATE) => Ok(rate),
        _ => Err(format!("must be -1, or a number from {MIN_RATE} to {MAX_RATE}")),
    }
}
