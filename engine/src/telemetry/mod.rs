//! Pushes the producer's metrics to a cluster that subscribes to them (KIP-714).

mod otlp;
mod report;
mod task;

pub use task::TelemetryTask;
