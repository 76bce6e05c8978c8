//! Why a call on the mock failed.

/// Why a call on the mock failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No broker has this id.
    #[error("the mock has no broker {0}; ids count from 0")]
    UnknownBroker(i32),
    /// No topic has this name.
    #[error("the mock has no topic {0:?}")]
    UnknownTopic(String),
    /// The topic has fewer partitions.
    #[error("topic {0:?} has no partition {1}")]
    UnknownPartition(String, u32),
    /// An argument or setting cannot be used; the text says why.
    #[error("{0}")]
    Invalid(String),
    /// A socket or the server's thread could not be set up.
    #[error("the mock cannot listen: {0}")]
    Io(std::io::Error),
}

// Not derived: the message has the cause already, and a chain of sources would repeat it.
impl From<std::io::Error> for Error {
    fn from(cause: std::io::Error) -> Self {
        Self::Io(cause)
    }
}

/// Fails with `message` unless `condition` holds.
pub(crate) fn require(condition: bool, message: &str) -> Result<(), Error> {
    if condition { Ok(()) } else { Err(Error::Invalid(message.to_owned())) }
}
