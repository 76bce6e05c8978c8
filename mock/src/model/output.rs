//! What the model gives its driver.

use bytes::Bytes;

/// A connection, numbered from 0 as they are accepted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConnectionId(pub u64);

/// What a broker does to a connection, in order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Output {
    /// It sends one whole reply, with its length prefix.
    Bytes(ConnectionId, Bytes),
    /// It closes the connection.
    Closed(ConnectionId),
}
