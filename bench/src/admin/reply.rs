//! Checks that every reply needs.

use std::fmt::Display;

use kring_engine::protocol::{Code, Reader};
use kring_engine::{Error, ErrorKind};

pub fn check_code(code: Code, context: impl Display) -> Result<(), Error> {
    if code == Code::NONE { Ok(()) } else { Err(code.error(context)) }
}

pub fn malformed(what: impl Display) -> Error {
    Error::new(ErrorKind::Protocol, format!("the broker's reply is malformed: {what}"))
}

/// Steps into an array of one element, as replies about one topic or partition have.
pub fn expect_one(reader: &mut Reader<'_>) -> Result<(), Error> {
    match reader.count()? {
        1 => Ok(()),
        count => Err(malformed(format_args!("it has {count} answers to one question"))),
    }
}
