//! Producers that write numbered records until they are told to stop.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use kring::{
    CommitError, Config, Delivery, DeliveryError, Error, Fate, GroupMetadata, Receipt, Record,
    Topic,
};
use kring_tests::kafka::{Cluster, eventually};

use super::ledger::{Ledger, Reported};
use super::producers::{Driver, Idempotent, Transactional};

/// Its name serves as topic, client id, transactional id and group.
pub struct Load {
    pub name: String,
    pub transactional: bool,
    driver: Driver,
    config: Config,
    /// Records between two pauses.
    burst: usize,
    /// Records acknowledged, or committed.
    written: AtomicUsize,
    /// The highest partition that has a record.
    reach: AtomicUsize,
    stopped: AtomicBool,
}

impl Load {
    pub fn new(
        cluster: &Cluster,
        (transactional, driver): (bool, Driver),
        burst: usize,
        config: Config,
    ) -> Self {
        let name = cluster.topic(if transactional { "transactional" } else { "idempotent" }, 6);
        let config = config.client_id(&name);
        let (written, reach, stopped) = Default::default();
        Self { name, transactional, driver, config, burst, written, reach, stopped }
    }

    pub fn written(&self) -> usize {
        self.written.load(Relaxed)
    }

    pub fn has_reached(&self, partition: u32) -> bool {
        self.reach.load(Relaxed) >= partition as usize
    }

    pub fn stop(&self) {
        self.stopped.store(true, Relaxed);
    }

    /// Runs until stopped, and then has the Java consumer judge. Gives the errors that it met.
    pub fn run(&self, cluster: &Cluster) -> Vec<String> {
        let ledger = if self.transactional { self.transact(cluster) } else { self.stream() };
        let (sent, found) = (ledger.reported.len(), ledger.audit(cluster.java(), &self.name));
        let (Self { name, driver, .. }, errors) = (self, &ledger.errors);
        println!("{name}, by {driver:?}: {sent} records sent, {found} read; errors: {errors:?}");
        ledger.errors.into_keys().collect()
    }

    fn stream(&self) -> Ledger {
        let mut producer = connected(|| Idempotent::connect(self.driver, &self.config));
        let topic = producer.topic(&self.name).unwrap();
        let (mut ledger, mut receipts) = (Ledger::default(), VecDeque::<Receipt>::new());
        while !self.stopped.load(Relaxed) || !receipts.is_empty() {
            let room = !self.stopped.load(Relaxed) && receipts.len() < 1000 * self.burst;
            for _ in 0..if room { self.burst } else { 0 } {
                let value = Ledger::value(ledger.reported.len() + receipts.len());
                receipts.push_back(producer.send(record(&topic, &value)).unwrap());
            }
            while let Some(result) = receipts.front().and_then(Receipt::try_wait) {
                receipts.pop_front();
                self.enter(&mut ledger, result);
            }
            producer.pause();
        }
        ledger
    }

    fn enter(&self, ledger: &mut Ledger, result: Result<Delivery, DeliveryError>) {
        let reported = match result {
            Ok(Delivery { partition, offset, .. }) => {
                self.written.fetch_add(1, Relaxed);
                self.reach.fetch_max(partition as usize, Relaxed);
                Reported::At { partition, offset }
            }
            Err(failure) => {
                ledger.note(&failure);
                if failure.fate == Fate::NotWritten { Reported::Absent } else { Reported::Unknown }
            }
        };
        ledger.reported.push(reported);
    }

    /// Each transaction also commits its first record's number as a consumed offset.
    fn transact(&self, cluster: &Cluster) -> Ledger {
        let connect =
            || connected(|| Transactional::connect(self.driver, &self.config, &self.name));
        let (mut ledger, mut producer) = (Ledger::default(), connect());
        let mut possible_offsets = vec![None];
        for round in (0..).take_while(|_| !self.stopped.load(Relaxed)) {
            // Small transactions stay on one shard, and large ones spread.
            let size = if round % 16 < 14 { self.burst } else { 1000 };
            let (first, commit) = (ledger.reported.len(), round % 5 != 4);
            let offset = Some(first as i64 + 1);
            match self.transaction(&mut producer, first..first + size, commit) {
                Ok(Some(receipts)) => {
                    for receipt in receipts {
                        self.enter(&mut ledger, Ok(receipt.wait().expect("it was committed")));
                    }
                    possible_offsets = vec![offset];
                }
                Ok(None) => {}
                Err(error) => {
                    ledger.note(&error);
                    if let CommitError::Fatal { maybe_committed: true, .. } = error {
                        ledger.reported.resize(first + size, Reported::Unknown);
                        ledger.doubtful.push(first..first + size);
                        possible_offsets.push(offset);
                    }
                    if !matches!(error, CommitError::Aborted { .. }) {
                        producer = connect();
                    }
                }
            }
            ledger.reported.resize(first + size, Reported::Absent);
            producer.pause();
        }
        // It ends the last transaction, which a local producer does not do in the background.
        if let Err(error) = producer.close() {
            ledger.note(&error);
        }
        cluster.java().ended_transaction(&self.name);
        let offset = cluster.java().committed_offsets(&self.name, &self.name)[0];
        assert!(possible_offsets.contains(&offset), "{offset:?} is not in {possible_offsets:?}");
        ledger
    }

    /// Gives the receipts if it commits, and `None` if it aborts as asked.
    fn transaction(
        &self,
        producer: &mut Transactional,
        numbers: Range<usize>,
        commit: bool,
    ) -> Result<Option<Vec<Receipt>>, CommitError> {
        let topic = producer.topic(&self.name).unwrap();
        let txn = producer.wait(producer.begin())?;
        txn.consumed(&self.name, 0, numbers.start as i64);
        let send = |number| producer.wait(txn.send(record(&topic, &Ledger::value(number))));
        let receipts: Result<Vec<_>, _> = numbers.map(send).collect();
        if !commit {
            // If the abort fails, so does the next `begin`.
            let _ = producer.wait(txn.abort());
            return Ok(None);
        }
        let outcome = match producer.wait(txn.commit_with(&GroupMetadata::new(&self.name))) {
            Err(CommitError::Unknown { outcome, .. }) => {
                eventually("the outcome of a commit", || {
                    producer.pause();
                    outcome.try_wait()
                })
            }
            known => known,
        };
        outcome.map(|()| Some(receipts.expect("a refused record rules out a commit")))
    }
}

fn connected<T>(connect: impl Fn() -> Result<T, Error>) -> T {
    eventually("a connection", || connect().inspect_err(|error| println!("{error}")).ok())
}

fn record<'a>(topic: &'a Topic, value: &'a str) -> Record<'a> {
    Record::to(topic).key(value.as_bytes()).value(value.as_bytes())
}
