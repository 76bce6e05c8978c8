//! The cluster's handle: starting it, and changing its topics and brokers.

mod faults;
mod inspect;

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::error::require;
use crate::model::brokers::{BrokerStatus, CoordinatorType};
use crate::model::{ClusterState, Model};
use crate::server::{Server, lock};
use crate::{Builder, Error, Sasl};

const FIRST_SIMULATED_PORT: u16 = 9092;

/// A Kafka cluster served by one thread of this process. Dropping it stops it.
///
/// Every change takes effect before its method returns.
pub struct Cluster {
    model: Arc<Mutex<Model>>,
    /// A simulation has none.
    server: Option<Server>,
}

impl Builder {
    /// Starts the cluster. It is listening when this returns.
    pub fn start(self) -> Result<Cluster, Error> {
        let unix_start = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let model = Model::new(self.clone(), Some(unix_start))?;
        let model = Arc::new(Mutex::new(model));
        let server = Some(Server::start(&self, model.clone())?);
        Cluster { model, server }.listen_from(self.port)
    }
}

impl Cluster {
    /// Starts one broker on a free loopback port, with the defaults of [`Builder`].
    pub fn start() -> Result<Cluster, Error> {
        Cluster::builder().start()
    }

    /// Settings for a cluster.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Every broker's `host:port`, joined by commas.
    pub fn bootstrap_servers(&self) -> String {
        self.inspect_state(|state| {
            let addresses = state.brokers.ring_from(0).map(|id| state.brokers.address(id));
            addresses.collect::<Vec<_>>().join(",")
        })
    }

    /// One broker's `host:port`.
    pub fn address(&self, broker: i32) -> Result<String, Error> {
        self.inspect_state(|state| {
            state.brokers.find_mut(broker)?;
            Ok(state.brokers.address(broker))
        })
    }

    /// Creates a topic. Partition `p` is led by broker `p` modulo the number of brokers.
    pub fn create_topic(&self, name: &str, partitions: u32) -> Result<(), Error> {
        self.change_state(|state| {
            Ok(state.topics.create(name, partitions, &state.brokers).map(drop)?)
        })
    }

    /// Gives a topic this many more partitions.
    pub fn add_partitions(&self, topic: &str, more: u32) -> Result<(), Error> {
        self.change_state(|state| state.topics.grow(topic, more, &state.brokers))
    }

    /// Deletes a topic. One created under its name later has a new id and knows no producer.
    pub fn delete_topic(&self, topic: &str) -> Result<(), Error> {
        self.change_state(|state| state.topics.delete(topic))
    }

    /// Sets a topic's configuration by Kafka's name. `max.message.bytes`, `min.insync.replicas`,
    /// `message.timestamp.type` and `cleanup.policy` have an effect; others are only reported back.
    pub fn set_topic_config(&self, topic: &str, key: &str, value: &str) -> Result<(), Error> {
        self.change_state(|state| {
            state.topics.find_mut(topic)?.config.set(key, value).map_err(Error::Invalid)
        })
    }

    /// Moves a partition to a broker, or with `None` leaves it leaderless. Its leader epoch rises.
    pub fn move_leader(
        &self,
        topic: &str,
        partition: u32,
        to: impl Into<Option<i32>>,
    ) -> Result<(), Error> {
        let to = to.into();
        self.change_state(|state| {
            to.map(|broker| state.brokers.find_mut(broker)).transpose()?;
            state.topics.find_partition_mut(topic, partition)?.set_leader(to);
            Ok(())
        })
    }

    /// Moves the coordinator of every transactional id. It starts on broker 1, if there is one.
    pub fn move_transaction_coordinator(&self, to: i32) -> Result<(), Error> {
        self.change_state(|state| state.move_transaction_coordinator(to))
    }

    /// Moves the coordinator of every group. It starts on broker 2, if there is one.
    pub fn move_group_coordinator(&self, to: i32) -> Result<(), Error> {
        self.change_state(|state| state.brokers.move_coordinator(CoordinatorType::Group, to))
    }

    /// Stops a broker. Its connections close, its port refuses new ones, Metadata leaves it out, and
    /// what it led or coordinated moves to the next broker. No data is lost.
    pub fn stop_broker(&self, broker: i32) -> Result<(), Error> {
        self.halt(broker, BrokerStatus::Stopped)
    }

    /// Stops a broker without the cluster noticing: it stays listed, leader and coordinator,
    /// until [`stop_broker`](Self::stop_broker) or [`start_broker`](Self::start_broker).
    pub fn crash_broker(&self, broker: i32) -> Result<(), Error> {
        self.halt(broker, BrokerStatus::Crashed)
    }

    /// Starts a stopped or crashed broker on its old port. Leaders that moved do not move back.
    ///
    /// As in Kafka, the partitions that it leads forget producers whose last batch is dated over a day back.
    pub fn start_broker(&self, broker: i32) -> Result<(), Error> {
        self.change(|model| {
            let port = model.state.brokers.find_mut(broker)?.port;
            self.listen(model, broker, port)
        })
    }

    /// Starts or restarts a broker on another free port. The old one refuses connections.
    pub fn start_broker_on_new_port(&self, broker: i32) -> Result<(), Error> {
        self.change(|model| {
            model.state.brokers.find_mut(broker)?;
            model.disconnect(broker);
            self.listen(model, broker, 0)
        })
    }

    /// Wipes the cluster and keeps its id and addresses. Connections close, the [`Builder`]'s topics
    /// come back empty with new ids, and producer ids are given out from the first again.
    pub fn rebuild(&self) -> Result<(), Error> {
        self.change(Model::rebuild)
    }

    /// Changes the `transaction.version` feature. Clients see it in their next ApiVersions reply.
    pub fn set_transaction_version(&self, level: i16) -> Result<(), Error> {
        self.change_state(|state| state.set_transaction_version(level))
    }

    /// Changes [`Builder::marker_delay`] for the transactions that end from now on.
    pub fn set_marker_delay(&self, delay: Duration) {
        self.change_state(|state| state.transactions.marker_delay = delay);
    }

    /// Asks clients that connect from now on to push the metrics whose names start so, or all for `*`
    /// (KIP-714). Pushes are counted, and not kept. A later call replaces the subscription.
    pub fn subscribe_to_metrics(&self, prefixes: &[&str], interval: Duration) {
        self.change_state(|state| {
            let subscription = state.metrics_subscription.get_or_insert_default();
            subscription.id += 1;
            subscription.prefixes = prefixes.iter().map(|&prefix| prefix.into()).collect();
            subscription.interval = interval;
        });
    }

    /// Replaces the users, tokens and the rest for later logins. The cluster must have started with SASL.
    pub fn set_sasl(&self, sasl: Sasl) -> Result<(), Error> {
        self.change_state(|state| {
            require(state.settings.sasl.is_some(), "the cluster was started without SASL")?;
            state.settings.sasl = Some(sasl);
            Ok(())
        })
    }

    /// Sets a group's generation and its members, each a member id and perhaps an instance id.
    /// TxnOffsetCommit is fenced against them; consumers cannot join by themselves.
    pub fn set_group(&self, group: &str, generation: i32, members: &[(&str, Option<&str>)]) {
        self.change_state(|state| {
            let group = state.groups.entry(group);
            group.generation = generation;
            group.members = members
                .iter()
                .map(|&(id, instance)| (id.into(), instance.map(Into::into)))
                .collect();
        });
    }

    pub(crate) fn simulate(settings: Builder) -> Result<Cluster, Error> {
        let port = settings.port;
        let model = Arc::new(Mutex::new(Model::new(settings, None)?));
        Cluster { model, server: None }.listen_from(port)
    }

    /// Runs `inspect` on the model as it is now.
    pub(crate) fn inspect<T>(&self, inspect: impl FnOnce(&mut Model) -> T) -> T {
        inspect(&mut lock(&self.model))
    }

    /// Runs `change` on the model, then all that it makes due.
    pub(crate) fn change<T>(&self, change: impl FnOnce(&mut Model) -> T) -> T {
        let mut model = lock(&self.model);
        let now = self.server.as_ref().map_or(model.state.now, Server::now);
        model.advance(now);
        let result = change(&mut model);
        model.advance(now);
        if let Some(server) = &self.server {
            server.wake();
        }
        result
    }

    pub(crate) fn inspect_state<T>(&self, inspect: impl FnOnce(&mut ClusterState) -> T) -> T {
        self.inspect(|model| inspect(&mut model.state))
    }

    pub(crate) fn change_state<T>(&self, change: impl FnOnce(&mut ClusterState) -> T) -> T {
        self.change(|model| change(&mut model.state))
    }

    fn listen_from(self, first_port: u16) -> Result<Cluster, Error> {
        self.change(|model| {
            (0..model.state.brokers.count()).try_for_each(|broker| {
                let port =
                    if first_port == 0 { Some(0) } else { first_port.checked_add(broker as u16) };
                let port =
                    port.ok_or_else(|| Error::Invalid("the brokers' ports pass 65535".into()))?;
                self.listen(model, broker, port)
            })
        })?;
        Ok(self)
    }

    /// Runs a broker on this port, or with 0 on a new one.
    fn listen(&self, model: &mut Model, broker: i32, port: u16) -> Result<(), Error> {
        model.state.brokers[broker].port = match &self.server {
            Some(server) => server.listen(broker, port)?,
            None if port > 0 => port,
            None => {
                let highest = model.state.brokers.iter_mut().map(|it| it.port).max().unwrap_or(0);
                highest.saturating_add(1).max(FIRST_SIMULATED_PORT)
            }
        };
        if model.state.brokers[broker].status != BrokerStatus::Running {
            model.state.load_producers(broker);
        }
        model.set_status(broker, BrokerStatus::Running)
    }

    fn halt(&self, broker: i32, status: BrokerStatus) -> Result<(), Error> {
        self.change(|model| {
            model.set_status(broker, status)?;
            if let Some(server) = &self.server {
                server.refuse(broker);
            }
            Ok(())
        })
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Cluster").field(&self.bootstrap_servers()).finish()
    }
}
