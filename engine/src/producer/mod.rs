//! From a record to its acknowledgement: accumulators, sequences and Produce requests.

pub mod accumulator;
pub mod batch;
mod broker;
mod context;
pub mod delivery;
mod in_flight;
mod log_check;
pub mod message;
pub mod open_batch;
pub mod parked;
mod partial_resend;
mod partition;
mod partition_map;
pub mod partitioner;
mod partitions;
mod recovery;
mod replies;
mod request;
mod request_limit;
mod response;
mod scheduler;
pub mod sequences;
pub mod source;
mod task;
mod unsent;

pub use broker::BusyBroker;
pub use context::ProduceContext;
pub use task::ProduceTask;
