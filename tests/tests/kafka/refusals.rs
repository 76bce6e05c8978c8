//! A record that the broker refuses fails alone.

use kring::{CommitError, Compression, Config, DeliveryError, ErrorKind, Fate, Record};
use kring_tests::kafka::{Cluster, Isolation, unique};

use crate::support::{Writer, batching, connect, days_from_now, numbers, texts};

test_on!([v2, v3_9, v2_8]: keyless_records_fail_alone_on_a_compacted_topic);
test_on!([v2_1]: keyless_records_fail_alone_where_that_is_called_corruption);
test_on!([v2, v3_9, v2_8, v2_1]:
    small_records_between_oversized_ones_are_written,
    a_batch_larger_than_a_segment_is_split,
);
// Kafka 3.9 takes any timestamp by default.
test_on!([v2]: records_dated_far_ahead_fail_alone);
test_on!([v2, v1, v3_9]: the_receipts_of_an_aborted_transaction_show_the_bad_record);

const COUNT: usize = 5000;
/// The first, the last, two neighbours and one more.
const BAD: [usize; 5] = [0, 1200, 1201, 3333, COUNT - 1];
/// Kafka validates compressed batches on another path.
const CODECS: [Compression; 2] = [Compression::None, Compression::Lz4];

/// Sends `COUNT` records to a new topic, of which `make_bad` makes the `bad` ones, and checks
/// that all others are written in order. Gives the bad records' failures.
fn send_with_bad_records(
    cluster: &Cluster,
    config: Config,
    topic_config: &[(&str, &str)],
    bad: &[usize],
    make_bad: impl Fn(Record) -> Record,
) -> Vec<DeliveryError> {
    let name = unique("refusing");
    cluster.java().create_topic(&name, 1, topic_config);
    let (producer, topic) = connect(config, &name);
    let sent = numbers(COUNT, 300);
    let admit = |(index, text): (usize, &String)| {
        let record = Record::to(&topic).value(text);
        let record = if bad.contains(&index) { make_bad(record) } else { record.key(text) };
        producer.send(record).wait().unwrap()
    };
    let receipts: Vec<_> = sent.iter().enumerate().map(admit).collect();
    let undelivered = producer.flush().wait().unwrap_err();

    let (mut written, mut failures) = (Vec::new(), Vec::new());
    for (index, (receipt, text)) in receipts.into_iter().zip(sent).enumerate() {
        if bad.contains(&index) {
            failures.push(receipt.wait().unwrap_err());
        } else {
            assert_eq!(receipt.wait().unwrap().offset, Some(written.len() as i64));
            written.push(text);
        }
    }
    assert_eq!((undelivered.not_written, undelivered.maybe_written), (bad.len() as u64, 0));
    assert!(texts(cluster, &name, Isolation::Committed) == written, "the log differs");
    failures
}

#[track_caller]
fn assert_refused(failures: &[DeliveryError], kind: ErrorKind, code: i16) {
    for DeliveryError { cause, fate, .. } in failures {
        let found = (cause.kind(), cause.broker_code(), *fate);
        assert_eq!(found, (kind, Some(code), Fate::NotWritten), "{cause}");
    }
}

fn keyless_records_fail_alone_on_a_compacted_topic(cluster: &Cluster) {
    keyless_records_fail_alone(cluster, 87);
}

fn keyless_records_fail_alone_where_that_is_called_corruption(cluster: &Cluster) {
    keyless_records_fail_alone(cluster, 2);
}

fn keyless_records_fail_alone(cluster: &Cluster, code: i16) {
    for codec in CODECS {
        let (config, topic) =
            (batching(cluster).compression(codec), [("cleanup.policy", "compact")]);
        let failures = send_with_bad_records(cluster, config, &topic, &BAD, |record| record);
        assert_refused(&failures, ErrorKind::InvalidRecord, code);
    }
}

fn records_dated_far_ahead_fail_alone(cluster: &Cluster) {
    for codec in CODECS {
        let config = batching(cluster).compression(codec);
        let failures = send_with_bad_records(cluster, config, &[], &BAD, |record| {
            record.timestamp(days_from_now(2))
        });
        assert_refused(&failures, ErrorKind::InvalidRecord, 32);
    }
}

fn small_records_between_oversized_ones_are_written(cluster: &Cluster) {
    static LARGE: [u8; 20_000] = [b'x'; 20_000];
    let topic = [("max.message.bytes", "10000")];
    let failures =
        send_with_bad_records(cluster, batching(cluster), &topic, &[0, 4, 50, 52], |it| {
            it.value(&LARGE)
        });
    assert_refused(&failures, ErrorKind::TooLarge, 10);
}

/// Kafka 4 allows no segment below 1 MiB, so the batches must be larger than ours by default.
fn a_batch_larger_than_a_segment_is_split(cluster: &Cluster) {
    static LARGE: [u8; 1_100_000] = [b'x'; 1_100_000];
    let config =
        batching(cluster).max_request_size(8 << 20).max_record_size(2 << 20).batch_size(4 << 20);
    let topic = [("segment.bytes", "1048576"), ("max.message.bytes", "10000000")];
    let failures = send_with_bad_records(cluster, config, &topic, &[4000], |it| it.value(&LARGE));
    assert_refused(&failures, ErrorKind::TooLarge, 18);
}

fn the_receipts_of_an_aborted_transaction_show_the_bad_record(cluster: &Cluster) {
    let (writer, name) = (Writer::new(cluster, batching(cluster)), unique("compacted"));
    cluster.java().create_topic(&name, 1, &[("cleanup.policy", "compact")]);
    let topic = writer.producer.topic(&name).unwrap();
    let txn = writer.producer.begin().wait().unwrap();
    let admit = |index| {
        let record = Record::to(&topic).value("doomed");
        txn.send(if index == 60 { record } else { record.key("key") }).wait().unwrap()
    };
    let receipts: Vec<_> = (0..100).map(admit).collect();

    let error = txn.commit().wait().unwrap_err();
    assert!(matches!(error, CommitError::Aborted { .. }), "{error:?}");
    assert_eq!(error.cause().kind(), ErrorKind::InvalidRecord);
    for (index, receipt) in receipts.into_iter().enumerate() {
        let kind = receipt.wait().err().map(|failure| failure.cause.kind());
        assert_eq!(kind == Some(ErrorKind::InvalidRecord), index == 60, "{index}: {kind:?}");
    }
    let txn = writer.producer.begin().wait().unwrap();
    drop(txn.send(Record::to(&topic).key("key").value("next")).wait().unwrap());
    txn.commit().wait().unwrap();
    assert_eq!(texts(cluster, &name, Isolation::Committed), ["next"]);
}
