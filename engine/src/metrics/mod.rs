//! Counters and timings. They are recorded per batch or request, never per record.

mod histogram;
mod prometheus;
mod recorder;
mod stats;
#[cfg(test)]
mod tests;

pub use histogram::Percentiles;
pub use recorder::{Measurement, Recorder};
pub use stats::{ShardStats, Stats, Traffic, TransactionStats};
