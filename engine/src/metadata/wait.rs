//! When parked records and calls of `ready` stop waiting for their topic or partition.
//!
//! They fail for what the cluster lacks only by a look-up that was sent after they had waited
//! long enough. An older answer may no longer be true.

use std::time::Duration;

use super::snapshot::TopicSnapshot;
use crate::network::Context;
use crate::time::Time;
use crate::{Error, ErrorKind};

/// How long a broker may take to hear of a partition that was just added.
const PROPAGATION: Duration = Duration::from_secs(1);

/// The runtime keeps those who wait, since they hold callers' memory and wakers.
pub trait MetadataWaiters {
    /// Releases or fails whoever can be, and tells since when the oldest of the rest has waited.
    fn review_waiters(&mut self, wait: &MetadataWait<'_>) -> Option<Time>;
}

/// What a topic's last look-up means for those who wait.
pub struct MetadataWait<'a> {
    pub topic: &'a TopicSnapshot,
    /// Whoever has waited since this time, or longer, fails now.
    pub fails_by: Option<Time>,
    /// How long they wait for what the look-up found lacking. `None` if it gave no such answer.
    limit: Option<Duration>,
    timeout: Duration,
    unreachable: Option<&'a Error>,
}

impl<'a> MetadataWait<'a> {
    pub fn new(cx: &Context, topic: &'a TopicSnapshot, unreachable: Option<&'a Error>) -> Self {
        let limit = match topic.error {
            _ if topic.is_refused() => Some(Duration::ZERO),
            _ if topic.is_missing() => Some(cx.settings.missing_topic_timeout),
            None if topic.count() > 0 => Some(PROPAGATION),
            _ => None,
        };
        let timeout = cx.settings.delivery_timeout;
        let answered = limit.and_then(|limit| topic.asked.checked_sub(limit));
        let fails_by = answered.max(cx.now.checked_sub(timeout));
        Self { topic, fails_by, limit, timeout, unreachable }
    }

    /// From when a look-up can tell the oldest waiter something new.
    pub(super) fn next_look_up(&self, oldest: Time) -> Time {
        match self.limit {
            _ if self.topic.asked < oldest => oldest,
            limit => limit.map_or(Time::NEVER, |limit| oldest + limit),
        }
    }

    /// Why one that has waited since this time fails. It may have named a partition.
    pub fn cause(&self, since: Time, partition: Option<u32>) -> Error {
        let asked = self.topic.asked;
        // At the delivery timeout the last answer stands in, unless no newer one could be had.
        let is_current = |limit: &Duration| {
            asked >= since + *limit || asked >= since && self.unreachable.is_none()
        };
        match (self.limit.filter(is_current), &self.topic.error, partition) {
            (Some(_), Some(error), _) => error.clone(),
            (Some(_), None, Some(index)) => self.topic.no_such_partition(index),
            (_, error, _) => {
                let (name, timeout) = (&self.topic.name, self.timeout);
                let message = format!("no metadata came for topic {name} in {timeout:?}");
                let last_cause = self.unreachable.or(error.as_ref()).cloned();
                Error::new(ErrorKind::TimedOut, message).after(last_cause)
            }
        }
    }
}
