//! Records outside transactions: what the Java consumer reads is what was sent.

use std::collections::HashSet;
use std::time::Duration;

use bytes::Bytes;
use kring::{Acks, Compression, Delivery, ErrorKind, Fate, Record, Topic};
use kring_engine::protocol::ApiKey;
use kring_tests::kafka::{Cluster, Isolation, Outgoing, Stored, Verdict, eventually, unique};

use crate::support::{ProxiedClient, ShortTimeout, batching, connect, numbers, send, texts};

test_on!([v2, v3_9, v2_8, v2_1]:
    every_field_survives_every_codec,
    keys_land_where_the_java_producer_puts_them,
    the_brokers_append_time_is_reported,
    acks_0_and_1_deliver_in_order,
    a_batch_too_large_for_its_topic_is_split,
    a_refused_record_does_not_hold_up_the_next,
    records_wait_for_64_partitions_that_are_being_created,
    a_missing_topic_is_created_on_first_use,
    a_batch_whose_reply_is_lost_is_written_once,
    a_record_that_timed_out_cannot_displace_the_next,
);

fn awkward_records() -> Vec<Stored> {
    let mut random = fastrand::Rng::with_seed(1);
    let noise: Vec<u8> = (0..200_000).map(|_| random.u8(..)).collect();
    let prose = b"so much of the same ".repeat(10_000);
    let contents = [None, Some(&b""[..]), Some(b"\0\xff"), Some(&noise[..300])];
    let mut records = Vec::new();
    for key in contents {
        for value in contents.into_iter().chain([Some(&noise[..]), Some(&prose[..])]) {
            let offset = records.len();
            let headers = ["", "twice", "twice", "grüße"].into_iter().zip(contents);
            let headers = headers.map(|(name, value)| (name.into(), value.map(Vec::from)));
            records.push(Stored {
                partition: 1,
                offset: offset as i64,
                // Differences that are negative, and that need more than 32 bits.
                timestamp: [1_700_000_000_000, 0, 1_700_000_000_001][offset % 3],
                key: key.map(Vec::from),
                value: value.map(Vec::from),
                headers: headers.take(offset % 5).collect(),
            });
        }
    }
    records
}

fn to_record<'a>(topic: &'a Topic, stored: &'a Stored) -> Record<'a> {
    let mut record = Record::to(topic).partition(stored.partition).timestamp(stored.timestamp);
    if let Some(key) = &stored.key {
        record = record.key(key);
    }
    record = match &stored.value {
        Some(value) if stored.key.is_some() => record.value(value),
        Some(value) => record.value_bytes(Bytes::copy_from_slice(value)),
        None => record,
    };
    stored.headers.iter().fold(record, |record, (name, value)| match value {
        Some(value) => record.header(name, value),
        None => record.null_header(name),
    })
}

fn every_field_survives_every_codec(cluster: &Cluster) {
    use Compression::{Gzip, Lz4, Snappy, Zstd};
    let expected = awkward_records();
    for codec in [Compression::None, Gzip, Snappy, Lz4, Zstd] {
        let name = unique("fields");
        cluster.java().create_topic(&name, 2, &[("retention.ms", "-1")]);
        let (producer, topic) = connect(batching(cluster).compression(codec), &name);
        let admit = |stored| producer.send(to_record(&topic, stored)).wait().unwrap();
        let receipts: Vec<_> = expected.iter().map(admit).collect();
        producer.flush().wait().unwrap();

        for (receipt, record) in receipts.into_iter().zip(&expected) {
            let Delivery { partition, offset, timestamp, .. } = receipt.wait().unwrap();
            assert_eq!((partition, offset, timestamp), (1, Some(record.offset), record.timestamp));
        }
        let stored = cluster.java().read(&name, Isolation::Committed);
        assert_eq!(stored.len(), expected.len());
        for (found, record) in stored.iter().zip(&expected) {
            assert!(found == record, "{codec:?} changed record {}", record.offset);
        }
    }
}

fn keys_land_where_the_java_producer_puts_them(cluster: &Cluster) {
    let mut random = fastrand::Rng::with_seed(2);
    let keys: Vec<Vec<u8>> =
        (0..1000).map(|index| (0..index % 40).map(|_| random.u8(..)).collect()).collect();
    let records: Vec<_> =
        keys.iter().map(|key| Outgoing { key: Some(key), ..Outgoing::default() }).collect();
    let java = cluster.java().producer(&[]).unwrap();
    for partitions in [7, 16] {
        let name = cluster.topic("keys", partitions);
        let theirs: Vec<_> = java.send(&name, &records).unwrap().iter().map(|at| at.0).collect();
        let (producer, topic) = connect(cluster.config(), &name);
        let admit = |key: &Vec<u8>| producer.send(Record::to(&topic).key(key)).wait().unwrap();
        let receipts: Vec<_> = keys.iter().map(admit).collect();
        let ours: Vec<_> = receipts.into_iter().map(|r| r.wait().unwrap().partition).collect();

        assert_eq!(ours, theirs);
        let stored = cluster.java().read(&name, Isolation::Committed);
        let places: HashSet<_> = stored.iter().map(|r| (&r.key, r.partition)).collect();
        let distinct_keys: HashSet<_> = keys.iter().collect();
        assert_eq!((stored.len(), places.len()), (2 * keys.len(), distinct_keys.len()));
    }
}

fn the_brokers_append_time_is_reported(cluster: &Cluster) {
    let name = unique("append-time");
    cluster.java().create_topic(&name, 1, &[("message.timestamp.type", "LogAppendTime")]);
    let (producer, topic) = connect(cluster.config(), &name);
    let delivery = producer.send(Record::to(&topic).timestamp(5)).wait().unwrap().wait().unwrap();

    assert_ne!(delivery.timestamp, 5);
    assert_eq!(delivery.timestamp, cluster.java().read(&name, Isolation::Committed)[0].timestamp);
}

fn acks_0_and_1_deliver_in_order(cluster: &Cluster) {
    let sent = numbers(2000, 50);
    for acks in [Acks::None, Acks::Leader] {
        let name = cluster.topic("acks", 1);
        let config = cluster.config().idempotence(false).acks(acks).batch_size(4096);
        let (producer, topic) = connect(config, &name);
        let receipts: Vec<_> = sent.iter().map(|text| send(&producer, &topic, text)).collect();
        for (offset, receipt) in (0..).zip(receipts) {
            assert_eq!(receipt.wait().unwrap().offset, (acks == Acks::Leader).then_some(offset));
        }

        let stored = eventually("every record", || {
            Some(texts(cluster, &name, Isolation::Committed)).filter(|all| all.len() >= sent.len())
        });
        assert_eq!(stored, sent);
    }
}

fn a_batch_too_large_for_its_topic_is_split(cluster: &Cluster) {
    let name = unique("small-batches");
    cluster.java().create_topic(&name, 1, &[("max.message.bytes", "10000")]);
    let (producer, topic) = connect(batching(cluster), &name);
    let sent = numbers(3000, 200);
    let admit = |text: &String| send(&producer, &topic, text);
    let mut receipts: Vec<_> = sent[..700].iter().map(admit).collect();
    let oversized = admit(&"x".repeat(20_000));
    receipts.extend(sent[700..].iter().map(admit));

    let undelivered = producer.flush().wait().unwrap_err();
    assert_eq!((undelivered.not_written, undelivered.maybe_written), (1, 0));
    let failure = oversized.wait().unwrap_err();
    assert_eq!((failure.cause.kind(), failure.fate), (ErrorKind::TooLarge, Fate::NotWritten));
    for (offset, receipt) in (0..).zip(receipts) {
        assert_eq!(receipt.wait().unwrap().offset, Some(offset));
    }
    assert_eq!(texts(cluster, &name, Isolation::Committed), sent);
}

fn a_refused_record_does_not_hold_up_the_next(cluster: &Cluster) {
    let name = unique("compacted");
    cluster.java().create_topic(&name, 1, &[("cleanup.policy", "compact")]);
    let (producer, topic) = connect(cluster.config(), &name);
    send(&producer, &topic, "before").wait().unwrap();
    let keyless = producer.send(Record::to(&topic).value(b"keyless")).wait().unwrap();
    let failure = keyless.wait().unwrap_err();
    send(&producer, &topic, "after").wait().unwrap();

    assert_eq!((failure.cause.kind(), failure.fate), (ErrorKind::InvalidRecord, Fate::NotWritten));
    assert_eq!(texts(cluster, &name, Isolation::Committed), ["before", "after"]);
}

/// New leaders refuse first batches for a moment, and a second batch must not overtake them.
fn records_wait_for_64_partitions_that_are_being_created(cluster: &Cluster) {
    let name = unique("fresh");
    let config = cluster.config().auto_create_topics(false).shards(2).batch_size(1024);
    let (producer, topic) = connect(config.retry_backoff_max(Duration::from_millis(20)), &name);
    let sent = numbers(64 * 50, 100);
    for (index, text) in (0..).zip(&sent) {
        let record = Record::to(&topic).partition(index / 50).value(text.as_bytes());
        drop(producer.send(record).wait().unwrap());
    }
    cluster.java().create_topic(&name, 64, &[]);

    producer.flush().wait().unwrap();
    assert_eq!(texts(cluster, &name, Isolation::Committed), sent);
}

fn a_missing_topic_is_created_on_first_use(cluster: &Cluster) {
    let (producer, topic) = connect(cluster.config(), &unique("missing"));
    assert_eq!(send(&producer, &topic, "first").wait().unwrap().offset, Some(0));
    assert_eq!(texts(cluster, topic.name(), Isolation::Committed), ["first"]);
}

fn a_batch_whose_reply_is_lost_is_written_once(cluster: &Cluster) {
    let (proxied, name) = (ProxiedClient::new(cluster), cluster.topic("lost-reply", 1));
    let (producer, topic) = connect(proxied.config().batch_size(1024), &name);
    let mut verdicts = [Verdict::LoseReply, Verdict::Pass, Verdict::Pass].repeat(4).into_iter();
    proxied.intercept(ApiKey::Produce, move |_| verdicts.next().unwrap_or(Verdict::Pass));
    let sent = numbers(300, 100);
    let receipts: Vec<_> = sent.iter().map(|text| send(&producer, &topic, text)).collect();

    for (offset, receipt) in (0..).zip(receipts) {
        assert_eq!(receipt.wait().unwrap().offset, Some(offset));
    }
    assert!(proxied.first(Verdict::LoseReply).is_some());
    assert_eq!(texts(cluster, &name, Isolation::Committed), sent);
}

/// Given the same sequence, the next record would be acknowledged as a duplicate and dropped.
fn a_record_that_timed_out_cannot_displace_the_next(cluster: &Cluster) {
    ShortTimeout::run(|timeout| {
        let (proxied, name) = (ProxiedClient::new(cluster), cluster.topic("timed-out", 1));
        let (producer, topic) = connect(proxied.config().delivery_timeout(timeout.0), &name);
        timeout.succeed_within(|| send(&producer, &topic, "before").wait())?;
        proxied.intercept(ApiKey::Produce, |_| Verdict::Lose);
        let failure = send(&producer, &topic, "doubtful").wait().unwrap_err();
        proxied.first(Verdict::Lose)?.deliver();
        proxied.heal();
        timeout.succeed_within(|| send(&producer, &topic, "after").wait())?;

        assert_eq!((failure.cause.kind(), failure.fate), (ErrorKind::TimedOut, Fate::MaybeWritten));
        assert_eq!(texts(cluster, &name, Isolation::Committed), ["before", "doubtful", "after"]);
        Some(())
    });
}
