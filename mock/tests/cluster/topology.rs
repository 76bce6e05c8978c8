//! Leaders, coordinators, brokers and topics that change.

use kring_mock::Cluster;

use crate::conformance::requests::*;
use crate::world::{TOPIC, World, one};

#[test]
fn an_old_leader_names_the_new_one() {
    for hints in [true, false] {
        let (world, mut client) =
            World::with_client(Cluster::builder().brokers(2).leader_hints(hints));
        world.move_leader(TOPIC, 0, 1).unwrap();
        let response = client.call(11, &one("a"));
        assert_eq!(written(&response), Err(6));
        let leader = &response.responses[0].partition_responses[0].current_leader;
        let ports: Vec<_> = response.node_endpoints.iter().map(|node| node.port).collect();
        let wanted = if hints { (1, 1, vec![9093]) } else { (-1, -1, vec![]) };
        assert_eq!((leader.leader_id.0, leader.leader_epoch, ports), wanted);
        assert_eq!(written(&client.call(9, &one("a"))), Err(6));
        assert_eq!(world.client(1).produce(&one("a")), Ok(0));
    }
}

#[test]
fn a_partition_can_be_leaderless() {
    let (world, mut client) = World::plain();
    world.move_leader(TOPIC, 0, None).unwrap();
    let partition = &client.call(12, &metadata(TOPIC)).topics[0].partitions[0];
    assert_eq!((partition.error_code, partition.leader_id.0, partition.leader_epoch), (5, -1, 1));
    assert_eq!(client.produce(&one("a")), Err(6));
}

#[test]
fn a_crash_moves_nothing_until_the_broker_is_stopped() {
    let (world, mut client) = World::with_client(Cluster::builder().brokers(3));
    let mut doomed = world.client(1);
    let mut view = || {
        let response = client.call(12, &metadata(TOPIC));
        let coordinator = client.call(3, &find_coordinator(1, "id")).node_id.0;
        (response.brokers.len(), response.topics[0].partitions[1].leader_id.0, coordinator)
    };
    world.crash_broker(1).unwrap();
    assert!(doomed.is_closed() && world.connect(1).is_none());
    assert_eq!(view(), (3, 1, 1));
    world.stop_broker(1).unwrap();
    assert_eq!(view(), (2, 2, 2));
    world.start_broker_on_new_port(1).unwrap();
    assert_eq!(view(), (3, 2, 2));
    assert_eq!([9093, 9095].map(|port| world.broker_at(port)), [None, Some(1)]);
}

#[test]
fn the_only_broker_leads_again_after_a_restart() {
    let (world, mut client) = World::plain();
    client.produce(&one("a")).unwrap();
    world.stop_broker(0).unwrap();
    assert_eq!(world.leader(TOPIC, 0).unwrap(), None);
    world.start_broker(0).unwrap();
    assert_eq!(world.client(0).produce(&one("b")), Ok(1));
}

#[test]
fn too_few_replicas_refuse_acks_all() {
    let (world, mut client) = World::with_client(Cluster::builder().brokers(2));
    world.set_topic_config(TOPIC, "min.insync.replicas", "2").unwrap();
    world.stop_broker(1).unwrap();
    assert_eq!([-1, 1].map(|acks| client.produce(&one("a").with_acks(acks))), [Err(19), Ok(0)]);
}

#[test]
fn a_coordinator_keeps_its_state_when_it_moves() {
    let world = World::new(Cluster::builder().brokers(3));
    assert_eq!((world.transaction_coordinator(), world.group_coordinator()), (1, 2));
    let (id, _) = world.client(1).init(Some("id"), ANONYMOUS).unwrap();
    world.move_transaction_coordinator(0).unwrap();
    assert_eq!(world.client(1).init(Some("id"), (id, 0)), Err(16));
    assert_eq!(world.client(0).init(Some("id"), (id, 0)), Ok((id, 1)));
    world.move_group_coordinator(0).unwrap();
    assert_eq!(
        [2, 0].map(|broker| world.client(broker).call(7, &fetch_offset("g", TOPIC)).error_code),
        [16, 0]
    );
}

#[test]
fn a_recreated_topic_has_a_new_id_and_knows_no_producer() {
    let (world, mut client) = World::plain();
    let mut request = Batch::new((1, 0), 0, &["a"]).to(TOPIC, 0);
    request.topic_data[0].topic_id = client.call(12, &metadata(TOPIC)).topics[0].topic_id;
    assert_eq!(written(&client.call(13, &request)), Ok(0));
    world.delete_topic(TOPIC).unwrap();
    world.create_topic(TOPIC, 1).unwrap();
    assert_eq!(written(&client.call(13, &request)), Err(100));
    assert_eq!(client.produce(&Batch::new((1, 0), 9, &["b"]).to(TOPIC, 0)), Ok(0));
    world.add_partitions(TOPIC, 4).unwrap();
    assert_eq!(client.produce(&Batch::plain(&["c"]).to(TOPIC, 4)), Ok(0));
}

#[test]
fn topics_are_created_on_demand_only_if_allowed() {
    for (allowed, partitions) in [(true, Some(7)), (false, None)] {
        let builder = Cluster::builder().auto_create_topics(allowed).default_partitions(7);
        let (world, mut client) = World::with_client(builder);
        client.call(12, &metadata("new"));
        assert_eq!(world.partitions("new").ok(), partitions);
    }
}
