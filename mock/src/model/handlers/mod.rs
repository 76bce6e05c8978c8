//! One handler for each kind of request.

mod admin;
mod common;
mod dispatch;
mod fetch;
mod metadata;
mod offsets;
mod produce;
mod producers;
mod telemetry;
mod transaction;
mod versions;
