//! The brokers, and which of them coordinate.

use std::ops::{Index, IndexMut};
use std::time::Duration;

use super::rate_limiter::RateLimiter;
use crate::Error;
use crate::wire::Code;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum BrokerStatus {
    #[default]
    Running,
    /// Down, but still listed, leader and coordinator.
    Crashed,
    Stopped,
}

#[derive(Clone, Copy)]
pub(crate) enum CoordinatorType {
    Group,
    Transaction,
}

#[derive(Default)]
pub(crate) struct Broker {
    pub port: u16,
    pub status: BrokerStatus,
    /// The service time of a request.
    pub delay: Duration,
    /// What the network takes in each direction.
    pub one_way: Duration,
    pub paused_until: Duration,
    pub capacity: RateLimiter,
    pub quota: RateLimiter,
}

pub(crate) struct Brokers {
    pub host: String,
    all: Vec<Broker>,
    coordinators: [i32; 2],
}

impl Brokers {
    pub fn new(host: String, count: u32) -> Brokers {
        let all = (0..count).map(|_| Broker::default()).collect();
        // Away from broker 0 and from each other where possible, so that a client has to look.
        Brokers { host, all, coordinators: [2, 1].map(|id| id % count as i32) }
    }

    pub fn find_mut(&mut self, id: i32) -> Result<&mut Broker, Error> {
        self.all.get_mut(id as usize).ok_or(Error::UnknownBroker(id))
    }

    pub fn count(&self) -> i32 {
        self.all.len() as i32
    }

    pub fn default_replication(&self) -> usize {
        self.all.len().min(3)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Broker> {
        self.all.iter_mut()
    }

    /// Whether Metadata lists this broker.
    pub fn is_listed(&self, id: i32) -> bool {
        self[id].status != BrokerStatus::Stopped
    }

    /// Every broker's id, starting at `first` and wrapping round.
    pub fn ring_from(&self, first: i32) -> impl Iterator<Item = i32> {
        (0..self.count()).map(move |step| (first + step) % self.count())
    }

    pub fn listed_from(&self, first: i32) -> impl Iterator<Item = i32> {
        self.ring_from(first).filter(|id| self.is_listed(*id))
    }

    pub fn coordinator(&self, kind: CoordinatorType) -> i32 {
        self.coordinators[kind as usize]
    }

    pub fn move_coordinator(&mut self, kind: CoordinatorType, to: i32) -> Result<(), Error> {
        self.find_mut(to)?;
        self.coordinators[kind as usize] = to;
        Ok(())
    }

    pub fn check_coordinator(&self, kind: CoordinatorType, broker: i32) -> Result<(), Code> {
        if self.coordinator(kind) == broker { Ok(()) } else { Err(Code::NotCoordinator) }
    }

    /// Moves each coordinator off a stopped broker, if any other is listed.
    pub fn elect_coordinators(&mut self) {
        self.coordinators = self.coordinators.map(|id| self.listed_from(id).next().unwrap_or(id));
    }

    /// The broker's `host:port`.
    pub fn address(&self, id: i32) -> String {
        let (host, port) = (&self.host, self[id].port);
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
    }
}

impl Index<i32> for Brokers {
    type Output = Broker;

    fn index(&self, id: i32) -> &Broker {
        &self.all[id as usize]
    }
}

impl IndexMut<i32> for Brokers {
    fn index_mut(&mut self, id: i32) -> &mut Broker {
        &mut self.all[id as usize]
    }
}
