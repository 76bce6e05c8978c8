//! Exit codes, and the errors that lead to them.

use kring_engine::{Error, ErrorKind};

pub const HELP: &str = "\
Exit codes:
  0  all is well
  1  records, transactions or verification failed, over 1% was never sent or read, a goal was
     missed, or a search was inconclusive
  2  bad arguments or configuration
  3  could not connect or log in";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Success = 0,
    Failed = 1,
    Usage = 2,
    Unreachable = 3,
}

/// Why a command stopped without a result.
#[derive(Debug)]
pub struct Failure {
    pub exit: Exit,
    pub message: String,
}

impl Failure {
    /// Bad arguments or configuration. The message names the flag or the file.
    pub fn usage(message: impl Into<String>) -> Self {
        Self { exit: Exit::Usage, message: message.into() }
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Self { exit: Exit::Failed, message: message.into() }
    }

    /// Says which flag, file or step the failure belongs to.
    pub fn about(self, subject: impl std::fmt::Display) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }
}

/// For errors in setting a load up. Those of single records are counted instead.
impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        use ErrorKind::*;
        let root = error.last_cause().unwrap_or(&error);
        let exit = match root.kind() {
            Config | System | InvalidTopic | UnknownTopic | UnknownPartition | TooLarge => {
                Exit::Usage
            }
            Connection | Protocol | UnsupportedVersion | Tls | Authentication | Authorization
            | TimedOut => Exit::Unreachable,
            _ => Exit::Failed,
        };
        Self { exit, message: error.to_string() }
    }
}
