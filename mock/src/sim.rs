//! The cluster on virtual time, with no sockets or threads. It carries no compatibility promise.
//!
//! The same calls in the same order give the same bytes. Each turn:
//! 1. [`Simulation::advance`] to the present;
//! 2. `connect`, `receive` and `close` as clients do, and call any method of [`Cluster`];
//! 3. drain [`Simulation::poll`];
//! 4. come back by [`Simulation::next_deadline`].
//!
//! Broker `n` advertises `127.0.0.1` and port `9092 + n`, unless the builder says otherwise.
//! Timestamps are not checked against a clock.

use std::ops::Deref;
use std::time::Duration;

pub use crate::model::{ConnectionId, Output};
use crate::{Builder, Cluster, Error};

/// A [`Cluster`] that its caller drives. Topics, faults and inspection are those of `Cluster`.
#[derive(Debug)]
pub struct Simulation(Cluster);

impl Simulation {
    /// A cluster at time zero. TLS is ignored.
    pub fn new(builder: Builder) -> Result<Simulation, Error> {
        Cluster::simulate(builder).map(Simulation)
    }

    /// Moves the clock to `now`, the time since the start, doing all that falls due on the way.
    pub fn advance(&self, now: Duration) {
        self.0.change(|model| model.advance(now));
    }

    /// When something next falls due.
    pub fn next_deadline(&self) -> Option<Duration> {
        self.0.inspect(|model| model.next_deadline())
    }

    /// Makes every partition forget the producers whose last batch is dated no later than this.
    pub fn expire_producers_until(&self, timestamp: i64) {
        self.0.change_state(|state| state.expire_producers(timestamp));
    }

    /// The broker that listens on this port now.
    pub fn broker_at(&self, port: u16) -> Option<i32> {
        self.0.inspect_state(|state| {
            state.brokers.ring_from(0).find(|id| state.brokers[*id].port == port)
        })
    }

    /// Opens a connection. `None` is a refusal: the broker is not running.
    pub fn connect(&self, broker: i32) -> Option<ConnectionId> {
        self.0.change(|model| model.connect(broker))
    }

    /// Takes bytes from a client, cut anywhere. Those for a closed connection are ignored.
    pub fn receive(&self, connection: ConnectionId, bytes: &[u8]) {
        self.0.change(|model| model.receive(connection, bytes));
    }

    /// The client has closed the connection. Requests that arrived whole may still run.
    pub fn close(&self, connection: ConnectionId) {
        self.0.change(|model| model.client_closed(connection));
    }

    /// The next thing that a broker has done, once the network has brought it to the client.
    pub fn poll(&self) -> Option<Output> {
        self.0.change(|model| {
            let output = model.outputs.pop_front()?;
            if let Output::Bytes(connection, _) = output {
                model.replies_sent(connection);
            }
            Some(output)
        })
    }
}

impl Deref for Simulation {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.0
    }
}
