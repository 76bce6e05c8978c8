//! Counters and timings. They are recorded per batch or request, never per record.

#[cfg_attr(not(feature = "metrics"), path = "no_facade.rs")]
mod facade;
mod histogram;
mod name;
mod prometheus;
mod recorder;
mod series;
mod stats;
#[cfg(test)]
mod tests;
mod window;

pub use facade::Facade;
pub use histogram::Percentiles;
pub use name::ProducerName;
pub use recorder::{Measurement, Recorder};
pub use stats::{ShardStats, Stats, Traffic, TransactionStats, UnitStats};
pub use window::{Timings, Window};
