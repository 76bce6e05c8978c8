//! What several requests and replies have in common.

use std::fmt::Display;

use kring_engine::protocol::{Code, Reader, Writer};
use kring_engine::{Error, ErrorKind};

pub fn check_code(code: Code, context: impl Display) -> Result<(), Error> {
    if code == Code::NONE { Ok(()) } else { Err(code.error(context)) }
}

/// As in a leader election, or just after a topic is made.
pub fn is_retriable(error: &Error) -> bool {
    use ErrorKind::*;
    matches!(error.kind(), Broker | Connection | TimedOut | UnknownTopic)
}

pub fn malformed(what: impl Display) -> Error {
    Error::new(ErrorKind::Protocol, format!("the broker's reply is malformed: {what}"))
}

/// Writes partitions as requests list them: under their topic's name, for each run of one topic.
pub fn write_by_topic<T>(
    w: &mut Writer,
    partitions: &[(&str, T)],
    write: impl Fn(&mut Writer, &T),
) {
    w.array(&Vec::from_iter(partitions.chunk_by(|a, b| a.0 == b.0)), |w, run| {
        w.string(run[0].0);
        w.array(run, |w, (_, partition)| {
            write(w, partition);
            w.no_tags();
        });
        w.no_tags();
    });
}

/// Reads partitions as replies list them. `read` gets each one's topic and number.
pub fn read_by_topic<'a>(
    r: &mut Reader<'a>,
    mut read: impl FnMut(&mut Reader<'a>, &'a str, u32) -> Result<(), Error>,
) -> Result<(), Error> {
    for _ in 0..r.count()? {
        let topic = r.string()?;
        for _ in 0..r.count()? {
            let partition = r.u32()?;
            read(r, topic, partition)?;
            r.skip_tags()?;
        }
        r.skip_tags()?;
    }
    Ok(())
}
