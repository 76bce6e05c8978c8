//! Faults that strike single requests.

use kafka_protocol::messages::{ApiVersionsRequest, ProduceRequest};
use kring_mock::{Api, Effect, Fault, Resource};

use crate::conformance::client::Client;
use crate::conformance::requests::*;
use crate::world::{TOPIC, World, ms, one};

/// A world whose next Produce is struck, and a client that has sent it.
fn struck(effect: Effect) -> (World, Client) {
    let (world, mut client) = World::plain();
    world.inject(Fault::new(Api::Produce, effect));
    client.send(11, &one("a"));
    (world, client)
}

#[test]
#[should_panic = "no broker 7"]
fn a_fault_for_an_unknown_broker_is_refused() {
    World::plain().0.inject(Fault::new(Api::Produce, Effect::Close).broker(7));
}

#[test]
#[should_panic = "strikes only Produce"]
fn a_lie_about_batches_outside_produce_is_refused() {
    World::plain().0.inject(Fault::new(Api::Metadata, Effect::LoseBatch));
}

#[test]
fn an_error_strikes_the_chosen_requests_and_runs_none() {
    let (world, mut client) = World::plain();
    world.inject(Fault::new(Api::Produce, Effect::Error(19)).skip(1).times(2));
    let answers = ["a", "b", "c", "d"].map(|value| client.produce(&one(value)));
    assert_eq!(answers, [Ok(0), Err(19), Err(19), Ok(1)]);
    assert_eq!((world.log().as_str(), world.counters().faults_fired), ("ad", 2));
}

#[test]
fn a_narrowed_fault_spares_the_rest() {
    let (world, mut client) = World::with_client(kring_mock::Cluster::builder().brokers(2));
    world.create_topic("other", 2).unwrap();
    for (topic, partition) in [TOPIC, "other"].into_iter().flat_map(|it| [(it, 0), (it, 1)]) {
        world.move_leader(topic, partition, 0).unwrap();
    }
    world.inject(Fault::new(Api::Produce, Effect::Error(7)).broker(1));
    world.inject(Fault::new(Api::Produce, Effect::Error(6)).topic(TOPIC).partition(1));
    assert_eq!(client.produce(&Batch::plain(&["a"]).to("other", 1)), Ok(0));
    assert_eq!(client.produce(&one("a")), Ok(0));

    let mut both = one("b");
    both.topic_data.extend(Batch::plain(&["b"]).to(TOPIC, 1).topic_data);
    let id = client.call(12, &metadata(TOPIC)).topics[0].topic_id;
    both.topic_data.iter_mut().for_each(|topic| topic.topic_id = id);
    let answers = client.call(13, &both).responses;
    assert_eq!([0, 1].map(|at| answers[at].partition_responses[0].error_code), [0, 6]);
}

#[test]
fn one_refused_partition_stops_the_whole_add() {
    let (world, mut client) = World::plain();
    let me = client.init(Some("id"), ANONYMOUS).unwrap();
    world.inject(Fault::new(Api::AddPartitionsToTxn, Effect::Error(29)).partition(1));
    let topics =
        client.call(3, &add_partitions("id", me, TOPIC, &[0, 1])).results_by_topic_v3_and_below;
    assert_eq!([0, 1].map(|at| topics[0].results_by_partition[at].partition_error_code), [55, 29]);
    assert_eq!(world.counters().open_transactions, 0);
}

#[test]
fn a_batch_can_be_appended_and_then_fail() {
    let (world, mut client) = struck(Effect::RunThenError(7));
    assert_eq!(client.acknowledgement(), Err(7));
    assert_eq!(world.log(), "a");
}

#[test]
fn a_connection_can_close_before_or_after_the_append() {
    for (effect, log) in [(Effect::Close, ""), (Effect::DropReply, "a")] {
        let (world, mut client) = struck(effect);
        assert!(client.is_closed());
        assert_eq!((world.log().as_str(), world.counters().open_connections), (log, 0));
    }
}

#[test]
fn a_hold_keeps_back_the_requests_behind_it() {
    for (effect, log) in [(Effect::HoldRequest, ""), (Effect::HoldReply, "a")] {
        let (world, mut client) = struck(effect);
        client.send(11, &one("b"));
        assert!(client.is_silent());
        assert_eq!((world.log().as_str(), world.counters().held), (log, 1));
        world.release();
        assert_eq!([client.acknowledgement(), client.acknowledgement()], [Ok(0), Ok(1)]);
        assert_eq!(world.counters().held, 0);
    }
}

#[test]
fn a_hold_can_end_by_itself() {
    let (world, mut client) = World::plain();
    world.inject(Fault::new(Api::Produce, Effect::HoldReply).release_after(ms(300)));
    assert_eq!((client.produce(&one("a")), world.now()), (Ok(0), ms(300)));
}

#[test]
fn a_request_can_outlive_its_connection() {
    for effect in [Effect::RunAfterClose, Effect::HoldRequest] {
        let (world, mut client) = struck(effect);
        assert_eq!(client.is_closed(), effect == Effect::RunAfterClose);
        drop(client);
        assert_eq!(world.client(0).produce(&one("b")), Ok(0));
        world.release();
        assert_eq!(world.log(), "ba");
    }
}

#[test]
fn a_throttled_connection_is_answered_and_then_ignored() {
    let (world, mut client) = struck(Effect::Throttle(ms(250)));
    assert_eq!(client.receive::<ProduceRequest>(11).unwrap().throttle_time_ms, 250);
    assert_eq!(world.now(), ms(0));
    assert_eq!((client.produce(&one("b")), world.now()), (Ok(1), ms(250)));
}

#[test]
fn lies_are_acknowledged() {
    for (lie, log) in
        [(Effect::LoseBatch, "ac"), (Effect::RepeatBatch, "abbc"), (Effect::ReorderBatch, "acb")]
    {
        let (world, mut client) = World::plain();
        world.inject(Fault::new(Api::Produce, lie).skip(1));
        for (sequence, value) in (0..).zip(["a", "b", "c"]) {
            client.produce(&Batch::new((1, 0), sequence, &[value]).to(TOPIC, 0)).unwrap();
        }
        assert_eq!(world.log(), log);
    }
}

#[test]
fn clearing_ends_every_fault() {
    let (world, mut client) = struck(Effect::HoldRequest);
    world.inject(Fault::new(Api::Produce, Effect::Close).always());
    world.pause(ms(5000));
    world.set_broker_delay(0, ms(5000)).unwrap();
    world.set_network_delay(0, ms(5000)).unwrap();
    world.set_capacity(1).unwrap();
    world.set_quota(1).unwrap();
    world.clear_faults();
    assert_eq!(
        (client.acknowledgement(), client.produce(&one("b")), world.now()),
        (Ok(0), Ok(1), ms(0))
    );
}

#[test]
fn metadata_can_ask_for_a_new_bootstrap() {
    let (world, mut client) = World::plain();
    world.inject(Fault::new(Api::Metadata, Effect::Error(129)));
    world.inject(Fault::new(Api::Metadata, Effect::Error(5)));
    assert_eq!(client.call(13, &metadata(TOPIC)).error_code, 129);
    assert_eq!(client.call(13, &metadata(TOPIC)).topics[0].error_code, 5);
}

#[test]
fn denials_last_until_they_are_lifted() {
    let (world, mut client) = World::plain();
    for resource in [
        Resource::Topic(TOPIC),
        Resource::Group("g"),
        Resource::IdempotentWrite,
        Resource::TransactionalId("id"),
    ] {
        world.deny(resource);
    }
    assert_eq!(client.produce(&one("a")), Err(29));
    assert_eq!(client.call(12, &metadata(TOPIC)).topics[0].error_code, 29);
    assert_eq!(client.call(3, &find_coordinator(0, "g")).error_code, 30);
    assert_eq!(client.init(None, ANONYMOUS), Err(31));
    assert_eq!(client.init(Some("id"), ANONYMOUS), Err(53));
    assert!(client.init(Some("another"), ANONYMOUS).is_ok());
    world.allow(Resource::Topic(TOPIC));
    assert_eq!(client.produce(&one("a")), Ok(0));
}

#[test]
fn limited_versions_are_advertised_and_enforced() {
    let (world, mut client) = World::plain();
    world.limit_versions(Api::Produce, 9..=10).unwrap();
    world.limit_versions(Api::ApiVersions, 0..=3).unwrap();
    let produce = &client.call(3, &api_versions()).api_keys[0];
    assert_eq!((produce.min_version, produce.max_version), (9, 10));
    client.send(4, &api_versions());
    let refusal = client.receive::<ApiVersionsRequest>(0).unwrap();
    assert_eq!((refusal.error_code, refusal.api_keys[0].max_version), (35, 3));
    client.send(11, &one("a"));
    assert!(client.is_closed());
    let last = world.requests().pop().unwrap();
    assert_eq!((last.api, last.version, last.client_id.as_str()), (Api::Produce, 11, "raw"));
    assert_eq!(world.request_count(Api::ApiVersions), 2);
}
