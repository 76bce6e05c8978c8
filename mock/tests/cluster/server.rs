//! The cluster on real sockets.

use std::io::{ErrorKind, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use kafka_protocol::messages::FetchRequest;
use kring_mock::{Api, Cluster, Effect, Fault};

use crate::conformance::client::{Client, PATIENCE, frame, tcp};
use crate::conformance::requests::*;
use crate::world::{TOPIC, ms, one};

fn start() -> (Cluster, Client) {
    let cluster = Cluster::builder().topic(TOPIC, 1).start().unwrap();
    let client = Client::connect(&cluster.bootstrap_servers());
    (cluster, client)
}

fn eventually(condition: impl Fn() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting");
        thread::sleep(Duration::from_millis(2));
    }
}

#[test]
fn a_held_reply_goes_out_on_release() {
    let (cluster, mut client) = start();
    cluster.inject(Fault::new(Api::Produce, Effect::HoldReply));
    client.send(11, &one("a"));
    eventually(|| cluster.counters().held == 1);
    cluster.release();
    assert_eq!(client.acknowledgement(), Ok(0));
}

#[test]
fn a_delay_takes_real_time() {
    let (cluster, mut client) = start();
    cluster.set_broker_delay(0, ms(50)).unwrap();
    let start = Instant::now();
    client.produce(&one("a")).unwrap();
    assert!(start.elapsed() >= ms(50));
}

#[test]
fn a_network_delay_takes_real_time_and_a_close_follows_the_reply() {
    let (cluster, mut client) = start();
    cluster.set_network_delay(0, ms(100)).unwrap();
    cluster.inject(Fault::new(Api::Produce, Effect::Close).skip(1));
    let start = Instant::now();
    client.send_each(&["a", "b"]);
    assert_eq!(client.acknowledgement(), Ok(0));
    assert!(start.elapsed() >= ms(100));
    assert!(client.is_closed());
}

#[test]
fn the_network_takes_large_requests_up_to_its_limit() {
    let (cluster, _) = start();
    // Nothing arrives, so a write ends only if the network or the kernel has room for it.
    cluster.set_network_delay(0, Duration::MAX).unwrap();
    let mut stream = tcp(&cluster.bootstrap_servers());
    let request = frame(11, &one(&"a".repeat(1_000_000)));
    stream.set_write_timeout(Some(PATIENCE)).unwrap();
    (0..16).for_each(|_| stream.write_all(&request).unwrap());
    stream.set_write_timeout(Some(ms(200))).unwrap();
    assert!((0..200).any(|_| stream.write_all(&request).is_err()));
}

#[test]
fn requests_beyond_the_limit_of_the_network_follow_later() {
    let (cluster, mut client) = start();
    cluster.set_network_delay(0, ms(200)).unwrap();
    let request = frame(11, &one(&"a".repeat(1_000_000)));
    (0..40).for_each(|_| client.0.write_all(&request).unwrap());
    assert!((0..40).all(|offset| client.acknowledgement() == Ok(offset)));
}

#[test]
fn a_stopped_broker_refuses_connections_until_it_starts() {
    let (cluster, mut client) = start();
    let address = cluster.address(0).unwrap();
    let refusal = || TcpStream::connect(&address).unwrap_err().kind();
    client.produce(&one("a")).unwrap();
    cluster.stop_broker(0).unwrap();
    assert_eq!((client.is_closed(), refusal()), (true, ErrorKind::ConnectionRefused));
    cluster.start_broker(0).unwrap();
    assert_eq!(Client::connect(&address).produce(&one("b")), Ok(1));
    cluster.start_broker_on_new_port(0).unwrap();
    assert_eq!(refusal(), ErrorKind::ConnectionRefused);
    assert_eq!(Client::connect(&cluster.address(0).unwrap()).produce(&one("c")), Ok(2));
}

#[test]
fn a_taken_port_is_named() {
    let squatter = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = squatter.local_addr().unwrap();
    let error = Cluster::builder().port(address.port()).start().unwrap_err().to_string();
    assert!(error.contains(&address.to_string()), "{error}");
}

#[test]
fn connections_close_from_either_side() {
    let (cluster, mut client) = start();
    let mut other = Client::connect(&cluster.bootstrap_servers());
    eventually(|| cluster.counters().open_connections == 2);
    other.send(11, &one("a").with_acks(0));
    drop(other);
    eventually(|| cluster.counters().open_connections == 1);
    assert_eq!((cluster.counters().records, cluster.counters().accepted_connections), (1, 2));
    drop(cluster);
    assert!(client.is_closed());
}

#[test]
fn backlogs_in_both_directions_drain() {
    let (cluster, mut reader) = start();
    cluster.inject(Fault::new(Api::Produce, Effect::HoldRequest).release_after(ms(50)));
    let mut stream = tcp(&cluster.bootstrap_servers());
    stream.write_all(&frame(11, &one(&"a".repeat(900_000))).repeat(20)).unwrap();
    let mut writer = Client(Box::new(stream));
    assert!((0..20).all(|offset| writer.acknowledgement() == Ok(offset)));
    (0..20).for_each(|offset| reader.send(12, &fetch(TOPIC, offset)));
    for _ in 0..20 {
        let response = reader.receive::<FetchRequest>(12).unwrap();
        assert!(response.responses[0].partitions[0].records.as_ref().unwrap().len() > 900_000);
    }
}
