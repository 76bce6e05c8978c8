//! A blocking connection for requests that a producer does not make.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use kring::Bytes;
use kring_engine::io::{BlockingDriver, clock::Clock};
use kring_engine::io_event::{Action, ConnectionId, Event, Machine};
use kring_engine::network::{BrokerConnection, ConnectionEvent, Context};
use kring_engine::protocol::{ApiKey, Reader, Versions};
use kring_engine::time::Time;
use kring_engine::{Address, Error, ErrorKind, Settings};

use super::request::RawRequest;

/// A logged-in connection to one broker, with the timeouts of its settings.
///
/// No request is repeated, but the next call after a failure connects again. It has a runtime of
/// its own, so it must not be used or dropped in an async task.
pub struct BlockingConnection {
    driver: BlockingDriver,
    request: SingleRequest,
}

impl BlockingConnection {
    pub fn connect(settings: &Settings, address: &Address) -> Result<Self, Error> {
        let settings = Arc::new(Settings { spin: Duration::ZERO, ..settings.clone() });
        let driver = BlockingDriver::new(settings.clone())?;
        let now = Clock::System.now();
        let request = SingleRequest {
            cx: Context::new(settings, now, fastrand::u64(..)),
            connection: BrokerConnection::new(now),
            address: address.clone(),
            versions: Versions::default(),
            state: State::Sent,
        };
        let mut connection = Self { driver, request };
        connection.run(None)?;
        Ok(connection)
    }

    pub fn versions(&self) -> &Versions {
        &self.request.versions
    }

    /// Gives the body of the reply.
    pub fn call(&mut self, request: RawRequest) -> Result<Bytes, Error> {
        let tagged_header = request.is_flexible && request.key != ApiKey::ApiVersions as i16;
        let frame =
            self.run(Some(request)).map_err(|error| self.missing_login().unwrap_or(error))?;
        let length = Reader::reply(&frame, tagged_header)?.remaining();
        Ok(frame.slice(frame.len() - length..))
    }

    /// Connects again to learn whether that is why the broker hung up.
    fn missing_login(&mut self) -> Option<Error> {
        let attempt = self.request.connection.may_need_login().then(|| self.run(None))?;
        attempt.err().filter(|error| error.kind() == ErrorKind::Authentication)
    }

    fn run(&mut self, request: Option<RawRequest>) -> Result<Bytes, Error> {
        self.request.state = State::Unsent { request, is_connecting: false };
        self.driver.run(&mut self.request);
        match std::mem::replace(&mut self.request.state, State::Sent) {
            State::Done(outcome) => outcome,
            _ => unreachable!("the driver runs until the request is done"),
        }
    }
}

/// Connects and, given a request, gets its reply.
struct SingleRequest {
    cx: Context,
    connection: BrokerConnection<()>,
    address: Address,
    versions: Versions,
    state: State,
}

enum State {
    Unsent { request: Option<RawRequest>, is_connecting: bool },
    Sent,
    Done(Result<Bytes, Error>),
}

impl SingleRequest {
    fn handle_events(&mut self) {
        while let Some(event) = self.connection.next_event() {
            let outcome = match (event, &self.state) {
                (ConnectionEvent::Reply((), _, frame), _) => Ok(frame),
                (ConnectionEvent::Lost((), _, cause), _)
                | (ConnectionEvent::Down(cause), State::Unsent { is_connecting: true, .. }) => {
                    Err(cause)
                }
                _ => continue,
            };
            self.state = State::Done(outcome);
        }
    }

    fn send(&mut self) {
        let State::Unsent { request, is_connecting } = &mut self.state else { return };
        let Some(versions) = self.connection.ready(&mut self.cx, |_| self.address.clone()) else {
            *is_connecting = true;
            return;
        };
        self.versions = versions.clone();
        let Some(request) = request.take() else {
            self.state = State::Done(Ok(Bytes::new()));
            return;
        };
        request.send(&mut self.cx, &mut self.connection, Duration::ZERO, ());
        self.state = State::Sent;
    }
}

impl Machine for SingleRequest {
    fn on_event(&mut self, now: Time, id: ConnectionId, event: Event<'_>) {
        self.cx.now = now;
        if self.connection.owns(id) {
            self.connection.on_event(&mut self.cx, event);
        }
    }

    fn turn(&mut self, now: Time) {
        (self.cx.now, self.cx.deadline) = (now, Time::NEVER);
        self.connection.tick(&mut self.cx);
        self.handle_events();
        self.send();
    }

    fn next_action(&mut self) -> Option<Action> {
        self.cx.actions.pop_front()
    }

    fn park(&mut self, _: &Waker) -> Option<Time> {
        Some(self.cx.deadline)
    }

    fn has_mail(&self) -> bool {
        false
    }

    fn is_finished(&self) -> bool {
        matches!(self.state, State::Done(_))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use kring::{Config, Sasl};
    use kring_mock::{Api, Cluster, Effect, Fault};

    use super::*;
    use crate::admin::metadata::METADATA;

    const LONG: Duration = Duration::from_secs(60);

    fn config(cluster: &Cluster) -> Config {
        Config::new(cluster.bootstrap_servers()).connect_timeout(LONG).request_timeout(LONG)
    }

    fn connect(config: Config) -> Result<BlockingConnection, Error> {
        let settings = kring::internal::settings(&config).unwrap();
        BlockingConnection::connect(&settings, &settings.bootstrap[0])
    }

    /// Asks with Metadata v4 or v9, of which only the latter is flexible.
    fn count_brokers(connection: &mut BlockingConnection, flexible: bool) -> Result<usize, Error> {
        let request = METADATA.encode(if flexible { 9 } else { 4 }, |_, body| {
            body.count(0);
            body.raw(if flexible { &[0; 3] } else { &[0] });
        });
        let reply = connection.call(request)?;
        let mut reader = Reader::new(&reply, flexible);
        let _throttle = reader.i32()?;
        reader.count()
    }

    #[test]
    fn a_connection_is_logged_in_and_gives_the_bodies_of_replies() {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        let server = kring_mock::Tls::new(made.cert.pem(), made.signing_key.serialize_pem());
        let client = kring::Tls::new().trust(kring::KeyStore::inline(made.cert.pem()));
        let users = kring_mock::Sasl::new().user("ann", "secret");
        let cluster = Cluster::builder().brokers(3).tls(server).sasl(users).start().unwrap();
        let config = config(&cluster).tls(client);

        let mut connection =
            connect(config.clone().sasl(Sasl::scram_sha_256("ann", "secret"))).unwrap();
        let versions = Api::Fetch.versions().into_inner();
        assert_eq!(connection.versions().range(Api::Fetch as i16), Some(versions));
        assert_eq!([false, true].map(|it| count_brokers(&mut connection, it)), [Ok(3), Ok(3)]);
        drop(connection);
        let deadline = Instant::now() + LONG;
        while cluster.counters().open_connections > 0 {
            assert!(Instant::now() < deadline, "the connection was not closed");
            std::thread::sleep(Duration::from_millis(1));
        }

        let refusal = connect(config.sasl(Sasl::plain("ann", "wrong"))).err().unwrap();
        assert_eq!(refusal.kind(), ErrorKind::Authentication);
    }

    #[test]
    fn a_call_that_fails_is_not_repeated_and_the_next_connects_again() {
        let cluster = Cluster::builder().brokers(1).start().unwrap();
        let config = config(&cluster);
        let mut connection = connect(config.clone()).unwrap();
        cluster.inject(Fault::new(Api::Metadata, Effect::DropReply));
        assert_eq!(count_brokers(&mut connection, true).unwrap_err().kind(), ErrorKind::Connection);
        assert_eq!(count_brokers(&mut connection, true), Ok(1));
        assert_eq!(cluster.request_count(Api::Metadata), 2);

        let mut impatient = connect(config.request_timeout(Duration::from_millis(100))).unwrap();
        cluster.inject(Fault::new(Api::Metadata, Effect::HoldReply));
        let error = count_brokers(&mut impatient, true).unwrap_err();
        assert!(error.to_string().contains("within 100ms"), "{error}");
    }
}
