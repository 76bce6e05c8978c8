//! How a record ends.

use crate::{Error, ErrorKind};

/// Where a record was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Delivery {
    /// The partition that holds the record.
    pub partition: u32,
    /// Its offset. `None` with `Acks::None`, or if the broker did not say.
    pub offset: Option<i64>,
    /// Its timestamp in milliseconds: the broker's, if the topic uses log append time.
    pub timestamp: i64,
}

/// Why a record was not acknowledged, and whether it may be in the log all the same.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the record {} written: {cause}", fate.verb())]
#[non_exhaustive]
pub struct DeliveryError {
    /// What went wrong.
    pub cause: Error,
    /// Whether sending the record again could duplicate it.
    pub fate: Fate,
}

/// What is known of a record that failed. It will gain no variant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It is not in the log, and never will be. It is safe to send again.
    NotWritten,
    /// An attempt had no clear answer, so it may be in the log. Sending it again may duplicate it.
    MaybeWritten,
}

impl Fate {
    fn verb(self) -> &'static str {
        if self == Self::NotWritten { "was not" } else { "may have been" }
    }
}

/// Where a run of records was written.
#[derive(Clone, Copy, Debug)]
pub struct Written {
    pub partition: u32,
    pub first_offset: Option<i64>,
    pub append_time: Option<i64>,
}

impl Written {
    #[inline]
    pub fn skip(self, records: u32) -> Self {
        let first_offset = self.first_offset.and_then(|first| first.checked_add(records.into()));
        Self { first_offset, ..self }
    }
}

pub type BatchResult = Result<Written, DeliveryError>;

/// What a record fails with when `stop_on_failure` has stopped its partition.
pub fn stopped(cause: &Error) -> Error {
    let message = "stop_on_failure is set, and an earlier record for this partition failed";
    Error::new(ErrorKind::Stopped, message).after(Some(cause.clone()))
}

/// What a record fails with when its transaction has an abortable error.
pub fn aborted(cause: &Error) -> Error {
    Error::new(ErrorKind::Aborted, "the transaction cannot commit").after(Some(cause.clone()))
}

/// For a receipt that cannot tell how its record will end.
pub fn in_doubt(cause: Error) -> DeliveryError {
    DeliveryError { cause, fate: Fate::MaybeWritten }
}

pub fn unreachable_at_exit(last_cause: Option<Error>) -> Error {
    let message = "the process is exiting, and the broker is out of reach";
    Error::new(ErrorKind::Closed, message).after(last_cause)
}
