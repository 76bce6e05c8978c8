//! The errors of a configuration.

use crate::{Error, ErrorKind};

/// What is wrong with a key or its value, as the end of a sentence. It holds no secret.
pub(super) type Problem = String;

pub(super) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Config, message)
}
