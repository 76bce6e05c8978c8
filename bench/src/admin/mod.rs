//! The requests that the generator needs and a producer does not: topics, configs and fetching.

mod client;
mod connection;
mod fetch;
mod metadata;
mod reply;
mod topics;

pub use client::{Admin, RETRY_TIMEOUT};
pub use connection::BlockingConnection;
pub use fetch::{FETCH, Fetched};
pub use metadata::ClusterMetadata;
pub use reply::malformed;
pub use topics::{CREATE_TOPICS, NewTopics};
