//! Java's properties, and librdkafka's.

/// The client that a key or a file is written for. kring's own keys are `Either`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    Java,
    Librdkafka,
    Either,
}
