//! The example pipeline, and the other tests that need librdkafka.

mod exactly_once;
#[path = "../../../examples/pipeline/pipeline.rs"]
mod example;
#[path = "../../../examples/pipeline/input.rs"]
mod input;
mod instance;
mod librdkafka;
mod stale_reset;
