//! Defaults that follow from other settings.

use std::thread::sleep;
use std::time::Duration;

use kring::internal::settings;
use kring::{Acks, Compression, Config, Producer, Record};
use kring_mock::Cluster;

use crate::support::{assert_refused, load, local, shown};

const HOUR: Duration = Duration::from_secs(3600);

#[test]
fn an_unset_delivery_timeout_covers_the_linger_and_one_request() {
    for (text, millis) in [
        ("", 120_000),
        ("request.timeout.ms=120000", 120_000),
        ("request.timeout.ms=300000", 300_000),
        ("socket.timeout.ms=300000", 300_000),
        ("linger.ms=200000", 230_000),
        ("linger.ms=500\nrequest.timeout.ms=300000", 300_500),
        ("linger.ms=500\nrequest.timeout.ms=2147483647", 2_147_483_647),
        ("delivery.timeout.ms=5000\nrequest.timeout.ms=300000", 5000),
        ("request.timeout.ms=300000\nmessage.timeout.ms=120000", 120_000),
    ] {
        assert_eq!(load(text).unwrap().delivery_timeout.as_millis(), millis, "{text}");
    }
    let config = local().request_timeout(HOUR);
    assert_eq!(settings(&config).unwrap().delivery_timeout, HOUR);
    assert_eq!(shown(&config, "delivery.timeout.ms"), "3600000");
    assert_refused(load("linger.ms=2147483647"), "shorter than");
}

#[test]
fn with_acks_0_an_unset_batch_size_is_javas() {
    let unacknowledged = || local().idempotence(false).acks(Acks::None);
    for (config, size) in [
        (unacknowledged(), 16_384 - 61),
        (local().set("acks", "0").unwrap(), 16_384 - 61),
        (unacknowledged().set("max.request.size", "5000").unwrap(), 5000),
        (unacknowledged().batch_size(256 << 10), 256 << 10),
        (local().set("batch.size", "99999").unwrap().set("acks", "0").unwrap(), 99_999),
        (unacknowledged().acks(Acks::Leader), 256 << 10),
    ] {
        assert_eq!(settings(&config).unwrap().batch_size, size, "{config}");
    }
}

#[test]
fn with_acks_0_a_topic_that_takes_javas_batches_gets_every_record() {
    use Compression::{Gzip, Lz4, Snappy, Zstd};
    // Sixteen records of 1,011 bytes fill a batch to within three bytes.
    let codecs = [Compression::None, Gzip, Snappy, Lz4, Zstd].map(|codec| (16_384, 1011, codec));
    let others = [(100_000, 1000, Compression::None), (16_384, 10, Compression::None)];
    for (limit, size, codec) in others.into_iter().chain(codecs) {
        let cluster = Cluster::builder().topic("t", 1).start().unwrap();
        cluster.set_topic_config("t", "max.message.bytes", &limit.to_string()).unwrap();
        let config = Config::new(cluster.bootstrap_servers()).set("acks", "0").unwrap();
        // The linger fills every batch, however fast the mock is.
        let config = config.compression(codec).linger(HOUR);
        let producer = Producer::connect(config.connect_timeout(HOUR)).wait().unwrap();
        let topic = producer.topic("t").unwrap();
        topic.ready().wait().unwrap();
        let (mut value, mut random) = (vec![0; size], fastrand::Rng::with_seed(0));
        for _ in 0..2500 {
            random.fill(&mut value);
            drop(producer.send(Record::to(&topic).value(&value).timestamp(0)).wait().unwrap());
        }
        producer.close(HOUR).wait().unwrap();

        // With no replies, only the end of the connections shows that the mock has read it all.
        while cluster.counters().open_connections > 0 {
            sleep(Duration::from_millis(5));
        }
        assert_eq!(cluster.counters().records, 2500, "{size} bytes, {codec:?}");
        let largest = cluster.batches("t", 0).unwrap().iter().map(|batch| batch.size).max();
        assert!((15_000..=16_384).contains(&largest.unwrap()), "{largest:?}, {codec:?}");
    }
}

#[test]
fn limits_grow_only_if_neither_was_set_or_growth_was_asked_for() {
    const GROWN: usize = 999_578;
    for (text, grows, largest_batch) in [
        ("", true, GROWN),
        ("max.request.size=500422", true, 500_000),
        ("max.request.size=9000000", true, 1023 << 10),
        ("retries=0", true, 256 << 10),
        ("batch.size=1000", false, 1000),
        ("max.in.flight.requests.per.connection=5", false, 256 << 10),
        ("kring.grow.limits=false", false, 256 << 10),
        ("kring.grow.limits=true\nbatch.size=1000", true, GROWN),
    ] {
        let settings = load(text).unwrap();
        assert_eq!((settings.grow_limits, settings.largest_batch()), (grows, largest_batch));
    }
}
