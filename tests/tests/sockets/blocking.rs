//! The blocking connection that tools use.

use kring::{Config, ErrorKind, Io, Sasl};
use kring_engine::io::BlockingConnection;
use kring_engine::protocol::{Reader, Writer};
use kring_mock::{Api, Cluster, Effect, Fault};

use crate::driver_tls::self_signed;
use crate::fixture::{BRIEF, cluster, config};
use crate::support::{assert_mentions, wait_until};

fn borrow(config: Config) -> Result<BlockingConnection, kring::Error> {
    let settings = kring::internal::settings(&config).unwrap();
    BlockingConnection::connect(&settings, &settings.bootstrap[0])
}

/// Asks with Metadata v4 or v9, of which only the latter is flexible.
fn count_brokers(
    connection: &mut BlockingConnection,
    flexible: bool,
) -> Result<usize, kring::Error> {
    let mut body = Writer::new(flexible);
    body.count(0);
    body.raw(if flexible { &[0; 4] } else { &[0] });
    let version = if flexible { 9 } else { 4 };
    let reply = connection.call(Api::Metadata as i16, version, flexible, body.as_slice())?;
    let mut reader = Reader::new(&reply, flexible);
    let _throttle = reader.i32()?;
    reader.count()
}

#[test]
fn a_borrowed_connection_is_logged_in_and_gives_the_bodies_of_replies() {
    let (server, client) = self_signed();
    let users = kring_mock::Sasl::new().user("ann", "secret");
    let cluster = Cluster::builder().brokers(3).tls(server).sasl(users).start().unwrap();
    let config = config(cluster.bootstrap_servers(), Io::Auto).tls(client);

    let mut connection = borrow(config.clone().sasl(Sasl::scram_sha_256("ann", "secret"))).unwrap();
    let versions = Api::Fetch.versions().into_inner();
    assert_eq!(connection.versions().range(Api::Fetch as i16), Some(versions));
    assert_eq!([false, true].map(|it| count_brokers(&mut connection, it)), [Ok(3), Ok(3)]);
    drop(connection);
    wait_until("it has hung up", || cluster.counters().open_connections == 0);

    let refusal = borrow(config.sasl(Sasl::plain("ann", "wrong"))).err().unwrap();
    assert_eq!(refusal.kind(), ErrorKind::Authentication);
}

#[test]
fn a_call_that_fails_is_not_repeated_and_the_next_connects_again() {
    let cluster = cluster(1, 1);
    let config = config(cluster.bootstrap_servers(), Io::Auto);
    let mut connection = borrow(config.clone()).unwrap();
    cluster.inject(Fault::new(Api::Metadata, Effect::DropReply));
    assert_eq!(count_brokers(&mut connection, true).unwrap_err().kind(), ErrorKind::Connection);
    assert_eq!(count_brokers(&mut connection, true), Ok(1));
    assert_eq!(cluster.request_count(Api::Metadata), 2);

    let mut impatient = borrow(config.request_timeout(BRIEF)).unwrap();
    cluster.inject(Fault::new(Api::Metadata, Effect::HoldReply));
    assert_mentions(&count_brokers(&mut impatient, true).unwrap_err(), &["within 100ms"]);
}
