//! All that requests read and change: brokers, topics, coordinators and armed faults.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::time::Duration;

use super::acls::Acls;
use super::brokers::{BrokerStatus, Brokers, CoordinatorType};
use super::groups::GroupCoordinator;
use super::history::History;
use super::rate_limiter::RateLimiter;
use super::topics::Topics;
use super::transactions::{LAST_EPOCH, TransactionCoordinator, TxnParticipant};
use crate::error::require;
use crate::{Api, Builder, Error, Fault};

/// Kafka's default `socket.request.max.bytes`.
pub(crate) const MAX_FRAME: usize = 100 << 20;
/// Kafka's default `producer.id.expiration.ms`.
const PRODUCER_LIFETIME_MS: i64 = 24 * 60 * 60 * 1000;

pub(crate) struct ClusterState {
    pub settings: Builder,
    /// The time since the cluster started.
    pub now: Duration,
    /// The start in milliseconds since the Unix epoch; a simulation has none.
    pub(super) unix_start: Option<i64>,
    pub brokers: Brokers,
    pub topics: Topics,
    pub transactions: TransactionCoordinator,
    pub groups: GroupCoordinator,
    pub acls: Acls,
    pub faults: Vec<Fault>,
    pub capacity: RateLimiter,
    pub version_limits: BTreeMap<Api, RangeInclusive<i16>>,
    pub withdrawn: BTreeSet<Api>,
    pub metrics_subscription: Option<MetricsSubscription>,
    pub max_request_size: usize,
    pub(super) features_epoch: i64,
    pub history: History,
}

#[derive(Default)]
pub(crate) struct MetricsSubscription {
    pub id: i32,
    pub prefixes: Vec<String>,
    pub interval: Duration,
    /// How many clients have been given an instance id.
    pub instances: u64,
}

impl ClusterState {
    pub fn new(settings: Builder, start: Option<Duration>) -> Result<ClusterState, Error> {
        require((1..=1000).contains(&settings.brokers), "the mock takes 1 to 1000 brokers")?;
        require(settings.default_partitions > 0, "default_partitions must be at least 1")?;
        require(
            (0..=LAST_EPOCH).contains(&settings.first_epoch),
            "first_epoch must be 0 to 32766",
        )?;
        let host = settings.advertised_host.clone().unwrap_or_else(|| settings.ip.to_string());
        let mut state = ClusterState {
            now: Duration::ZERO,
            unix_start: start.map(|start| start.as_millis() as i64),
            brokers: Brokers::new(host, settings.brokers),
            topics: Topics::new(settings.retention_bytes, start.unwrap_or_default()),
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
            withdrawn: BTreeSet::new(),
            metrics_subscription: None,
            max_request_size: MAX_FRAME,
            features_epoch: 0,
            history: Default::default(),
            settings,
        };
        state.set_transaction_version(state.settings.transaction_version)?;
        state.create_first_topics()?;
        Ok(state)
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
    pub(super) fn rebuild(&mut self) -> Result<(), Error> {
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

    pub fn move_transaction_coordinator(&mut self, to: i32) -> Result<(), Error> {
        let from = self.brokers.coordinator(CoordinatorType::Transaction);
        self.brokers.move_coordinator(CoordinatorType::Transaction, to)?;
        if from != to {
            self.transactions.reload();
        }
        Ok(())
    }

    /// Changes a broker's status, and moves what a stopped broker led.
    pub(super) fn set_status(&mut self, id: i32, status: BrokerStatus) -> Result<(), Error> {
        self.brokers.find_mut(id)?.status = status;
        let coordinator = self.brokers.coordinator(CoordinatorType::Transaction);
        if self.brokers[coordinator].status != BrokerStatus::Running {
            self.transactions.reload();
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

    pub(super) fn offers(&self, api: Api) -> bool {
        let is_telemetry = matches!(api, Api::GetTelemetrySubscriptions | Api::PushTelemetry);
        !self.withdrawn.contains(&api) && (!is_telemetry || self.metrics_subscription.is_some())
    }

    pub(super) fn versions(&self, api: Api) -> RangeInclusive<i16> {
        self.version_limits.get(&api).cloned().unwrap_or_else(|| api.versions())
    }

    /// The broker's clock, in milliseconds.
    pub(super) fn timestamp(&self) -> i64 {
        self.unix_start.unwrap_or(0).saturating_add(self.now.as_millis() as i64)
    }

    pub(super) fn write_due_markers(&mut self) {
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
