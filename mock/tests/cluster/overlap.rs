//! A broker that has several requests of a connection in service at once.

use kafka_protocol::messages::FetchRequest;
use kring_mock::{Api, Cluster, Effect, Fault};

use crate::conformance::client::Client;
use crate::conformance::requests::*;
use crate::world::{TOPIC, World, ms, one};

/// Each request takes 400 ms.
fn overlapping() -> (World, Client) {
    let (world, client) = World::with_client(Cluster::builder().overlap_requests(true));
    world.set_broker_delay(0, ms(400)).unwrap();
    (world, client)
}

/// The second of three requests is struck.
fn struck(effect: Effect) -> (World, Client) {
    let (world, mut client) = overlapping();
    world.inject(Fault::new(Api::Produce, effect).skip(1));
    client.send_each(&["a", "b", "c"]);
    (world, client)
}

#[test]
fn each_request_is_answered_one_delay_after_it_came() {
    for network in [0, 60] {
        let (world, mut client) = overlapping();
        world.set_network_delay(0, ms(network as u64)).unwrap();
        for value in ["a", "b", "c", "d", "e"] {
            client.send(11, &one(value));
            world.sleep(ms(80));
        }
        let expected = [(0, 400), (1, 480), (2, 560), (3, 640), (4, 720)];
        assert_eq!(world.answers(&mut client), expected.map(|(offset, at)| (offset, at + network)));
        assert_eq!(world.log(), "abcde");
    }
}

#[test]
fn a_quick_reply_waits_for_a_slow_one_before_it() {
    let (world, mut client) = overlapping();
    client.send(11, &one("a"));
    world.set_broker_delay(0, ms(10)).unwrap();
    client.send(11, &one("b"));
    assert_eq!(world.answers(&mut client), [(0, 400), (1, 400)]);
}

#[test]
fn requests_in_service_are_limited() {
    let (world, mut client) = overlapping();
    client.send_each(&["a"; 1025]);
    assert_eq!(world.answers::<1025>(&mut client)[1023..], [(1023, 400), (1024, 800)]);
}

#[test]
fn the_size_of_replies_in_service_is_limited() {
    let (world, mut client) = overlapping();
    client.produce(&one(&"a".repeat(1_000_000))).unwrap();
    (0..18).for_each(|_| client.send(12, &fetch(TOPIC, 0)));
    let times = [(); 18].map(|()| client.receive::<FetchRequest>(12).map(|_| world.now()).unwrap());
    assert_eq!((times[0], times[16], times[17]), (ms(800), ms(800), ms(1200)));
}

#[test]
fn a_close_follows_the_earlier_replies_and_nothing_behind_it_runs() {
    for (effect, before_release, after) in [
        (Effect::Close, "a", "a"),
        (Effect::DropReply, "ab", "ab"),
        (Effect::RunAfterClose, "a", "ab"),
    ] {
        let (world, mut client) = struck(effect);
        assert_eq!(world.answers(&mut client), [(0, 400)]);
        assert_eq!((client.is_closed(), world.now()), (true, ms(400)));
        assert_eq!(world.log(), before_release);
        world.release();
        assert_eq!(world.log(), after);
    }
}

#[test]
fn a_held_request_keeps_back_later_requests_and_no_earlier_reply() {
    let (world, mut client) = struck(Effect::HoldRequest);
    assert_eq!(world.answers(&mut client), [(0, 400)]);
    assert_eq!((client.is_silent(), world.log().as_str(), world.counters().held), (true, "a", 1));
    world.release();
    assert_eq!(world.answers(&mut client), [(1, 800), (2, 800)]);
}

#[test]
fn a_held_reply_keeps_back_only_later_replies() {
    let (world, mut client) = struck(Effect::HoldReply);
    assert_eq!(world.answers(&mut client), [(0, 400)]);
    assert_eq!((client.is_silent(), world.log().as_str()), (true, "abc"));
    world.release();
    assert_eq!(world.answers(&mut client), [(1, 400), (2, 400)]);
}

#[test]
fn a_release_ends_every_hold_and_no_service_time() {
    let (world, mut client) = overlapping();
    world.inject(Fault::new(Api::Produce, Effect::HoldReply).skip(1).always());
    client.send_each(&["a", "b", "c"]);
    assert_eq!(world.counters().held, 2);
    world.release();
    assert_eq!(world.counters().held, 0);
    assert_eq!(world.answers(&mut client), [(0, 400), (1, 400), (2, 400)]);
}

#[test]
fn a_throttle_starts_with_its_reply_and_spares_requests_in_service() {
    let (world, mut client) = struck(Effect::Throttle(ms(250)));
    assert_eq!(world.answers(&mut client), [(0, 400), (1, 400), (2, 400)]);
    client.send(11, &one("d"));
    assert_eq!(world.answers(&mut client), [(3, 1050)]);
}

#[test]
fn a_pause_stops_replies_and_new_requests() {
    let (world, mut client) = overlapping();
    client.send_each(&["a", "b"]);
    world.pause(ms(1000));
    client.send(11, &one("c"));
    assert_eq!(world.answers(&mut client), [(0, 1000), (1, 1000), (2, 1400)]);
}

#[test]
fn a_disconnect_loses_the_replies_in_service() {
    let (world, mut client) = overlapping();
    client.send_each(&["a", "b"]);
    world.disconnect_broker(0).unwrap();
    assert_eq!((client.is_closed(), world.now()), (true, ms(0)));
    assert_eq!((world.log().as_str(), world.next_deadline()), ("ab", None));
}
