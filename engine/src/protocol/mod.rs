//! Kafka's framing, and the messages that a producer speaks.

mod api_key;
mod code;
mod describe_transactions;
pub mod error_action;
mod frames;
mod ids;
mod log_state;
mod message;
mod metadata;
mod produce;
mod reader;
mod sasl;
mod telemetry;
mod transaction;
mod versions;
mod writer;

pub use self::{api_key::*, code::*, frames::*, ids::*, reader::*, versions::*, writer::*};
pub use self::{describe_transactions::*, telemetry::*};
pub use self::{log_state::*, message::*, metadata::*, produce::*, sasl::*, transaction::*};
