//! The network between a broker and its clients.

use kafka_protocol::messages::FetchRequest;
use kring_mock::{Api, Cluster, Effect, Fault};

use crate::conformance::client::Client;
use crate::conformance::requests::*;
use crate::world::{TOPIC, World, ms, one};

/// Broker 0 is 50 ms away in each direction.
fn distant() -> (World, Client) {
    let (world, client) = World::with_client(Cluster::builder().brokers(2));
    world.set_network_delay(0, ms(100)).unwrap();
    (world, client)
}

#[test]
fn each_direction_takes_half_of_the_round_trip_to_one_broker() {
    let (world, mut client) = distant();
    client.send(11, &one("a"));
    world.client(1).produce(&Batch::plain(&["a"]).to(TOPIC, 1)).unwrap();
    assert_eq!(world.now(), ms(0));
    assert_eq!(world.answers(&mut client), [(0, 100)]);
    assert_eq!(world.requests().pop().unwrap().at, ms(50));
}

#[test]
fn requests_share_the_network_and_take_turns_at_the_broker() {
    let (world, mut client) = distant();
    world.set_broker_delay(0, ms(10)).unwrap();
    client.send_each(&["a", "b", "c"]);
    assert_eq!(world.answers(&mut client), [(0, 110), (1, 120), (2, 130)]);
}

#[test]
fn requests_keep_their_order_when_the_delay_drops() {
    let (world, mut client) = distant();
    client.send(11, &one("a"));
    world.set_network_delay(0, ms(0)).unwrap();
    client.send(11, &one("b"));
    assert_eq!(world.answers(&mut client), [(0, 50), (1, 50)]);
    assert_eq!((client.produce(&one("c")), world.now()), (Ok(2), ms(50)));
    assert_eq!(world.log(), "abc");
}

#[test]
fn replies_keep_their_order_when_the_delay_drops() {
    let (world, mut client) = distant();
    client.send(11, &one("a"));
    world.sleep(ms(60));
    world.set_network_delay(0, ms(0)).unwrap();
    client.send(11, &one("b"));
    assert_eq!(world.log(), "ab");
    assert_eq!(world.answers(&mut client), [(0, 100), (1, 100)]);
}

#[test]
fn a_close_by_the_client_follows_its_requests() {
    let (world, mut client) = distant();
    client.send(11, &one("a"));
    world.set_network_delay(0, ms(20)).unwrap();
    drop(client);
    world.sleep(ms(49));
    assert_eq!((world.log().as_str(), world.counters().open_connections), ("", 1));
    world.sleep(ms(1));
    assert_eq!((world.log().as_str(), world.counters().open_connections), ("a", 0));
}

#[test]
fn a_client_that_has_closed_is_given_nothing() {
    let (world, mut client) = distant();
    client.send(11, &one("a"));
    world.sleep(ms(40));
    client.send(11, &one("b"));
    world.sleep(ms(20));
    drop(client);
    world.sleep(ms(50));
    assert_eq!((world.log().as_str(), world.poll(), world.next_deadline()), ("ab", None, None));
}

#[test]
fn a_close_by_the_broker_follows_its_replies() {
    let (world, mut client) = distant();
    world.set_broker_delay(0, ms(10)).unwrap();
    world.inject(Fault::new(Api::Produce, Effect::DropReply).skip(1));
    client.send_each(&["a", "b", "c"]);
    assert_eq!(world.answers(&mut client), [(0, 110)]);
    assert_eq!((client.is_closed(), world.now(), world.log().as_str()), (true, ms(120), "ab"));
}

#[test]
fn a_crash_loses_the_requests_on_their_way_and_not_the_replies() {
    let (world, mut client) = distant();
    client.send(11, &one("a"));
    world.sleep(ms(60));
    client.send(11, &one("b"));
    world.crash_broker(0).unwrap();
    assert_eq!(world.answers(&mut client), [(0, 100)]);
    assert_eq!((client.is_closed(), world.now(), world.log().as_str()), (true, ms(110), "a"));
}

#[test]
fn a_pause_does_not_stop_the_network() {
    let (world, mut client) = distant();
    client.send(11, &one("a"));
    world.sleep(ms(60));
    world.pause(ms(1000));
    client.send(11, &one("b"));
    assert_eq!(world.answers(&mut client), [(0, 100), (1, 1110)]);
}

#[test]
fn replies_on_their_way_are_limited() {
    let (world, mut client) = distant();
    client.produce(&one(&"a".repeat(1_000_000))).unwrap();
    (0..18).for_each(|_| client.send(12, &fetch(TOPIC, 0)));
    let times = [(); 18].map(|()| client.receive::<FetchRequest>(12).map(|_| world.now()).unwrap());
    // The seventeenth passes 16 MiB.
    assert_eq!((times[0], times[16], times[17]), (ms(200), ms(200), ms(250)));
}
