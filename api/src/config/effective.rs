//! The configuration as it takes effect, safe to print.

use std::fmt;
use std::time::Duration;

use kring_engine::config::KeyHash;
use kring_engine::security::{HIDDEN, shown_id};

use super::address;
use super::dialect::DIALECT;
use super::fields::Config;
use super::values::{ACKS, CODECS, IO, name_of};
use crate::Partitioner;

impl Config {
    /// Every setting, defaults included, by its property's name. Secrets read `[hidden]`.
    pub fn effective(&self) -> Vec<(String, String)> {
        let s = self.unchecked();
        let or_default = |size: Option<usize>| size.map_or("-1".into(), |size| size.to_string());
        let brokers = if address::is_quotable(&self.bootstrap) { &self.bootstrap } else { HIDDEN };
        let cores = Vec::from_iter(s.cores.iter().map(usize::to_string));
        let rows = [
            ("bootstrap.servers", brokers.into()),
            ("client.id", shown_id(&s.client_id).into()),
            ("enable.metrics.push", s.push_metrics.to_string()),
            ("acks", name_of(s.acks, ACKS).into()),
            ("enable.idempotence", s.idempotence.to_string()),
            ("retries", s.retries.to_string()),
            ("max.in.flight.requests.per.connection", s.max_in_flight.to_string()),
            ("kring.grow.limits", s.grow_limits.to_string()),
            ("kring.keep.order", s.keep_order.to_string()),
            ("kring.stop.on.failure", s.stop_on_failure.to_string()),
            ("partitioner", partitioner_name(&s.partitioner).into()),
            ("kring.sticky.partitioning", s.sticky_partitioning.to_string()),
            ("allow.auto.create.topics", s.auto_create_topics.to_string()),
            ("compression.type", name_of(s.compression, CODECS).into()),
            ("compression.level", s.compression_level.unwrap_or(-1).to_string()),
            ("linger.ms", millis(s.linger)),
            ("batch.size", s.batch_size.to_string()),
            ("max.request.size", s.max_request_size.to_string()),
            ("kring.max.record.size", s.max_record_size.to_string()),
            ("buffer.memory", s.memory_budget.to_string()),
            ("delivery.timeout.ms", millis(s.delivery_timeout)),
            ("max.block.ms", millis(s.admission_timeout.unwrap_or(s.delivery_timeout))),
            ("request.timeout.ms", millis(s.request_timeout)),
            ("kring.ack.timeout.ms", millis(s.ack_timeout.unwrap_or(s.request_timeout))),
            ("socket.connection.setup.timeout.ms", millis(s.connect_timeout)),
            ("kring.missing.topic.timeout.ms", millis(s.missing_topic_timeout)),
            ("kring.exit.timeout.ms", millis(s.exit_timeout)),
            ("retry.backoff.ms", millis(s.retry_backoff)),
            ("retry.backoff.max.ms", millis(s.retry_backoff_max)),
            ("reconnect.backoff.ms", millis(s.reconnect_backoff)),
            ("reconnect.backoff.max.ms", millis(s.reconnect_backoff_max)),
            ("metadata.max.age.ms", millis(s.metadata_max_age)),
            ("metadata.max.idle.ms", millis(s.metadata_max_idle)),
            ("connections.max.idle.ms", millis(s.idle_timeout)),
            ("transactional.id", shown_id(self.transactional_id().unwrap_or_default()).into()),
            ("transaction.timeout.ms", millis(s.transaction_timeout)),
            ("kring.explicit.add", s.explicit_add.map_or("auto".into(), |on| on.to_string())),
            ("kring.shards", s.shards.to_string()),
            ("kring.cores", cores.join(",")),
            ("kring.io", name_of(s.io, IO).into()),
            ("kring.spin.ms", millis(s.spin)),
            ("kring.keepalive.ms", millis(s.keepalive.unwrap_or_default())),
            ("send.buffer.bytes", or_default(s.send_buffer)),
            ("receive.buffer.bytes", or_default(s.receive_buffer)),
        ];
        let rows = rows.into_iter().map(|(key, value)| (key.into(), value));
        rows.chain(self.security_keys.effective(&s.security)).collect()
    }
}

/// One `key=value` on each line.
impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Its names are of both clients, so it reads back only with this.
        writeln!(f, "{DIALECT}=both")?;
        self.effective().iter().try_for_each(|(key, value)| {
            let plain = !value.contains(char::is_control);
            if plain { writeln!(f, "{key}={value}") } else { writeln!(f, "{key}={value:?}") }
        })
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Config ")?;
        f.debug_map().entries(self.effective()).finish()
    }
}

fn millis(time: Duration) -> String {
    (time.as_nanos() as f64 / 1e6).to_string()
}

fn partitioner_name(partitioner: &Partitioner) -> &'static str {
    match partitioner {
        Partitioner::Murmur2 => "murmur2_random",
        Partitioner::Crc32 => "consistent_random",
        Partitioner::Fnv1a => "fnv1a_random",
        Partitioner::IgnoreKeys => "random",
        Partitioner::Always(KeyHash::Murmur2) => "murmur2",
        Partitioner::Always(KeyHash::Crc32) => "consistent",
        Partitioner::Always(KeyHash::Fnv1a) => "fnv1a",
        _ => "custom",
    }
}
