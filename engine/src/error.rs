//! The one error type: a kind for programs and a sentence for people.

use std::fmt;
use std::sync::Arc;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, and where it can be told, what to do about it.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Arc<Details>);

#[derive(Clone, PartialEq, Eq)]
struct Details {
    kind: ErrorKind,
    message: String,
    broker_code: Option<i16>,
    last_cause: Option<Error>,
    topic: Option<Box<str>>,
}

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting or a configuration file is invalid, or contradicts another.
    Config,
    /// The host lacks something, such as io_uring, a core or a thread.
    System,
    /// A broker could not be reached, or its connection broke.
    Connection,
    /// The peer does not speak Kafka's protocol, or sent a malformed reply.
    Protocol,
    /// The broker is too old or too new for a request.
    UnsupportedVersion,
    /// TLS failed: an untrusted certificate, say, or TLS on only one side.
    Tls,
    /// The broker refused the login.
    Authentication,
    /// The principal may not use this topic, group, transactional id or cluster.
    Authorization,
    /// The name is not a legal topic name, or the topic cannot be written to.
    InvalidTopic,
    /// The topic does not exist.
    UnknownTopic,
    /// The topic has no such partition.
    UnknownPartition,
    /// The record is larger than the producer or the topic allows.
    TooLarge,
    /// The record is not acceptable, for its timestamp or its missing key, say.
    InvalidRecord,
    /// The record cannot be admitted without waiting. Try again, or use `send`.
    Full,
    /// A deadline passed. [`Error::last_cause`] tells what was in the way, if that is known.
    TimedOut,
    /// The producer is closed, or the transaction has ended.
    Closed,
    /// An earlier record of the partition failed, and `stop_on_failure` is set.
    Stopped,
    /// The broker's sequence numbers and ours disagree: it has lost records or forgotten us.
    OutOfSequence,
    /// The transaction was aborted, or must be.
    Aborted,
    /// Another producer took over the transactional id, or the transaction timed out.
    Fenced,
    /// The consumer whose offsets were sent is no longer a current member of its group.
    Rebalanced,
    /// Another refusal by a broker. [`Error::broker_code`] tells which.
    Broker,
    /// The calls that were made cannot be right, such as a plain commit of consumed input.
    Misuse,
    /// A thread of the producer died. This is a bug in kring.
    Internal,
}

impl ErrorKind {
    /// A stable name in snake case, for metrics and reports.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl Error {
    /// Makes an error, as a test double of the producer might.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let message = message.into();
        Self(Arc::new(Details { kind, message, broker_code: None, last_cause: None, topic: None }))
    }

    /// The class of the error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Kafka's error code, if a broker gave one.
    pub fn broker_code(&self) -> Option<i16> {
        self.0.broker_code
    }

    /// The last failure before a deadline passed or a producer stopped. The message includes it.
    pub fn last_cause(&self) -> Option<&Error> {
        self.0.last_cause.as_ref()
    }

    /// The topic that a broker named in its refusal of a write or an add.
    #[doc(hidden)]
    pub fn topic(&self) -> Option<&str> {
        self.0.topic.as_deref()
    }

    pub(crate) fn about(mut self, topic: Option<&str>) -> Self {
        Arc::make_mut(&mut self.0).topic = topic.map(Box::from);
        self
    }

    pub(crate) fn with_code(mut self, code: i16) -> Self {
        Arc::make_mut(&mut self.0).broker_code = Some(code);
        self
    }

    #[doc(hidden)]
    pub fn after(mut self, last_cause: Option<Error>) -> Self {
        Arc::make_mut(&mut self.0).last_cause = last_cause;
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)?;
        self.last_cause().map_or(Ok(()), |cause| write!(f, ": {cause}"))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {}
