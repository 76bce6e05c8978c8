//! Java's properties, and librdkafka's.

use super::values::EnumNames;

/// The client that a key or a file is written for. kring's own keys are `Either`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    Java,
    Librdkafka,
    Either,
}

pub(super) const DIALECT: &str = "kring.dialect";
pub(super) const DIALECTS: EnumNames<Dialect> =
    &[("java", Dialect::Java), ("librdkafka", Dialect::Librdkafka), ("both", Dialect::Either)];

/// Where a property was written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    /// Another client may share the file, so what that one ignores must do no harm.
    File { line: usize },
    /// For kring alone, so each key is meant to take effect.
    Direct,
}
