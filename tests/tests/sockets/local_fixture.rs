//! A local producer and a mock cluster.

use kring::local::Polled;
use kring::{Config, Delivery, Io, Receipt, Record, Topic};
use kring_mock::{Api, Cluster, Effect, Fault};

use crate::fixture::{LONG, TOPIC, cluster, committed, config};
use crate::hosts::{Host, Plain};

pub struct LocalFixture {
    pub producer: Plain,
    pub topic: Topic,
    pub cluster: Cluster,
}

impl LocalFixture {
    /// One broker and one partition.
    pub async fn new(host: Host, io: Io, adjust: impl FnOnce(Config) -> Config) -> Self {
        Self::on(cluster(1, 1), host, io, adjust).await
    }

    pub async fn on(
        cluster: Cluster,
        host: Host,
        io: Io,
        adjust: impl FnOnce(Config) -> Config,
    ) -> Self {
        let config = adjust(config(cluster.bootstrap_servers(), io));
        let mut producer = host.connect(config).await.unwrap();
        assert_eq!(producer.io(), io);
        let topic = producer.topic(TOPIC);
        // With a brief delivery timeout, this can fail on a busy machine.
        while producer.wait(topic.ready()).await.is_err() {}
        Self { producer, topic, cluster }
    }

    pub fn send(&self, partition: u32, value: impl AsRef<[u8]>) -> Receipt {
        self.producer.try_send(Record::to(&self.topic).partition(partition).value(&value)).unwrap()
    }

    pub async fn deliver(&mut self, partition: u32, value: impl AsRef<[u8]>) -> Delivery {
        self.producer.wait(self.send(partition, value)).await.unwrap()
    }

    pub async fn flush(&mut self) {
        self.producer.wait(self.producer.flush()).await.unwrap();
    }

    /// Sends a record whose reply, like all behind it, is held until `cluster.release()`.
    pub async fn send_and_hold(&mut self, value: &str) -> Receipt {
        self.cluster.inject(Fault::new(Api::Produce, Effect::HoldReply));
        let receipt = self.send(0, value);
        drop(self.producer.flush());
        self.producer.until(|| self.cluster.counters().held == 1).await;
        receipt
    }

    pub fn log(&self, partition: u32) -> Vec<String> {
        committed(&self.cluster, TOPIC, partition)
    }
}

/// A producer that has a connection to each leader, and nothing in flight.
pub fn warm(config: Config) -> (Polled, Topic) {
    let mut producer = Polled::connect(config).unwrap();
    let topic = producer.topic(TOPIC).unwrap();
    producer.wait(topic.ready(), LONG).unwrap().unwrap();
    for partition in 0..topic.partitions().unwrap() {
        producer.try_send(Record::to(&topic).partition(partition).value("warm")).unwrap();
    }
    producer.wait(producer.flush(), LONG).unwrap().unwrap();
    (producer, topic)
}

/// Returns once the held replies are in their sockets: the mock has one thread, which has then
/// served a whole handshake.
pub fn release_into_sockets(cluster: &Cluster) {
    cluster.release();
    drop(Polled::connect(config(cluster.address(0).unwrap(), Io::Epoll)).unwrap());
}
