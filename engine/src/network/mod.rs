//! Connections to brokers: versions, login, correlation, pacing, timeouts and reconnection.

mod channel;
mod connection;
mod context;
mod control;
mod login;
mod pacing;

pub use channel::naming_sender;
pub use connection::{BrokerConnection, ConnectionEvent, SentRequest, is_lasting};
pub use context::{Brokers, Context, SHORTEST_CYCLE};
pub use control::{ControlConnection, ControlEvent, RawReply};
pub use pacing::{DISTANT, Pacer};
