//! The result of a load, as its JSON file holds it. Within a format, fields are only ever added.

mod capacity;
mod consumed;
mod count;
mod file;
mod latency;
mod measurement;
mod run_result;
mod sentences;
mod sweep;

pub use capacity::{
    Capacity, Limit, Need, RecordCost, Resource, Sizing, Survive, Trial, TrialGrade,
};
pub use consumed::{Consumed, Drain};
pub use count::MAX_COUNT;
pub use file::{Stored, to_json};
pub use latency::Latency;
pub use measurement::{ByClock, Measurement, Point, RecordCounts, Series, merge_optional, per};
pub use run_result::{
    ADDED_SETTINGS, BrokerLoad, FORMAT, PartitionLoad, RunResult, Target, TopicDescription,
    Transactions, Units, Verification, Workers,
};
pub use sentences::date;
pub use sweep::{Combination, Spread, SweepResult};
