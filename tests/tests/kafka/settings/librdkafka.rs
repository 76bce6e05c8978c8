//! Files for librdkafka, against its own configuration. This build of it has no TLS.

use fastrand::Rng;
use rdkafka::ClientConfig;

use super::{Choice, Effective, SEEDS, assert_same, pick, some, within};

const ALWAYS: &[Choice] = &[
    ("bootstrap.servers|metadata.broker.list", "a:1|10.0.0.1:1,b:2"),
    ("sasl.mechanism|sasl.mechanisms", "PLAIN"),
    ("sasl.username", "a|007"),
    ("sasl.password", "b|a\\nb|k${z:9}w|#1"),
];

#[rustfmt::skip]
const SETTINGS: &[Choice] = &[
    ("client.id", "a|010|C:\\user"),
    ("acks|request.required.acks|topic.acks|topic.request.required.acks", "all|ALL|-1|1|0|1 # leader"),
    ("retries|message.send.max.retries", "0|3|0x10|010"),
    ("max.in.flight|max.in.flight.requests.per.connection", "1|5"),
    ("partitioner|topic.partitioner", "random|consistent|consistent_random|murmur2|murmur2_random|fnv1a|fnv1a_random"),
    ("sticky.partitioning.linger.ms", "0|10"),
    ("compression.type|compression.codec", "none|gzip|lz4|LZ4|snappy"),
    ("compression.level|topic.compression.level", "-1|5|10|12"),
    ("linger.ms|queue.buffering.max.ms", "0|0.5|5ms|010|1e2"),
    ("batch.size", "1|16384|2147483647"),
    ("message.max.bytes", "1000|1000000000"),
    ("queue.buffering.max.kbytes", "1|1048576|2147483647"),
    ("message.timeout.ms|delivery.timeout.ms|topic.message.timeout.ms", "0|300000"),
    ("request.timeout.ms|topic.request.timeout.ms", "1|5000|900000"),
    ("socket.timeout.ms", "10|60000"),
    ("topic.metadata.refresh.interval.ms", "-1|60000"),
    ("metadata.max.age.ms", "180000"),
    ("retry.backoff.ms", "1|500"),
    ("allow.auto.create.topics", "true|false|t|0"),
    ("security.protocol", "plaintext|SASL_PLAINTEXT"),
    ("client.software.name|api.version.request|enable.sparse.connections|log.queue", "true"),
    ("group.id|client.rack|topic.blacklist", "a"),
];

#[test]
fn a_file_that_librdkafka_loads_gives_the_same_settings() {
    let mut loaded = 0;
    for seed in 0..SEEDS {
        let random = &mut Rng::with_seed(seed);
        let mut entries = [some(random, ALWAYS, 1), some(random, SETTINGS, 3)].concat();
        random.shuffle(&mut entries);
        let (mut file, mut config) = (String::new(), ClientConfig::new());
        for (key, value) in &entries {
            file.extend([key, "=", value, pick(random, "\n|\r\n|\n# a\n")]);
            config.set(*key, *value);
        }
        // This makes the topic's settings, which cannot be read until one is set.
        if let Ok(theirs) = config.set("queuing.strategy", "fifo").create_native_config() {
            let is_set = |name: &str| {
                let spellings = SETTINGS
                    .iter()
                    .map(|it| it.0.split('|'))
                    .find(|it| it.clone().any(|it| it == name));
                spellings.unwrap().any(|key| entries.iter().any(|(own, _)| *own == key))
            };
            assert_same(&file, &effective(|key| theirs.get(key).expect(key), is_set));
            loaded += 1;
        }
    }
    assert!(loaded > SEEDS / 2, "librdkafka loaded only {loaded} files");
}

/// What must be the same whether or not the file sets it, and then what has another default.
fn effective(get: impl Fn(&str) -> String, is_set: impl Fn(&str) -> bool) -> Effective {
    let protocol = get("security.protocol").to_uppercase();
    let login = format!("\0{}\0{}", get("sasl.username"), get("sasl.password"));
    let mut all = vec![
        ("bootstrap.servers", get("metadata.broker.list")),
        ("acks", get("request.required.acks").replace("-1", "all")),
        ("partitioner", get("partitioner")),
        ("kring.sticky.partitioning", (get("sticky.partitioning.linger.ms") != "0").to_string()),
        ("compression.type", get("compression.codec")),
        ("login", if protocol == "PLAINTEXT" { String::new() } else { login }),
        ("security.protocol", protocol),
    ];
    let never =
        |value: String| if matches!(&*value, "0" | "-1") { i32::MAX.to_string() } else { value };
    let request = if is_set("message.max.bytes") {
        get("message.max.bytes").parse().unwrap()
    } else {
        i64::MAX
    };
    for key in [
        "client.id",
        "message.send.max.retries",
        "max.in.flight.requests.per.connection",
        "compression.level",
        "queue.buffering.max.ms",
        "batch.size",
        "message.max.bytes",
        "queue.buffering.max.kbytes",
        "message.timeout.ms",
        "request.timeout.ms",
        "socket.timeout.ms",
        "retry.backoff.ms",
        "topic.metadata.refresh.interval.ms",
        "allow.auto.create.topics",
    ] {
        let value = get(key);
        all.push(match key {
            _ if !is_set(key) => continue,
            "message.send.max.retries" => ("retries", value),
            "compression.level" if get("compression.codec") != "gzip" => continue,
            "compression.level" => (key, within(&value, -1, 9)),
            "queue.buffering.max.ms" => ("linger.ms", value),
            "batch.size" => (key, within(&value, 1, request.min(64 << 20))),
            "message.max.bytes" => ("max.request.size", value),
            "queue.buffering.max.kbytes" => {
                ("buffer.memory", (value.parse::<u64>().unwrap().max(64) << 10).to_string())
            }
            "message.timeout.ms" => ("delivery.timeout.ms", never(value)),
            "request.timeout.ms" => ("kring.ack.timeout.ms", value),
            "socket.timeout.ms" => ("request.timeout.ms", value),
            "topic.metadata.refresh.interval.ms" => ("metadata.max.age.ms", never(value)),
            _ => (key, value),
        });
    }
    all.into_iter().map(|(key, value)| (key.into(), value)).collect()
}
