//! The result of a load, as its JSON file holds it. Within a format, fields are only ever added.

mod capacity;
mod count;
mod file;
mod latency;
mod measurement;
mod run_result;

pub use capacity::{Capacity, Limit, Need, Resource, Sizing};
pub use count::MAX_COUNT;
pub use latency::Latency;
pub use measurement::{Measurement, Point, RecordCounts, Series, per};
pub use run_result::{
    BrokerLoad, FORMAT, PartitionLoad, RunResult, Target, TopicDescription, Transactions, Units,
    Verification, Workers,
};
