//! All that can be scheduled.

use std::task::Waker;

use bytes::Bytes;
use kring_engine::io_event::ConnectionId;
use kring_mock::sim;

/// A thread, and its own name for a connection.
pub type SocketId = (usize, ConnectionId);

pub enum Step {
    /// The cluster has something due.
    Cluster,
    Network(NetworkStep),
    Thread(usize, ThreadStep),
    Task(usize),
    Wake(Waker),
}

pub enum NetworkStep {
    Connect(SocketId),
    /// The kernel takes a write, which until now has held the producer's own buffers.
    Send(SocketId, Vec<Bytes>, bool),
    /// `None`, either way, is the end of the stream.
    ToBroker(sim::ConnectionId, Option<Bytes>),
    ToShard(SocketId, Option<Bytes>),
}

pub enum ThreadStep {
    Turn,
    /// Apart from the turn, so that callers and other shards can act in between.
    Park,
    Woken,
    /// The deadline of the sleep that followed this turn.
    Timer(u64),
}
