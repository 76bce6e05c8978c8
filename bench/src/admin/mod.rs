//! The requests that the generator needs and a producer does not: topics, configs and fetching.

mod batches;
mod client;
mod common;
mod connection;
mod fetch;
mod logs;
mod metadata;
mod request;
mod topics;

pub use batches::{StoredRecord, scan};
pub use client::{Admin, RETRY_TIMEOUT};
pub use common::is_retriable;
pub use connection::BlockingConnection;
pub use fetch::{FETCH, FetchRequest, FetchSettings, Fetched, Isolation, Session, decode_fetch};
pub use logs::LogEnd;
pub use metadata::ClusterMetadata;
pub use topics::{CREATE_TOPICS, NewTopics};
