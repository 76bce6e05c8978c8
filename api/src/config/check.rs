//! The limits on each setting, and the rules between them.

use std::fmt::Debug;
use std::ops::RangeInclusive;
use std::time::Duration;

use kring_engine::Settings;
use kring_engine::config::MAX_IN_FLIGHT;
use kring_engine::record::codec::Compressor;

use super::problem::invalid;
use crate::{Acks, Error};

/// Kafka carries times as 32-bit counts of milliseconds. This is nearly 25 days.
pub(super) const LONGEST: Duration = Duration::from_millis(i32::MAX as u64);
pub(super) const MAX_BATCH_SIZE: usize = 64 << 20;
/// For a request, and for a socket's buffer.
pub(super) const MAX_BUFFER: usize = 1 << 30;
pub(super) const MAX_REQUESTS: usize = 1_000_000;
pub(super) const BUDGETS: RangeInclusive<u64> = 64 << 10..=1 << 42;
pub(super) const MAX_RECORD_SIZE: usize = 512 << 20;
pub(super) const MAX_CORE: usize = 1023;
pub(super) const MAX_SHARDS: usize = 256;
const MAX_STRING: usize = i16::MAX as usize;

pub(super) fn check(settings: &Settings) -> Result<(), Error> {
    check_sizes(settings)?;
    check_times(settings)?;
    check_idempotence(settings)?;
    Compressor::new(settings.compression, settings.compression_level)?;
    check_cores(settings)
}

fn check_sizes(s: &Settings) -> Result<(), Error> {
    within("the length of client_id", s.client_id.len(), 0..=MAX_STRING)?;
    if s.cores.len() > MAX_SHARDS {
        return Err(invalid(format!(
            "cores (kring.cores) lists more than {MAX_SHARDS}, the limit on shards"
        )));
    }
    within("shards (kring.shards)", s.shards, 1..=MAX_SHARDS)?;
    within(
        "max_in_flight (max.in.flight.requests.per.connection)",
        s.max_in_flight,
        1..=MAX_REQUESTS,
    )?;
    within("max_request_size (max.request.size)", s.max_request_size, 1..=MAX_BUFFER)?;
    within("batch_size (batch.size)", s.batch_size, 1..=MAX_BATCH_SIZE)?;
    within("max_record_size (kring.max.record.size)", s.max_record_size, 1..=MAX_RECORD_SIZE)?;
    within("memory_budget (buffer.memory)", s.memory_budget as u64, BUDGETS)?;
    for (name, size) in [
        ("send_buffer (send.buffer.bytes)", s.send_buffer),
        ("receive_buffer (receive.buffer.bytes)", s.receive_buffer),
    ] {
        size.map_or(Ok(()), |size| within(name, size, 1..=MAX_BUFFER))?;
    }
    Ok(())
}

fn check_times(s: &Settings) -> Result<(), Error> {
    for (name, time) in [
        ("delivery_timeout (delivery.timeout.ms)", s.delivery_timeout),
        ("request_timeout (request.timeout.ms)", s.request_timeout),
        ("connect_timeout (socket.connection.setup.timeout.ms)", s.connect_timeout),
        ("ack_timeout (kring.ack.timeout.ms)", s.ack_timeout.unwrap_or(LONGEST)),
        ("metadata_max_idle (metadata.max.idle.ms)", s.metadata_max_idle),
        ("idle_timeout (connections.max.idle.ms)", s.idle_timeout),
        ("transaction_timeout (transaction.timeout.ms)", s.transaction_timeout),
    ] {
        within(name, time, Duration::from_millis(1)..=LONGEST)?;
    }
    for (name, time) in [
        ("linger", s.linger),
        ("metadata_max_age", s.metadata_max_age),
        ("admission_timeout", s.admission_timeout.unwrap_or_default()),
        ("missing_topic_timeout", s.missing_topic_timeout),
        ("exit_timeout", s.exit_timeout),
        ("retry_backoff", s.retry_backoff),
        ("retry_backoff_max", s.retry_backoff_max),
        ("reconnect_backoff", s.reconnect_backoff),
        ("reconnect_backoff_max", s.reconnect_backoff_max),
        ("spin", s.spin),
    ] {
        within(name, time, Duration::ZERO..=LONGEST)?;
    }
    if let Some(idle) = s.keepalive {
        // The range of the kernel's TCP_KEEPIDLE.
        within(
            "keepalive (kring.keepalive.ms)",
            idle,
            Duration::from_secs(1)..=Duration::from_secs(32_767),
        )?;
    }
    if s.linger >= s.delivery_timeout {
        return Err(invalid(format!(
            "linger ({:?}) must be shorter than delivery_timeout ({:?}), or records expire unsent",
            s.linger, s.delivery_timeout
        )));
    }
    Ok(())
}

fn check_idempotence(s: &Settings) -> Result<(), Error> {
    let need = if !s.idempotence {
        return Ok(());
    } else if s.acks != Acks::All {
        "acks=all"
    } else if s.retries == 0 {
        "retries of at least 1"
    } else if s.max_in_flight > MAX_IN_FLIGHT {
        "max_in_flight of at most 5"
    } else {
        return Ok(());
    };
    Err(invalid(format!(
        "idempotence needs {need}; set that, or turn idempotence off (enable.idempotence=false)"
    )))
}

fn check_cores(s: &Settings) -> Result<(), Error> {
    if !s.cores.is_empty() && s.cores.len() != s.shards {
        return Err(invalid(format!(
            "shards is {} but cores lists {}; give one core for each shard, or leave shards unset",
            s.shards,
            s.cores.len()
        )));
    }
    for (index, core) in s.cores.iter().enumerate() {
        within("an entry of cores", *core, 0..=MAX_CORE)?;
        if s.cores[..index].contains(core) {
            return Err(invalid(format!("cores lists {core} twice; give each shard its own core")));
        }
    }
    Ok(())
}

fn within<T: PartialOrd + Debug>(
    name: &str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<(), Error> {
    if range.contains(&value) {
        return Ok(());
    }
    let (least, most) = range.into_inner();
    Err(invalid(format!("{name} is {value:?}; it must be from {least:?} to {most:?}")))
}
