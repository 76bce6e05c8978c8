//! Settings that follow from others unless they are chosen, in whichever order those were given.

use std::time::Duration;

use kring_engine::Settings;
use kring_engine::config::MAX_IN_FLIGHT;
use kring_engine::record::header::HEADER_LEN;

use super::check::{LONGEST, MAX_RECORD_SIZE};
use super::dialect::Dialect;
use super::problem::Problem;
use crate::{Acks, Compression, Partitioner};

/// Java's default `batch.size`. Unlike ours, it counts the batch's header.
const JAVA_BATCH_SIZE: usize = 16 << 10;

pub(super) const MURMUR2_NOTICE: &str = "keys are placed by murmur2, as Java does; if librdkafka \
    has been writing these topics, set partitioner=consistent_random to keep keys on their partitions";

/// As in Java, it overrides `partitioner.ignore.keys`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum PartitionerClass {
    Default,
    RoundRobin,
    UniformSticky,
}

#[derive(Clone, Default)]
pub(super) struct ImpliedSettings {
    pub shards: Option<usize>,
    pub idempotence: Option<bool>,
    pub batch_size: Option<usize>,
    pub has_max_in_flight: bool,
    pub keep_order: Option<bool>,
    pub grow_limits: Option<bool>,
    pub delivery_timeout: Option<Duration>,
    pub max_record_size: Option<usize>,
    pub partitioner: Option<Partitioner>,
    pub class: Option<PartitionerClass>,
    pub ignore_keys: bool,
    pub sticky_partitioning: Option<bool>,
    /// Why a file leaves the partitioner undecided.
    pub undecided_by: Option<String>,
    /// Java's is our request timeout. librdkafka's binds only the broker, and its next is ours.
    pub request_timeout_key: Option<Duration>,
    pub socket_timeout: Option<Duration>,
    /// Other clients have one limit for requests, batches and records.
    pub size_limit: Option<usize>,
    pub gzip_level: Option<i32>,
    pub zstd_level: Option<i32>,
    /// A key set acks, retries or the requests in flight. Files that do so rarely mention
    /// idempotence, since other clients then turn it off (KIP-679).
    pub delivery_keys: bool,
    /// The first key that `set` got and that only librdkafka has.
    pub librdkafka_key: Option<String>,
    /// `None` if neither a file nor the environment was read.
    pub file_dialect: Option<Dialect>,
    /// The key that shows that the dialect is librdkafka's.
    pub dialect_shown_by: String,
}

impl ImpliedSettings {
    pub fn applied_to(&self, base: &Settings, is_transactional: bool) -> Settings {
        let mut s = base.clone();
        s.shards = self.shards.unwrap_or(s.cores.len().max(1));
        s.retry_backoff_max = s.retry_backoff_max.max(s.retry_backoff);
        s.reconnect_backoff_max = s.reconnect_backoff_max.max(s.reconnect_backoff);

        s.idempotence = self.idempotence.unwrap_or(s.idempotence);
        if self.delivery_keys && self.idempotence.is_none() {
            s.idempotence = is_transactional || s.acks == Acks::All && s.retries > 0;
            if s.idempotence {
                s.max_in_flight = s.max_in_flight.min(MAX_IN_FLIGHT);
            }
        }

        s.keep_order = self.keep_order.unwrap_or(true) || s.idempotence || s.stop_on_failure;

        if self.socket_timeout.is_some() || self.file_dialect == Some(Dialect::Librdkafka) {
            s.ack_timeout = s.ack_timeout.or(self.request_timeout_key);
            let enough = s.request_timeout.max(self.request_timeout_key.unwrap_or_default());
            s.request_timeout = self.socket_timeout.unwrap_or(enough);
        } else {
            s.request_timeout = self.request_timeout_key.unwrap_or(s.request_timeout);
        }
        let one_attempt = s.linger.saturating_add(s.request_timeout).min(LONGEST);
        s.delivery_timeout = self.delivery_timeout.unwrap_or(s.delivery_timeout.max(one_attempt));

        s.batch_size = self.batch_size.unwrap_or(default_batch_size(&s));
        let has_limit = self.batch_size.is_some() || self.has_max_in_flight;
        s.grow_limits = self.grow_limits.unwrap_or(!has_limit);
        if let Some(limit) = self.size_limit {
            s.batch_size = s.batch_size.min(limit);
            s.max_record_size = limit.min(MAX_RECORD_SIZE);
        }
        s.max_record_size = self.max_record_size.unwrap_or(s.max_record_size);

        s.compression_level = match s.compression {
            Compression::Gzip => {
                // librdkafka's levels reach 12 for every codec.
                let capped = |level| if matches!(level, 10..=12) { 9 } else { level };
                self.gzip_level.or(s.compression_level).map(capped)
            }
            Compression::Zstd => self.zstd_level.or(s.compression_level),
            _ => s.compression_level,
        };
        let is_in_turn = self.class == Some(PartitionerClass::RoundRobin);
        s.sticky_partitioning = self.sticky_partitioning.unwrap_or(!is_in_turn);
        s.partitioner = match (&self.partitioner, self.file_dialect) {
            _ if self.class == Some(PartitionerClass::Default) => Partitioner::Murmur2,
            _ if self.class.is_some() => Partitioner::IgnoreKeys,
            _ if self.ignore_keys => Partitioner::IgnoreKeys,
            (Some(chosen), _) => chosen.clone(),
            (None, Some(Dialect::Librdkafka)) => Partitioner::Crc32,
            (None, _) => s.partitioner,
        };
        s
    }

    /// `settings` is what [`Self::applied_to`] made of `base`.
    pub fn notices(&self, base: &Settings, settings: &Settings) -> impl Iterator<Item = String> {
        let idempotence = (!settings.idempotence && self.idempotence.is_none()).then_some(
            "idempotence is off, since it needs acks=all and retries: a record that is sent \
             again may be duplicated; set enable.idempotence=false to confirm",
        );
        let in_flight = (settings.max_in_flight < base.max_in_flight).then_some(
            "requests in flight are capped at 5 for idempotence; set enable.idempotence=false \
             for more",
        );
        let others = [idempotence, in_flight].into_iter().flatten().map(String::from);
        self.partitioner_notice().into_iter().chain(others)
    }

    /// Single keys may come from a program that has placed its records by either hash.
    pub fn check_partitioner(&self) -> Result<(), Problem> {
        let has_dialect = matches!(self.file_dialect, Some(Dialect::Java | Dialect::Librdkafka));
        let of_key = self.librdkafka_key.as_ref().filter(|_| !has_dialect).map(|key| {
            format!(
                "{key} is librdkafka's key, and that client places keys on other partitions, so"
            )
        });
        match self.undecided_by.clone().or(of_key) {
            Some(why) if !self.has_partitioner() => Err(format!(
                "{why} choose a partitioner: partitioner=murmur2_random keeps kring's placement, \
                 which is Java's, and partitioner=consistent_random is librdkafka's default"
            )),
            _ => Ok(()),
        }
    }

    fn has_partitioner(&self) -> bool {
        self.partitioner.is_some() || self.class.is_some() || self.ignore_keys
    }

    fn partitioner_notice(&self) -> Option<String> {
        match self.file_dialect {
            _ if self.has_partitioner() => None,
            Some(Dialect::Java) | None => None,
            Some(Dialect::Librdkafka) => Some(format!(
                "{} shows that the properties are in librdkafka's dialect, so keys are placed by \
                 CRC32; set partitioner=murmur2_random to place them as Java does",
                self.dialect_shown_by
            )),
            Some(Dialect::Either) => Some(MURMUR2_NOTICE.into()),
        }
    }
}

/// With acks=0 no reply says that a batch was too large, so ours are no larger than Java's.
fn default_batch_size(s: &Settings) -> usize {
    let records = JAVA_BATCH_SIZE - HEADER_LEN;
    match (s.acks, s.compression) {
        (Acks::None, Compression::None) => records,
        // A codec enlarges what it cannot compress. Java allows 5% for that too.
        (Acks::None, _) => records * 100 / 105,
        _ => s.batch_size,
    }
}
