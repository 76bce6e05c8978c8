//! What a real broker cannot be made to show on demand. The rest is in `conformance`.

use kring_mock::{Builder, Cluster};

use crate::conformance::client::Client;
use crate::conformance::requests::*;
use crate::world::{TOPIC, World, ms};

const ID: &str = "id";

fn start(builder: Builder) -> (World, Client, Identity) {
    let (world, mut client) = World::with_client(builder);
    let me = client.init(Some(ID), ANONYMOUS).unwrap();
    (world, client, me)
}

fn write(client: &mut Client, version: i16, me: Identity, sequence: i32) -> Result<i64, i16> {
    let request = Batch::transactional(me, sequence, &["a"]).to(TOPIC, 0);
    written(&client.call(version, &request.with_transactional_id(Some(text(ID)))))
}

fn commit(client: &mut Client, me: Identity) -> Result<Identity, i16> {
    let response = client.call(5, &end_txn(ID, me, true));
    unless(response.error_code, (response.producer_id.0, response.producer_epoch))
}

#[test]
fn slow_markers_hold_up_the_next_transaction() {
    let (world, mut client, me) = start(Cluster::builder().marker_delay(ms(150)));
    write(&mut client, 12, me, 0).unwrap();
    let next = commit(&mut client, me).unwrap();
    assert_eq!(world.committed_records(TOPIC, 0).unwrap(), []);
    assert_eq!(client.call(4, &add_offsets(ID, next, "g")).error_code, 51);
    assert_eq!(write(&mut client, 11, next, 0), Err(19));
    // A V2 leader asks the coordinator again every 20 ms, for 100 ms.
    assert_eq!((write(&mut client, 12, next, 0), world.now()), (Err(51), ms(100)));
    assert_eq!((write(&mut client, 12, next, 0), world.now()), (Ok(2), ms(160)));
    assert_eq!(world.committed_records(TOPIC, 0).unwrap().len(), 1);
}

#[test]
fn an_exhausted_epoch_brings_a_new_producer_id() {
    let (world, mut client, me) = start(Cluster::builder().first_epoch(32766));
    write(&mut client, 12, me, 0).unwrap();
    let next = (me.0 + 1, 0);
    assert_eq!([commit(&mut client, me), commit(&mut client, me)], [Ok(next); 2]);
    assert_eq!(write(&mut client, 12, next, 0), Ok(2));
    assert_eq!(world.committed_records(TOPIC, 0).unwrap().len(), 1);

    let old = client.init(Some("v1"), ANONYMOUS).unwrap();
    assert_eq!([(); 2].map(|()| client.init(Some("v1"), old)), [Ok((old.0 + 1, 0)); 2]);
}

#[test]
fn without_verification_a_stray_write_hangs() {
    let (world, mut client, me) = start(Cluster::builder().verify_transactions(false));
    assert_eq!(write(&mut client, 11, me, 0), Ok(0));
    world.sleep(ms(10 * LONG_TIMEOUT_MS as u64));
    let offsets = world.offsets(TOPIC, 0).unwrap();
    assert_eq!((offsets.stable, offsets.end), (0, 1));
}

#[test]
fn a_transaction_times_out_from_its_first_write() {
    let (world, mut client, me) = start(Cluster::builder());
    world.sleep(ms(5000));
    write(&mut client, 12, me, 0).unwrap();
    world.sleep(ms(LONG_TIMEOUT_MS as u64 - 1));
    write(&mut client, 12, me, 1).unwrap();
    world.sleep(ms(1));
    assert_eq!((world.counters().aborts, world.offsets(TOPIC, 0).unwrap().stable), (1, 3));
    assert_eq!((world.log().as_str(), world.committed_records(TOPIC, 0).unwrap()), ("aa", vec![]));
}

#[test]
fn timeouts_and_expiry_come_on_demand() {
    let (world, mut client, me) = start(Cluster::builder());
    assert!(!world.time_out_transaction(ID));
    write(&mut client, 12, me, 0).unwrap();
    world.expire_producers();
    assert_eq!(write(&mut client, 12, me, 5), Err(45), "an open transaction keeps its state");
    assert!(!world.expire_transactional_id(ID));
    assert!(world.time_out_transaction(ID));
    assert_eq!(commit(&mut client, me), Err(48));
    assert!(world.expire_transactional_id(ID));
    assert_eq!(commit(&mut client, me), Err(49));
}

#[test]
fn a_forgotten_producer_can_repeat_a_batch() {
    let (world, mut client) = World::plain();
    let request = Batch::new((1, 0), 0, &["a"]).to(TOPIC, 0);
    assert_eq!([client.produce(&request), client.produce(&request)], [Ok(0); 2]);
    world.expire_producers();
    assert_eq!((client.produce(&request), world.counters().duplicate_batches), (Ok(1), 1));
}

#[test]
fn the_feature_level_changes_live() {
    let (world, mut client) = World::with_client(Cluster::builder().transaction_version(0));
    let before = client.call(4, &api_versions());
    world.set_transaction_version(2).unwrap();
    let after = client.call(4, &api_versions());
    assert_eq!(
        (before.finalized_features.len(), after.finalized_features[0].max_version_level),
        (0, 2)
    );
    assert!(after.finalized_features_epoch > before.finalized_features_epoch);
}

#[test]
fn offsets_are_fenced_by_membership() {
    let (world, mut client, me) = start(Cluster::builder());
    world.set_group("g", 4, &[("member", Some("instance"))]);
    for (generation, member, instance, code) in [
        (3, "member", None, 22),
        (4, "stranger", None, 25),
        (4, "member", Some("unknown"), 25),
        (4, "predecessor", Some("instance"), 82),
        (-1, "", None, 0),
        (4, "member", Some("instance"), 0),
    ] {
        let request = commit_offset(ID, me, "g", TOPIC, 42).with_generation_id(generation);
        let request =
            request.with_member_id(text(member)).with_group_instance_id(instance.map(text));
        assert_eq!(client.call(5, &request).topics[0].partitions[0].error_code, code, "{member}");
    }
    assert_eq!(world.committed_offset("g", TOPIC, 0), None);
    commit(&mut client, me).unwrap();
    assert_eq!(world.committed_offset("g", TOPIC, 0), Some(42));
}
