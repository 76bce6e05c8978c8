//! The whole cluster as a state machine: no sockets, no clock, no randomness.
//!
//! A driver calls [`Model::advance`], then feeds connections, bytes and closes, then drains
//! [`Model::outputs`] and sleeps until [`Model::next_deadline`].

mod acls;
pub(crate) mod brokers;
mod connection;
mod groups;
mod handlers;
mod history;
mod log;
mod login;
mod producers;
pub(crate) mod rate_limiter;
mod request_context;
mod topic_config;
mod topics;
mod transactions;

use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;
use std::time::Duration;

use crate::error::require;
use crate::sim::Output;
use crate::{Api, Batch, Builder, Counters, Error, Fault};
use brokers::{BrokerStatus, Brokers};
pub(crate) use connection::MAX_FRAME;
use transactions::{LAST_EPOCH, TransactionCoordinator, TxnParticipant};

/// Kafka's default `producer.id.expiration.ms`.
const PRODUCER_LIFETIME_MS: i64 = 24 * 60 * 60 * 1000;

/// A producer's id and epoch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct ProducerIdAndEpoch {
    id: i64,
    epoch: i16,
}

impl ProducerIdAndEpoch {
    const NONE: ProducerIdAndEpoch = ProducerIdAndEpoch { id: -1, epoch: -1 };

    fn of(batch: &Batch) -> ProducerIdAndEpoch {
        ProducerIdAndEpoch { id: batch.producer_id, epoch: batch.producer_epoch }
    }
}

pub(crate) struct Model {
    pub settings: Builder,
    /// The time since the cluster started.
    pub now: Duration,
    /// The start in milliseconds since the Unix epoch; a simulation has none.
    unix_start: Option<i64>,
    pub brokers: Brokers,
    pub topics: topics::Topics,
    pub transactions: TransactionCoordinator,
    pub groups: groups::GroupCoordinator,
    pub acls: acls::Acls,
    pub faults: Vec<Fault>,
    pub capacity: rate_limiter::RateLimiter,
    pub version_limits: BTreeMap<Api, RangeInclusive<i16>>,
    pub max_request_size: usize,
    features_epoch: i64,
    connections: connection::Connections,
    pub outputs: VecDeque<Output>,
    pub history: history::History,
}

impl Model {
    pub fn new(settings: Builder, start: Option<Duration>) -> Result<Model, Error> {
        require((1..=1000).contains(&settings.brokers), "the mock takes 1 to 1000 brokers")?;
        require(settings.default_partitions > 0, "default_partitions must be at least 1")?;
        require(
            (0..=LAST_EPOCH).contains(&settings.first_epoch),
            "first_epoch must be 0 to 32766",
        )?;
        let host = settings.advertised_host.clone().unwrap_or_else(|| settings.ip.to_string());
        let mut model = Model {
            now: Duration::ZERO,
            unix_start: start.map(|start| start.as_millis() as i64),
            brokers: Brokers::new(host, settings.brokers),
            topics: topics::Topics::new(settings.retention_bytes, start.unwrap_or_default()),
            transactions: TransactionCoordinator::new(
                0,
                settings.marker_delay,
                settings.first_epoch,
            ),
            groups: Default::default(),
            acls: Default::default(),
            faults: Vec::new(),
            capacity: Default::default(),
            version_limits: BTreeMap::new(),
            max_request_size: MAX_FRAME,
            features_epoch: 0,
            connections: Default::default(),
            outputs: VecDeque::new(),
            history: Default::default(),
            settings,
        };
        model.set_transaction_version(model.settings.transaction_version)?;
        model.create_first_topics()?;
        Ok(model)
    }

    /// Does all that is due by `now`, each thing at its own time. Time never goes back.
    pub fn advance(&mut self, now: Duration) {
        while let Some(due) = self.next_deadline().filter(|due| *due <= now) {
            self.now = self.now.max(due);
            self.write_due_markers();
            self.drive_due_connections();
        }
        self.now = self.now.max(now);
    }

    pub fn next_deadline(&self) -> Option<Duration> {
        let deadlines = [self.connections.next_deadline(), self.transactions.next_deadline()];
        deadlines.into_iter().flatten().min().filter(|due| *due < Duration::MAX)
    }

    pub fn set_transaction_version(&mut self, level: i16) -> Result<(), Error> {
        require((0..=2).contains(&level), "transaction_version must be 0, 1 or 2")?;
        self.transactions.level = level;
        self.features_epoch += 1;
        Ok(())
    }

    pub fn expire_producers(&mut self, until: i64) {
        self.topics.partitions_mut().for_each(|partition| partition.log.producers.expire(until));
    }

    /// A broker that starts does not load the producers that have expired.
    pub fn load_producers(&mut self, broker: i32) {
        let until = self.timestamp() - PRODUCER_LIFETIME_MS;
        let led = self.topics.partitions_mut().filter(|it| it.leader == Some(broker));
        led.for_each(|partition| partition.log.producers.expire(until));
    }

    /// Starts again from empty disks, with the topics of the settings.
    pub fn rebuild(&mut self) -> Result<(), Error> {
        (0..self.brokers.count()).for_each(|broker| self.disconnect(broker));
        self.topics.clear();
        let TransactionCoordinator { level, marker_delay, .. } = self.transactions;
        self.transactions =
            TransactionCoordinator::new(level, marker_delay, self.settings.first_epoch);
        self.groups = Default::default();
        self.create_first_topics()
    }

    fn create_first_topics(&mut self) -> Result<(), Error> {
        for (name, partitions) in &self.settings.topics {
            self.topics.create(name, *partitions, &self.brokers)?;
        }
        Ok(())
    }

    /// Changes a broker's status, and moves what a stopped broker led.
    pub fn set_status(&mut self, id: i32, status: BrokerStatus) -> Result<(), Error> {
        self.brokers.find_mut(id)?.status = status;
        if status != BrokerStatus::Running {
            self.disconnect(id);
        }
        self.brokers.elect_coordinators();
        let new_leader = self.brokers.listed_from(id).next();
        for partition in self.topics.partitions_mut() {
            if partition.orphaned
                || (status == BrokerStatus::Stopped && partition.leader == Some(id))
            {
                partition.set_leader(new_leader);
                partition.orphaned = new_leader.is_none();
            }
        }
        Ok(())
    }

    pub fn counters(&self) -> Counters {
        Counters {
            open_connections: self.connections.open() as u64,
            held: self.connections.held() as u64,
            open_transactions: self.transactions.unfinished() as u64,
            ..self.history.counters
        }
    }

    fn versions(&self, api: Api) -> RangeInclusive<i16> {
        self.version_limits.get(&api).cloned().unwrap_or_else(|| api.versions())
    }

    /// The broker's clock, in milliseconds.
    fn timestamp(&self) -> i64 {
        self.unix_start.unwrap_or(0).saturating_add(self.now.as_millis() as i64)
    }

    fn write_due_markers(&mut self) {
        while let Some(markers) = self.transactions.poll(self.now) {
            let (producer, commit, timestamp) =
                (markers.producer, markers.commit, self.timestamp());
            let counters = &mut self.history.counters;
            *(if commit { &mut counters.commits } else { &mut counters.aborts }) += 1;
            for participant in markers.participants {
                match participant {
                    TxnParticipant::Group(name) => {
                        self.groups.end_transaction(&name, producer, commit)
                    }
                    TxnParticipant::Partition(name, index) => {
                        // A partition that has been deleted needs no marker.
                        let _ = self.topics.get(&name).map(|topic| topic.id).and_then(|id| {
                            self.topics.write(id, index, |log| {
                                log.append_marker(producer, commit, timestamp)
                            })
                        });
                    }
                }
            }
        }
    }
}
