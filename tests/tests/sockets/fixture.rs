//! A producer and a mock cluster, with no timeout that a test could hit by accident.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use kring::{Config, Delivery, DeliveryError, Io, Producer, Receipt, Record, Topic};
use kring_mock::{Api, Cluster, Effect, Fault};

use crate::support::{PATIENCE, wait_until};

pub const TOPIC: &str = "orders";
/// For a timeout that a test means to hit.
pub const BRIEF: Duration = Duration::from_millis(100);
/// So much longer than `PATIENCE` that no timer of the producer can rescue a lost wake-up.
pub const LONG: Duration = Duration::from_secs(300);

pub fn cluster(brokers: u32, partitions: u32) -> Cluster {
    Cluster::builder().brokers(brokers).topic(TOPIC, partitions).start().unwrap()
}

pub fn config(bootstrap: impl ToString, io: Io) -> Config {
    Config::new(bootstrap.to_string())
        .io(io)
        .connect_timeout(LONG)
        .request_timeout(LONG)
        .delivery_timeout(LONG)
        .transaction_timeout(LONG)
        .idle_timeout(LONG)
}

pub struct Fixture {
    pub producer: Producer,
    pub topic: Topic,
    pub cluster: Cluster,
}

impl Fixture {
    /// One broker and one partition.
    pub fn new(io: Io, adjust: impl FnOnce(Config) -> Config) -> Self {
        Self::on(cluster(1, 1), io, adjust)
    }

    pub fn on(cluster: Cluster, io: Io, adjust: impl FnOnce(Config) -> Config) -> Self {
        let config = adjust(config(cluster.bootstrap_servers(), io));
        let producer = Producer::connect(config).wait().unwrap();
        assert_eq!(producer.io(), io);
        let topic = producer.topic(TOPIC).unwrap();
        // With a brief delivery timeout, this can fail on a busy machine.
        wait_until("the topic is ready", || topic.ready().wait().is_ok());
        Self { producer, topic, cluster }
    }

    pub fn send(&self, value: impl AsRef<[u8]>) -> Receipt {
        self.producer.send(Record::to(&self.topic).value(&value)).wait().unwrap()
    }

    #[track_caller]
    pub fn deliver(&self, value: impl AsRef<[u8]>) -> Delivery {
        outcome(&self.send(value)).unwrap()
    }

    /// Sends a record whose reply, like all behind it, is held until `cluster.release()`.
    pub fn send_and_hold(&self, value: &str) -> Receipt {
        self.cluster.inject(Fault::new(Api::Produce, Effect::HoldReply));
        let receipt = self.send(value);
        wait_until("the reply is held", || self.cluster.counters().held == 1);
        receipt
    }

    pub fn log(&self) -> Vec<String> {
        committed(&self.cluster, TOPIC, 0)
    }
}

impl Drop for Fixture {
    /// The cluster is about to go, so there is no point in trying on.
    fn drop(&mut self) {
        drop(self.producer.close(Duration::ZERO));
    }
}

#[track_caller]
pub fn outcome(receipt: &Receipt) -> Result<Delivery, DeliveryError> {
    let start = Instant::now();
    let result = receipt.wait_timeout(PATIENCE).expect("the record has no result");
    assert!(start.elapsed() < PATIENCE, "the record has a result, but nobody was woken");
    result
}

pub fn committed(cluster: &Cluster, topic: &str, partition: u32) -> Vec<String> {
    let records = cluster.committed_records(topic, partition).unwrap().into_iter();
    records.map(|record| String::from_utf8(record.value.unwrap().into()).unwrap()).collect()
}

pub fn numbers(range: std::ops::Range<usize>) -> Vec<String> {
    range.map(|number| number.to_string()).collect()
}

pub fn waker(on_wake: impl Fn() + Send + Sync + 'static) -> Waker {
    struct Function<F>(F);

    impl<F: Fn()> Wake for Function<F> {
        fn wake(self: Arc<Self>) {
            self.0();
        }
    }

    Arc::new(Function(on_wake)).into()
}

pub fn poll_once<F: Future + Unpin>(future: &mut F, waker: &Waker) -> Poll<F::Output> {
    pin!(future).poll(&mut Context::from_waker(waker))
}

/// The smallest executor there is. It polls only when woken, and each time with a new waker.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    loop {
        let (sender, woken) = std::sync::mpsc::channel();
        let waker = waker(move || sender.send(()).unwrap_or(()));
        if let Poll::Ready(value) = poll_once(&mut future, &waker) {
            return value;
        }
        woken.recv_timeout(PATIENCE).expect("the future was never woken");
    }
}
