//! The lines that `doctor` prints, and the exit code that follows from them.

use std::fmt::Display;

use kring::{Error, ErrorKind};

use crate::exit::{Exit, Failure};
use crate::output::print;

/// Prints each finding as it is made, since the next may take a timeout to come.
pub struct Findings {
    pub exit: Exit,
}

impl Findings {
    pub fn ok(&self, subject: &str, text: impl Display) -> Result<(), Failure> {
        self.line("ok", subject, text)
    }

    pub fn skip(&self, subject: &str, text: impl Display) -> Result<(), Failure> {
        self.line("skip", subject, text)
    }

    pub fn warn(&self, subject: &str, text: impl Display) -> Result<(), Failure> {
        self.line("warn", subject, text)
    }

    pub fn fail(&mut self, subject: &str, error: Error) -> Result<(), Failure> {
        self.line("FAIL", subject, &error)?;
        let advice = advice(error.last_cause().unwrap_or(&error).kind());
        self.exit = self.exit.max(Failure::from(error).exit);
        advice.map_or(Ok(()), |advice| self.advise(advice))
    }

    pub fn advise(&self, text: &str) -> Result<(), Failure> {
        self.line("", "", text)
    }

    pub fn line(&self, mark: &str, subject: &str, text: impl Display) -> Result<(), Failure> {
        print(format_args!("{mark:<5} {subject:<13} {text}\n"))
    }
}

/// What to do, beyond what the error says.
fn advice(kind: ErrorKind) -> Option<&'static str> {
    Some(match kind {
        ErrorKind::Connection | ErrorKind::TimedOut => {
            "Check the host and port, any firewall, and that security.protocol fits the listener."
        }
        ErrorKind::Protocol => "Check that this is a Kafka listener, and security.protocol.",
        ErrorKind::Tls => "Check security.protocol, the trust store and the client's certificate.",
        ErrorKind::Authentication => "Check security.protocol, sasl.mechanism and the credentials.",
        ErrorKind::Authorization => "Ask for an ACL that lets this principal write.",
        ErrorKind::UnknownTopic => "Name a topic that exists: doctor creates none.",
        _ => return None,
    })
}
