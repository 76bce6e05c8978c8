//! Shorthands for tests that write a few words and read them back.

use std::fmt::Debug;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, UNIX_EPOCH};

use kring::{
    Config, Delivery, Error, Producer, Receipt, Record, Topic, Transaction, TransactionalProducer,
};
use kring_engine::protocol::ApiKey;
use kring_tests::kafka::{Cluster, Isolation, Request, Verdict, eventually, unique};
use kring_tests::server::Server;

pub fn connect(config: Config, topic: &str) -> (Producer, Topic) {
    let producer = Producer::connect(config).wait().unwrap();
    let topic = producer.topic(topic).unwrap();
    (producer, topic)
}

pub fn send(producer: &Producer, topic: &Topic, text: &str) -> Receipt {
    producer.send(Record::to(topic).key(b"key").value(text.as_bytes())).wait().unwrap()
}

pub fn numbers(count: usize, width: usize) -> Vec<String> {
    (0..count).map(|number| format!("{number:0width$}")).collect()
}

/// Holds records until a flush, so that they share a batch.
pub fn batching(cluster: &Cluster) -> Config {
    cluster.config().linger(Duration::from_secs(100))
}

/// A record's timestamp.
pub fn days_from_now(days: i64) -> i64 {
    UNIX_EPOCH.elapsed().unwrap().as_millis() as i64 + days * 24 * 3_600_000
}

/// The values of a topic, by partition and offset.
pub fn texts(cluster: &Cluster, topic: &str, isolation: Isolation) -> Vec<String> {
    cluster.java().read(topic, isolation).iter().map(|record| record.text().to_owned()).collect()
}

/// Sends a record and waits for its acknowledgement.
pub fn write(
    txn: &Transaction,
    topic: &Topic,
    partition: u32,
    text: &str,
) -> Result<Delivery, Error> {
    let record = Record::to(topic).partition(partition).value(text.as_bytes());
    txn.send(record).wait()?.wait().map_err(|failure| failure.cause)
}

/// A transactional producer with an id and a topic of its own.
pub struct Writer<'a> {
    cluster: &'a Cluster,
    pub id: String,
    pub producer: TransactionalProducer,
    pub topic: Topic,
}

impl<'a> Writer<'a> {
    pub fn new(cluster: &'a Cluster, config: Config) -> Self {
        let (id, topic) = (unique("writer"), cluster.topic("words", 2));
        let producer = TransactionalProducer::connect(config, &id).wait().unwrap();
        let topic = producer.topic(&topic).unwrap();
        // One wait is not enough where the delivery timeout is short.
        eventually("the topic's leaders", || topic.ready().wait().ok());
        Self { cluster, id, producer, topic }
    }

    /// Begins a transaction, and writes `text` to the first partition.
    pub fn open(&self, text: &str) -> Result<Transaction, Error> {
        let txn = self.producer.begin().wait().map_err(|error| error.cause().clone())?;
        write(&txn, &self.topic, 0, text)?;
        Ok(txn)
    }

    pub fn commit(&self, text: &str) -> Result<(), Error> {
        self.open(text)?.commit().wait().map_err(|error| error.cause().clone())
    }

    pub fn committed(&self) -> Vec<String> {
        texts(self.cluster, self.topic.name(), Isolation::Committed)
    }
}

/// One client's way through the cluster's proxy.
pub struct ProxiedClient<'a> {
    cluster: &'a Cluster,
    client_id: String,
    seen: Arc<Mutex<Vec<(Request, Verdict)>>>,
}

impl<'a> ProxiedClient<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        let proxied = Self { cluster, client_id: unique("proxied"), seen: Arc::default() };
        proxied.heal();
        proxied
    }

    pub fn config(&self) -> Config {
        self.cluster.config().bootstrap(self.cluster.proxy().bootstrap()).client_id(&self.client_id)
    }

    pub fn imitate(&self, server: &'static Server) {
        self.cluster.proxy().imitate(&self.client_id, server);
    }

    pub fn delay(&self, round_trip: Duration) {
        self.cluster.proxy().delay(&self.client_id, round_trip);
    }

    pub fn heal(&self) {
        self.intercept(ApiKey::Produce, |_| Verdict::Pass);
    }

    /// Does this to the next request of the kind.
    pub fn next(&self, key: ApiKey, verdict: Verdict) {
        let mut once = Some(verdict);
        self.intercept(key, move |_| once.take().unwrap_or(Verdict::Pass));
    }

    /// Lets `rule` decide on requests of the kind, and passes all others.
    pub fn intercept(
        &self,
        key: ApiKey,
        mut rule: impl FnMut(&Request) -> Verdict + Send + 'static,
    ) {
        self.intercept_all(move |request| {
            if request.api_key() == key as i16 { rule(request) } else { Verdict::Pass }
        });
    }

    pub fn intercept_all(&self, mut rule: impl FnMut(&Request) -> Verdict + Send + 'static) {
        let seen = self.seen.clone();
        self.cluster.proxy().intercept(&self.client_id, move |request| {
            let verdict = rule(request);
            seen.lock().unwrap().push((request.clone(), verdict));
            verdict
        });
    }

    /// The first request that met with this verdict.
    pub fn first(&self, verdict: Verdict) -> Option<Request> {
        let seen = self.seen.lock().unwrap();
        seen.iter().find(|(_, given)| *given == verdict).map(|(request, _)| request.clone())
    }

    /// The version of each request of the kind so far.
    pub fn versions(&self, key: ApiKey) -> Vec<i16> {
        let seen = self.seen.lock().unwrap();
        let requests = seen.iter().map(|(request, _)| request);
        requests.filter(|request| request.api_key() == key as i16).map(Request::version).collect()
    }
}

/// A timeout that one step of a test is meant to hit, and the others are not.
#[derive(Clone, Copy)]
pub struct ShortTimeout(pub Duration);

impl ShortTimeout {
    /// Runs the test from scratch with ever longer timeouts, for as long as it gives `None`.
    pub fn run<T>(mut test: impl FnMut(Self) -> Option<T>) -> T {
        let mut timeouts = [2, 8, 32, 100].map(Duration::from_secs).into_iter();
        timeouts.find_map(|timeout| test(Self(timeout))).expect("the machine keeps stalling")
    }

    /// A step that must succeed, unless the machine stalls in it: then there is `None`.
    #[track_caller]
    pub fn succeed_within<T, E: Debug>(self, step: impl FnOnce() -> Result<T, E>) -> Option<T> {
        let start = Instant::now();
        match step() {
            Ok(value) => Some(value),
            Err(_) if start.elapsed() > self.0 / 2 => None,
            Err(error) => panic!("failed well within the timeout: {error:?}"),
        }
    }
}
