//! The set-up that the stories share, and the checks that end each one.

use std::cell::Cell;
use std::ops::{Deref, Range};
use std::time::Duration;

pub use kring::{
    CommitError, Config, Delivery, Error, ErrorKind, Fate, Producer, Receipt, Record, Topic,
};
use kring::{CommitOutcome, GroupMetadata, Traffic, Transaction, TransactionalProducer};
pub use kring_engine::protocol::Code;
pub use kring_mock::{Api, Effect, Fault, Resource};
use kring_mock::{Builder, Cluster, Request};
pub use kring_tests::sim::Sim;

pub const ORDERS: &str = "orders";
pub const INPUT: &str = "input";
pub const ID: &str = "payments-1";
pub const GROUP: &str = "readers";
pub const NOTHING: [&str; 0] = [];

pub const fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// Broker `n` leads partition `n`. Broker 1 coordinates transactions, and broker 2 groups.
pub fn cluster() -> Builder {
    Cluster::builder().brokers(3).topic(ORDERS, 3).topic(INPUT, 3)
}

/// Every record is a full batch, so that several can be in flight.
pub fn unbatched(config: Config) -> Config {
    config.batch_size(1)
}

pub fn refuse(api: Api, code: Code) -> Fault {
    Fault::new(api, Effect::Error(code.0))
}

pub fn run_then_refuse(api: Api, code: Code) -> Fault {
    Fault::new(api, Effect::RunThenError(code.0))
}

pub fn numbered(range: Range<usize>) -> Vec<String> {
    range.map(|number| number.to_string()).collect()
}

pub fn group() -> GroupMetadata {
    GroupMetadata::new(GROUP)
}

/// One producer that is connected to the leaders of [`ORDERS`].
///
/// When it is dropped, every fault given to an `inject_` method must have fired, and closing must
/// give back all memory and connections.
pub struct Story<P = Producer> {
    sim: Sim,
    pub producer: P,
    pub orders: Topic,
    expected_faults: Cell<u64>,
}

pub type TransactionalStory = Story<TransactionalProducer>;

impl<P> Story<P> {
    pub fn open(sim: Sim, producer: P, orders: Topic) -> Self {
        sim.wait(orders.ready()).unwrap();
        Self { sim, producer, orders, expected_faults: Cell::new(0) }
    }

    pub fn inject_once(&self, fault: Fault) {
        self.inject_times(1, fault);
    }

    pub fn inject_times(&self, times: u64, fault: Fault) {
        self.expected_faults.set(self.expected_faults.get() + times);
        self.inject(fault.times(times));
    }

    pub fn inject_always(&self, fault: Fault) {
        self.expected_faults.set(self.expected_faults.get() + 1);
        self.inject(fault.always());
    }

    pub fn run_until_faults_fire(&self) {
        self.run_until(|| self.counters().faults_fired >= self.expected_faults.get());
    }

    pub fn record<'a>(&'a self, partition: u32, value: &'a str) -> Record<'a> {
        Record::to(&self.orders).partition(partition).value(value)
    }

    #[track_caller]
    pub fn failure(&self, receipt: Receipt) -> (ErrorKind, Fate) {
        let error = self.wait(receipt).unwrap_err();
        (error.cause.kind(), error.fate)
    }

    pub fn log(&self, partition: u32) -> Vec<String> {
        self.values(ORDERS, partition)
    }

    /// The epoch and first sequence number of each batch in the log.
    pub fn batch_sequences(&self, partition: u32) -> Vec<(i16, i32)> {
        let batches = self.batches(ORDERS, partition).unwrap();
        batches.iter().map(|batch| (batch.producer_epoch, batch.base_sequence)).collect()
    }

    /// The producer id of each batch in the log.
    pub fn producer_ids(&self, partition: u32) -> Vec<i64> {
        self.batches(ORDERS, partition).unwrap().iter().map(|batch| batch.producer_id).collect()
    }

    pub fn requests_of(&self, api: Api) -> Vec<Request> {
        self.requests().into_iter().filter(|request| request.api == api).collect()
    }

    pub fn last_version(&self, api: Api) -> i16 {
        self.requests_of(api).last().expect("the request was made").version
    }

    /// The node ids that the producer has addresses for.
    pub fn known_brokers(&self) -> Vec<i32> {
        self.with_sender(0, |it| it.cx.cluster.brokers.keys().copied().collect()).unwrap()
    }

    pub fn traffic(&self) -> Traffic {
        self.runtime(0).stats().total().clone()
    }

    /// The future's result, which must come when the span has just passed.
    #[track_caller]
    pub fn after<F: Future>(&self, span: Duration, future: F) -> F::Output {
        let start = self.now();
        let result = self.wait(future);
        let took = self.now() - start;
        assert!(took.abs_diff(span) < millis(50), "it took {took:?}, not {span:?}");
        result
    }

    /// The future's result, which must wait for no more than a few round trips.
    #[track_caller]
    pub fn promptly<F: Future>(&self, future: F) -> F::Output {
        self.after(Duration::ZERO, future)
    }

    pub fn crash_every_broker(&self) {
        (0..3).for_each(|broker| self.crash_broker(broker).unwrap());
    }
}

impl Story {
    pub fn new() -> Self {
        Self::with(|config| config)
    }

    pub fn with(configure: impl FnOnce(Config) -> Config) -> Self {
        Self::on(Sim::new(cluster()), configure)
    }

    pub fn on(sim: Sim, configure: impl FnOnce(Config) -> Config) -> Self {
        let producer = sim.producer(configure(sim.config()));
        let orders = producer.topic(ORDERS).unwrap();
        Self::open(sim, producer, orders)
    }

    #[track_caller]
    pub fn send(&self, partition: u32, value: &str) -> Receipt {
        self.producer.try_send(self.record(partition, value)).unwrap()
    }

    /// Sends the record until there is no room, and gives how often it was admitted.
    pub fn fill(&self, record: &Record<'_>) -> usize {
        let mut admitted = 0;
        loop {
            match self.producer.try_send(record.clone()) {
                Ok(_) => admitted += 1,
                Err(error) if error.kind() == ErrorKind::Full => return admitted,
                Err(error) => panic!("{error}"),
            }
        }
    }

    pub fn send_all(&self, partition: u32, values: &[String]) -> Vec<Receipt> {
        values.iter().map(|value| self.send(partition, value)).collect()
    }

    #[track_caller]
    pub fn write(&self, partition: u32, value: &str) -> Delivery {
        self.wait(self.send(partition, value)).unwrap()
    }

    #[track_caller]
    pub fn flush(&self) {
        self.wait(self.producer.flush()).unwrap();
    }

    #[track_caller]
    pub fn offsets_of(&self, receipts: Vec<Receipt>) -> Vec<i64> {
        receipts.into_iter().map(|receipt| self.wait(receipt).unwrap().offset.unwrap()).collect()
    }

    pub fn epoch_bumps(&self) -> u64 {
        self.producer.stats().shards.iter().map(|shard| shard.epoch_bumps).sum()
    }
}

/// The same story under transaction protocols V1 and V2.
pub fn both_protocols() -> impl Iterator<Item = TransactionalStory> {
    both_protocols_with(|config| config)
}

pub fn both_protocols_with(
    configure: impl Fn(Config) -> Config,
) -> impl Iterator<Item = TransactionalStory> {
    (1..=2).map(move |version| Story::protocol(version, cluster(), &configure))
}

impl TransactionalStory {
    pub fn protocol(
        version: i16,
        cluster: Builder,
        configure: impl FnOnce(Config) -> Config,
    ) -> Self {
        println!("under transaction protocol V{version}");
        Self::transacting(Sim::new(cluster.transaction_version(version)), configure)
    }

    pub fn transacting(sim: Sim, configure: impl FnOnce(Config) -> Config) -> Self {
        let producer = sim.transactional(configure(sim.config()), ID);
        let orders = producer.topic(ORDERS).unwrap();
        Self::open(sim, producer, orders)
    }

    #[track_caller]
    pub fn begin(&self) -> Transaction {
        self.wait(self.producer.begin()).unwrap()
    }

    /// An open transaction whose one record is in partition 0.
    #[track_caller]
    pub fn begin_with(&self, value: &str) -> Transaction {
        let transaction = self.begin();
        self.wait(self.add(&transaction, 0, value)).unwrap();
        transaction
    }

    #[track_caller]
    pub fn add(&self, transaction: &Transaction, partition: u32, value: &str) -> Receipt {
        transaction.try_send(self.record(partition, value)).unwrap()
    }

    #[track_caller]
    pub fn commit_one(&self, value: &str) {
        self.wait(self.begin_with(value).commit()).unwrap();
    }

    /// What a `read_committed` consumer sees.
    pub fn visible(&self, partition: u32) -> Vec<String> {
        self.committed_values(ORDERS, partition)
    }

    /// Checks that the producer goes on, and that nothing before that was committed.
    #[track_caller]
    pub fn assert_only_the_next_commits(&self) {
        self.commit_one("next");
        assert_eq!((0..3).flat_map(|index| self.visible(index)).collect::<Vec<_>>(), ["next"]);
        assert_eq!(self.counters().open_transactions, 0);
    }
}

#[track_caller]
pub fn aborted<T: std::fmt::Debug>(result: Result<T, CommitError>) -> Error {
    match result {
        Err(CommitError::Aborted { cause, .. }) => cause,
        other => panic!("it was not aborted: {other:?}"),
    }
}

#[track_caller]
pub fn unknown(result: Result<(), CommitError>) -> CommitOutcome {
    match result {
        Err(CommitError::Unknown { outcome, .. }) => outcome,
        other => panic!("it was not unknown: {other:?}"),
    }
}

/// The cause, and whether the transaction may have committed.
#[track_caller]
pub fn fatal<T: std::fmt::Debug>(result: Result<T, CommitError>) -> (Error, bool) {
    match result {
        Err(CommitError::Fatal { cause, maybe_committed, .. }) => (cause, maybe_committed),
        other => panic!("it was not fatal: {other:?}"),
    }
}

impl<P> Deref for Story<P> {
    type Target = Sim;

    fn deref(&self) -> &Sim {
        &self.sim
    }
}

impl<P> Drop for Story<P> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return;
        }
        assert!(self.counters().faults_fired >= self.expected_faults.get(), "a fault never fired");
        self.clear_faults();
        let runtime = self.runtime(0);
        runtime.close(secs(60));
        self.run_until(|| {
            runtime.admission.budget.used() == 0 && self.counters().open_connections == 0
        });
    }
}
