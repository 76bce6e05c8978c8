//! Files for Java, against its `ProducerConfig`.

use std::fs;

use fastrand::Rng;
use kring_tests::kafka::{Java, Version};
use serde_json::json;

use super::{Choice, Effective, SEEDS, assert_same, pick, some, within};

const NEVER: i64 = i32::MAX as i64;
const ROUND_ROBIN: &str = "org.apache.kafka.clients.producer.RoundRobinPartitioner";

const ALWAYS: &[Choice] = &[
    (
        "bootstrap.servers",
        "a:1|a:1, b_2:2|http://a:1,PLAINTEXT://b:2|SSL://a:1|[::1]:1|fd00::1:9092",
    ),
    // Either of them shows whose file it is.
    ("key.serializer|value.serializer", "org.apache.kafka.common.serialization.StringSerializer"),
];

#[rustfmt::skip]
const SETTINGS: &[Choice] = &[
    ("client.id", "a|a b|k${z:9}w|a\\tb|\\u00e9|${file:FILE:name}-${env:CARGO_PKG_NAME}"),
    ("acks", "all|-1|1|0|all  "),
    ("enable.idempotence", "true|false|TRUE|False"),
    ("retries", "0|+3|010|2147483647"),
    ("max.in.flight.requests.per.connection", "1|5"),
    ("transactional.id", "payments|${file:FILE:name}"),
    ("partitioner.ignore.keys", "true|false"),
    ("partitioner.class", "org.apache.kafka.clients.producer.RoundRobinPartitioner|\
        org.apache.kafka.clients.producer.internals.DefaultPartitioner"),
    ("compression.type", "none|gzip|zstd|lz4"),
    ("compression.gzip.level", "1|9|-1"),
    ("compression.zstd.level", "-5|3|22"),
    ("linger.ms", "0|5|${file:FILE:number}"),
    ("batch.size", "0|16384|2147483647"),
    ("max.request.size", "1000|1048576|2147483647"),
    ("buffer.memory", "32768|33554432|9223372036854775807"),
    ("delivery.timeout.ms", "200000|2147483647"),
    ("request.timeout.ms", "1|5000|60000"),
    ("max.block.ms", "0|9223372036854775807"),
    ("metadata.max.age.ms", "0|180000"),
    ("metadata.max.idle.ms", "5000"),
    ("connections.max.idle.ms", "-1|-5|180000"),
    ("retry.backoff.ms", "0|500"),
    ("reconnect.backoff.ms", "0|500"),
    ("transaction.timeout.ms", "900000"),
    ("send.buffer.bytes", "-1|131072|2147483647"),
    ("security.protocol", "PLAINTEXT|SSL|sasl_plaintext|SASL_SSL"),
    ("ssl.endpoint.identification.algorithm", "|https|HTTPS"),
    ("ssl.enabled.protocols", "TLSv1.3|TLSv1.2,TLSv1.1"),
    ("ssl.key.password", "unused"),
];

const LOGIN: &[Choice] = &[
    ("sasl.mechanism", "PLAIN"),
    (
        "sasl.jaas.config",
        "a.PlainLoginModule required username=\"a\" password=\"k${z:9}w\";|\
         a.PlainLoginModule required \\\n  password='${file:FILE:name}' username=b debug=true;",
    ),
];

/// Java takes no notice of any of these.
#[rustfmt::skip]
const LEFTOVERS: &[Choice] = &[
    ("request.required.acks|topic.acks", "1|0"),
    ("message.send.max.retries|max.in.flight", "0|1"),
    ("enable.ssl.certificate.verification|allow.auto.create.topics", "false"),
    ("partitioner", "consistent_random|fnv1a"),
    ("compression.codec", "snappy"),
    ("metadata.broker.list", "elsewhere:1"),
    ("sasl.username|sasl.password|sasl.mechanisms|ssl.ca.location", "other"),
    ("socket.timeout.ms|queue.buffering.max.ms|message.timeout.ms|sticky.partitioning.linger.ms", "0|7"),
    ("zookeeper.connect|shop.region|topic|group.id|schema.registry.url", "a"),
];

const PROVIDERS: &str = "config.providers=file,env
    config.providers.file.class=org.apache.kafka.common.config.provider.FileConfigProvider
    config.providers.env.class=org.apache.kafka.common.config.provider.EnvVarConfigProvider\n";

#[test]
#[ignore = "needs Java: run scripts/test kafka"]
fn a_file_that_java_loads_gives_the_same_settings() {
    let secrets = tempfile::NamedTempFile::new().unwrap();
    fs::write(&secrets, "name = from a file\nnumber: 7").unwrap();
    let mut loaded = 0;
    for seed in 0..SEEDS {
        let random = &mut Rng::with_seed(seed);
        let mut entries = [(ALWAYS, 1), (SETTINGS, 4), (LOGIN, 1), (LEFTOVERS, 3)]
            .map(|(choices, one_in)| some(random, choices, one_in))
            .concat();
        random.shuffle(&mut entries);
        let mut file = String::from(if random.bool() { PROVIDERS } else { "" });
        for (key, value) in &entries {
            let value = value.replace("FILE", secrets.path().to_str().unwrap());
            file.extend([key, pick(random, "=| = |: | "), &value, pick(random, "\n|\r\n|\n# a\n")]);
        }
        // Only 3.9 has DefaultPartitioner.
        let java = Java::new([Version::V4_4, Version::V3_9][seed as usize % 2], "");
        if let Ok(theirs) = java.call("settings.load", json!({"file": file})) {
            let is_set = |key: &str| entries.iter().any(|(own, _)| *own == key);
            assert_same(&file, &effective(&serde_json::from_value(theirs).unwrap(), is_set));
            loaded += 1;
        }
    }
    assert!(loaded > SEEDS / 2, "Java loaded only {loaded} files");
}

/// What must be the same whether or not the file sets it, and then what has another default.
fn effective(java: &Effective, is_set: impl Fn(&str) -> bool) -> Effective {
    let protocol = java["security.protocol"].to_uppercase();
    let jaas = |name| java.get(&format!("jaas.{name}"));
    let class = java["partitioner.class"].trim_start_matches("class ");
    let ignores_keys =
        class == ROUND_ROBIN || class == "null" && java["partitioner.ignore.keys"] == "true";
    let checks_name = !java["ssl.endpoint.identification.algorithm"].is_empty();
    let mut all = vec![
        ("acks", java["acks"].replace("-1", "all")),
        ("partitioner", if ignores_keys { "random" } else { "murmur2_random" }.into()),
        ("kring.sticky.partitioning", (class != ROUND_ROBIN).to_string()),
        ("allow.auto.create.topics", "true".into()),
        ("transactional.id", java["transactional.id"].replace("null", "")),
        (
            "login",
            jaas("username")
                .zip(jaas("password"))
                .map(|(a, b)| format!("\0{a}\0{b}"))
                .unwrap_or_default(),
        ),
        (
            "verifies",
            if protocol.ends_with("SSL") { format!("[true, {checks_name}]") } else { "".into() },
        ),
        ("security.protocol", protocol),
    ];
    let same =
        ["bootstrap.servers", "enable.idempotence", "compression.type", "request.timeout.ms"];
    all.extend(same.map(|key| (key, java[key].clone())));

    let request = if is_set("max.request.size") { &java["max.request.size"] } else { "67108864" };
    let level = format!("compression.{}.level", java["compression.type"]);
    all.extend(is_set(&level).then(|| ("compression.level", java[&level].clone())));
    for key in SETTINGS.iter().map(|(key, _)| *key).filter(|key| is_set(key)) {
        let value = &java[key];
        all.push((
            key,
            match key {
                "batch.size" => within(value, 1, request.parse::<i64>().unwrap().min(64 << 20)),
                "max.request.size" | "send.buffer.bytes" => within(value, -1, 1 << 30),
                "buffer.memory" => within(value, 64 << 10, 1 << 42),
                "connections.max.idle.ms" if value.starts_with('-') => NEVER.to_string(),
                _ if key.ends_with(".ms") => within(value, 0, NEVER),
                "client.id" | "retries" | "max.in.flight.requests.per.connection" => value.clone(),
                _ => continue,
            },
        ));
    }
    all.into_iter().map(|(key, value)| (key.into(), value)).collect()
}
