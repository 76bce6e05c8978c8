//! What setting up and closing a producer take, whichever its kind.

use std::time::Duration;

use kring::{Error, ErrorKind, Topic};

use crate::exit::Failure;
use crate::load::Load;

pub const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

/// A producer's handles for its topics, each with its place among the load's.
pub type OpenTopics = Vec<(u16, Topic)>;

pub fn open_topics(
    load: &Load,
    producer: u32,
    open: impl Fn(&str) -> Result<Topic, Error>,
) -> Result<OpenTopics, Failure> {
    let open = |index: usize| Ok((index as u16, open(&load.topics[index])?));
    let topics: Result<_, Error> = load.topics_of(producer).map(open).collect();
    topics.map_err(|error| Failure::from(error).about("--topic"))
}

/// For an error of [`Topic::ready`].
pub fn unready_topic(error: Error) -> Failure {
    let missing = error.last_cause().unwrap_or(&error).kind() == ErrorKind::UnknownTopic;
    let failure = Failure::from(error);
    if missing { failure.about("--topic (--partitions N creates it)") } else { failure }
}
