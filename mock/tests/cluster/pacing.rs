//! Delays, pauses, ceilings and quotas.

use kafka_protocol::messages::FetchRequest;
use kring_mock::Cluster;

use crate::conformance::requests::*;
use crate::world::{TOPIC, World, ms, one};

#[test]
fn a_slow_broker_takes_its_time_over_each_request() {
    let (world, mut client) = World::with_client(Cluster::builder().brokers(2));
    world.set_broker_delay(0, ms(40)).unwrap();
    client.send(11, &one("a"));
    client.send(11, &one("b"));
    world.client(1).produce(&Batch::plain(&["a"]).to(TOPIC, 1)).unwrap();
    assert_eq!(world.now(), ms(0));
    assert_eq!((client.acknowledgement(), world.now()), (Ok(0), ms(40)));
    assert_eq!((client.acknowledgement(), world.now()), (Ok(1), ms(80)));
}

#[test]
fn api_versions_takes_only_the_network_delay() {
    let (world, mut client) = World::plain();
    world.set_broker_delay(0, ms(400)).unwrap();
    world.set_network_delay(0, ms(30)).unwrap();
    assert_eq!((client.call(3, &api_versions()).error_code, world.now()), (0, ms(30)));
    client.call(12, &metadata(TOPIC));
    assert_eq!(world.now(), ms(460));
}

#[test]
fn nothing_runs_during_a_pause() {
    let (world, mut client) = World::plain();
    world.pause(ms(1000));
    client.send(11, &one("a"));
    world.sleep(ms(999));
    assert_eq!(world.log(), "");
    assert_eq!((client.acknowledgement(), world.now()), (Ok(0), ms(1000)));
    world.pause_broker(0, ms(500)).unwrap();
    assert_eq!((client.produce(&one("b")), world.now()), (Ok(1), ms(1500)));
}

#[test]
fn a_ceiling_is_served_as_a_queue() {
    for (whole_cluster, finished) in [(true, [ms(100), ms(200)]), (false, [ms(100), ms(100)])] {
        let world = World::new(Cluster::builder().brokers(2));
        if whole_cluster {
            world.set_capacity(1000).unwrap();
        } else {
            (0..2).for_each(|broker| world.set_broker_capacity(broker, 1000).unwrap());
        }
        let clients = [0, 1].map(|broker| {
            let mut client = world.client(broker);
            client.send(11, &Batch::plain(&["a"; 100]).to(TOPIC, broker));
            client
        });
        assert_eq!(
            clients.map(|mut client| client.acknowledgement().map(|_| world.now())),
            finished.map(Ok)
        );
    }
}

#[test]
fn a_quota_throttles_to_its_rate() {
    let (world, mut client) = World::plain();
    let batch = Batch::plain(&["a"; 50]);
    world.set_quota(batch.0.len() as u64 * 10).unwrap();
    let throttles =
        [(); 12].map(|()| client.call(11, &batch.clone().to(TOPIC, 0)).throttle_time_ms);
    // The first fits the burst; after it, ten batches a second.
    assert_eq!((throttles[0], &throttles[1..], world.now()), (0, &[100; 11][..], ms(1000)));
}

#[test]
fn a_fetch_waits_for_records() {
    let (world, mut client) = World::plain();
    let patient = fetch(TOPIC, 0).with_min_bytes(1).with_max_wait_ms(500);
    assert_eq!(client.call(12, &patient).responses[0].partitions[0].high_watermark, 0);
    assert_eq!(world.now(), ms(500));
    client.send(12, &patient);
    world.client(0).produce(&one("a")).unwrap();
    let response = client.receive::<FetchRequest>(12).unwrap();
    assert_eq!((response.responses[0].partitions[0].high_watermark, world.now()), (1, ms(500)));
}
