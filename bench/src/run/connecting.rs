//! What setting up and closing a producer take, whichever its kind.

use std::time::Duration;

use kring::{Error, ErrorKind, Topic};

use crate::exit::Failure;
use crate::load::Load;

pub const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

/// A producer's handles for the load's topics.
pub fn open_topics(
    load: &Load,
    open: impl Fn(&str) -> Result<Topic, Error>,
) -> Result<Vec<Topic>, Failure> {
    let topics: Result<_, _> = load.topics.iter().map(|name| open(name)).collect();
    topics.map_err(|error| Failure::from(error).about("--topic"))
}

/// For an error of [`Topic::ready`].
pub fn unready_topic(error: Error) -> Failure {
    let missing = error.last_cause().unwrap_or(&error).kind() == ErrorKind::UnknownTopic;
    let failure = Failure::from(error);
    if missing { failure.about("--topic (--partitions N creates it)") } else { failure }
}
