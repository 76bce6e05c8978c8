//! Faults that strike single requests, and things that can be denied.

use std::time::Duration;

use crate::Api;

/// What a [`Fault`] does to a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Effect {
    /// Answers with this Kafka error code, and does not run the request.
    Error(i16),
    /// Runs the request, then answers with this code. For Produce, that is "append, then fail".
    RunThenError(i16),
    /// Closes the connection, and does not run the request.
    Close,
    /// Runs the request, then closes the connection without a reply.
    DropReply,
    /// Runs the request, and holds its reply until released. Requests behind it wait, or
    /// with [`Builder::overlap_requests`](crate::Builder::overlap_requests) only their replies.
    HoldReply,
    /// Holds the request until released. It then runs, even if the client has gone.
    HoldRequest,
    /// Closes the connection first, and runs the request when released.
    RunAfterClose,
    /// Answers with this throttle time, and reads nothing from the connection for as long.
    Throttle(Duration),
    /// A lie: acknowledges a batch and does not store it.
    LoseBatch,
    /// A lie: stores a batch twice.
    RepeatBatch,
    /// A lie: acknowledges a batch, and stores it only after the partition's next one.
    ReorderBatch,
}

/// An [`Effect`] on the next requests of one kind; see [`Cluster::inject`](crate::Cluster::inject).
///
/// ```
/// use kring_mock::{Api, Effect, Fault};
///
/// // NOT_LEADER_OR_FOLLOWER for the next three writes to one partition.
/// let fault = Fault::new(Api::Produce, Effect::Error(6)).topic("orders").partition(0).times(3);
/// ```
#[derive(Clone, Debug)]
#[must_use = "a fault does nothing until it is injected"]
pub struct Fault {
    pub(crate) api: Api,
    pub(crate) effect: Effect,
    pub(crate) broker: Option<i32>,
    pub(crate) topic: Option<String>,
    pub(crate) partition: Option<u32>,
    pub(crate) skip: u64,
    pub(crate) times: u64,
    pub(crate) hold: Duration,
}

impl Fault {
    /// Strikes the next request of this kind, once, on any broker.
    pub fn new(api: Api, effect: Effect) -> Fault {
        let hold = Duration::MAX;
        Fault { api, effect, broker: None, topic: None, partition: None, skip: 0, times: 1, hold }
    }

    /// Strikes this many requests.
    pub fn times(self, times: u64) -> Fault {
        Fault { times, ..self }
    }

    /// Strikes every request until [`Cluster::clear_faults`](crate::Cluster::clear_faults).
    pub fn always(self) -> Fault {
        self.times(u64::MAX)
    }

    /// Lets this many matching requests pass first.
    pub fn skip(self, skip: u64) -> Fault {
        Fault { skip, ..self }
    }

    /// Strikes only on this broker.
    pub fn broker(self, broker: i32) -> Fault {
        Fault { broker: Some(broker), ..self }
    }

    /// Strikes only requests that name this topic. Errors and lies spare their other topics.
    pub fn topic(self, topic: &str) -> Fault {
        Fault { topic: Some(topic.to_owned()), ..self }
    }

    /// Strikes only requests that name this partition. Errors and lies spare their other partitions.
    pub fn partition(self, partition: u32) -> Fault {
        Fault { partition: Some(partition), ..self }
    }

    /// Ends a hold by itself after this long, if [`Cluster::release`](crate::Cluster::release) has not.
    pub fn release_after(self, hold: Duration) -> Fault {
        Fault { hold, ..self }
    }

    pub(crate) fn covers(&self, topic: &str, partition: Option<i32>) -> bool {
        self.topic.as_deref().is_none_or(|wanted| wanted == topic)
            && self
                .partition
                .is_none_or(|wanted| Some(i64::from(wanted)) == partition.map(i64::from))
    }
}

/// Something that clients can be denied, as by an ACL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Resource<'a> {
    /// A topic: TOPIC_AUTHORIZATION_FAILED (29).
    Topic(&'a str),
    /// A consumer group: GROUP_AUTHORIZATION_FAILED (30).
    Group(&'a str),
    /// A producer id without transactions: CLUSTER_AUTHORIZATION_FAILED (31).
    IdempotentWrite,
    /// A transactional id: TRANSACTIONAL_ID_AUTHORIZATION_FAILED (53).
    TransactionalId(&'a str),
}
