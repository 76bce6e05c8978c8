//! librdkafka through the rdkafka crate: `BaseProducer`, or `FutureProducer` with `--future`.
//! With `--handles` it sends through topic handles, and takes `--topics N` and `--threads N`.
//! With `--offsets GROUP`, each transaction also commits an offset for that group.

mod base;
mod future;
mod handle;

use harness::{Arguments, Load, Mode, Result};
use rdkafka::ClientConfig;

fn main() -> Result<()> {
    let mut args = Arguments::from_env();
    let future = args.contains("--future");
    let handles = !future && args.contains("--handles");
    let (mut topics, mut threads) = (0, 1);
    if handles {
        topics = args.opt_value_from_str("--topics")?.unwrap_or(1);
        threads = args.opt_value_from_str("--threads")?.unwrap_or(1);
    }
    let group = args.opt_value_from_str("--offsets")?;
    let load = Load::parse(args)?;
    if handles && load.mode != Mode::Flat {
        return Err("--handles has only the mode flat".into());
    }

    // A future is ready just before its record leaves the queue, so that queue needs slack.
    let queue = if future { 2 * load.outstanding } else { load.outstanding };
    let mut settings = vec![
        ("enable.idempotence", "true".into()),
        ("acks", "all".into()),
        ("partitioner", "murmur2_random".into()),
        ("linger.ms", (load.linger.as_secs_f64() * 1e3).to_string()),
        ("batch.size", load.batch.to_string()),
        ("queue.buffering.max.messages", queue.to_string()),
        ("compression.type", load.compression.clone()),
        ("socket.nagle.disable", "true".into()),
    ];
    if load.compression == "zstd" {
        settings.push(("compression.level", "1".into()));
    }

    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", &load.bootstrap);
    if let Some(ca) = &load.ca {
        config.set("security.protocol", "ssl").set("ssl.ca.location", ca);
    }
    if load.mode == Mode::Txn {
        config.set("transactional.id", load.transactional_id());
    }
    let mut described = format!("librdkafka {}", rdkafka::util::get_rdkafka_version().1);
    for (key, value) in settings {
        described += &format!(" {key}={value}");
        config.set(key, value);
    }
    if future {
        return future::run(&load, &config, &described);
    }
    described += &format!(" topic_handles={topics} threads={threads}");
    base::run(&load, &config, &load.topics(topics), threads, group, &described)
}
