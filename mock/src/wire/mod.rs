//! Kafka's wire format: requests, record batches and error codes.

mod array_check;
pub(crate) mod batch;
mod code;
pub(crate) mod codec;
mod primitives;
mod request;

pub(crate) use code::{Code, code_of};
pub(crate) use request::{RequestBody, RequestFrame};
