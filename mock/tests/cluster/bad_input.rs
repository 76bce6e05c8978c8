//! Every version of every request, whole and damaged; and unusable settings.

use std::io::Write;
use std::time::Duration;

use kafka_protocol::messages::{
    GetTelemetrySubscriptionsRequest, PushTelemetryRequest, SaslAuthenticateRequest,
    SaslHandshakeRequest,
};
use kafka_protocol::protocol::Request;
use kring_mock::sim::Output;
use kring_mock::{Api, Cluster, Sasl};

use crate::conformance::client::frame;
use crate::conformance::requests::*;
use crate::world::{TOPIC, World, one};

/// Sends each version of a request, checks that its reply decodes, and returns what was sent.
fn sweep<R: Request>(world: &World, request: impl Fn(i16) -> R) -> Vec<Vec<u8>> {
    let api = Api::ALL.iter().find(|api| **api as i16 == R::KEY).unwrap();
    let exchange = |version| {
        world.client(0).call(version, &request(version));
        frame(version, &request(version))
    };
    api.versions().map(exchange).collect()
}

fn every_request(world: &World) -> Vec<Vec<u8>> {
    let me = (1000, 0);
    world.subscribe_to_metrics(&["*"], Duration::from_secs(1));
    let frames = [
        sweep(world, |_| init(Some("id"), ANONYMOUS)),
        sweep(world, |_| one("a")),
        sweep(world, |_| fetch(TOPIC, 0)),
        sweep(world, |_| list_offsets(TOPIC, 0, 0)),
        sweep(world, |_| metadata(TOPIC)),
        sweep(world, |_| fetch_offset("g", TOPIC)),
        sweep(world, |version| match version {
            ..4 => find_coordinator(0, "g"),
            _ => find_coordinator(1, "").with_coordinator_keys(vec![text("id")]),
        }),
        sweep(world, |_| SaslHandshakeRequest::default()),
        sweep(world, |_| api_versions()),
        sweep(world, |version| create_topic(&format!("t{version}"), 1, &[("a", "b")])),
        sweep(world, |_| add_partitions("id", me, TOPIC, &[0, 1])),
        sweep(world, |_| add_offsets("id", me, "g")),
        sweep(world, |_| commit_offset("id", me, "g", TOPIC, 1)),
        sweep(world, |_| end_txn("id", me, true)),
        sweep(world, |_| describe_topic(TOPIC, "cleanup.policy")),
        sweep(world, |_| SaslAuthenticateRequest::default()),
        sweep(world, |_| describe_producers(TOPIC, 0)),
        sweep(world, |_| describe_transaction("id")),
        sweep(world, |_| GetTelemetrySubscriptionsRequest::default()),
        sweep(world, |_| PushTelemetryRequest::default()),
    ];
    assert_eq!(frames.len(), Api::ALL.len());
    frames.concat()
}

/// All that the cluster says to damaged requests, each on its own connection and cut in two.
fn answers_to_damage(seed: u64) -> Vec<Output> {
    let world = World::new(Cluster::builder());
    let frames = every_request(&world);
    let mut random = fastrand::Rng::with_seed(seed);
    for _ in 0..10_000 {
        let mut bytes = random.choice(&frames).unwrap().clone();
        let start = random.usize(4..bytes.len());
        let damage = [0, 0x7f, 0x80, 0xff, random.u8(..)];
        for byte in bytes[start..].iter_mut().take(random.usize(1..6)) {
            *byte = *random.choice(&damage).unwrap();
        }
        let connection = world.connect(0).unwrap();
        let (head, tail) = bytes.split_at(random.usize(..bytes.len()));
        world.receive(connection, head);
        world.receive(connection, tail);
        world.close(connection);
    }
    world.sleep(Duration::from_secs(3600));
    let answers = std::iter::from_fn(|| world.poll()).collect();
    assert_eq!(world.client(0).call(4, &api_versions()).error_code, 0);
    answers
}

#[test]
fn damaged_requests_are_survived_the_same_way_each_time() {
    let answers = answers_to_damage(1);
    let closes = answers.iter().filter(|output| matches!(output, Output::Closed(_))).count();
    assert!(closes > 1000 && answers.len() - closes > 1000, "{closes} of {}", answers.len());
    assert!(answers == answers_to_damage(1));
}

#[test]
fn a_huge_array_count_closes_the_connection() {
    let (_world, mut client) = World::plain();
    let mut bytes = frame(4, &metadata(TOPIC));
    bytes[17..21].copy_from_slice(&i32::MAX.to_be_bytes());
    client.0.write_all(&bytes).unwrap();
    assert!(client.is_closed());
}

#[test]
fn unusable_settings_and_arguments_are_named() {
    let world = World::new(Cluster::builder());
    let start = |builder: kring_mock::Builder| builder.start().map(drop);
    for (result, complaint) in [
        (start(Cluster::builder().brokers(0)), "1 to 1000 brokers"),
        (start(Cluster::builder().first_epoch(i16::MAX)), "first_epoch"),
        (start(Cluster::builder().transaction_version(3)), "transaction_version"),
        (start(Cluster::builder().topic("a b", 1)), "topic name"),
        (world.create_topic("huge", u32::MAX), "at most 200000"),
        (world.create_topic(TOPIC, 1), "already exists"),
        (world.delete_topic("missing"), "no topic \"missing\""),
        (world.move_leader(TOPIC, 2, 0), "no partition 2"),
        (world.stop_broker(-1), "no broker -1"),
        (world.set_topic_config(TOPIC, "max.message.bytes", "big"), "max.message.bytes"),
        (world.set_topic_config(TOPIC, "note", &"a".repeat(5000)), "4096 bytes"),
        (world.set_quota(0), "above 0"),
        (world.limit_versions(Api::Produce, 0..=2), "3 to 13"),
        (world.set_sasl(Sasl::new()), "without SASL"),
    ] {
        let error = result.unwrap_err().to_string();
        assert!(error.contains(complaint), "{error}");
    }
}
