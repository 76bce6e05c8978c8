//! The whole cluster as a state machine: no sockets, no clock, no randomness.
//!
//! A driver calls [`Model::advance`], then feeds connections, bytes and closes, then drains
//! [`Model::outputs`] and sleeps until [`Model::next_deadline`]. The model takes each request off
//! its connection and gives it to a handler, which sees only the [`ClusterState`].

mod acls;
pub(crate) mod brokers;
mod connection;
mod fault_matching;
mod groups;
mod handlers;
mod history;
mod link;
mod log;
mod login;
mod machine;
mod output;
mod producer_id;
mod producers;
pub(crate) mod rate_limiter;
mod replies;
mod request_context;
mod state;
mod topic_config;
mod topics;
mod transactions;
mod wait;

pub(crate) use machine::Model;
pub use output::{ConnectionId, Output};
pub(crate) use state::{ClusterState, MAX_FRAME};
