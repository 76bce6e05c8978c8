//! Kafka's error codes.

/// A Kafka error code.
pub(crate) type Code = kafka_protocol::ResponseError;

/// The number that stands for `result` on the wire.
pub(crate) fn code_of<T>(result: &Result<T, Code>) -> i16 {
    result.as_ref().err().map_or(0, Code::code)
}
