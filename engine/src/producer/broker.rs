//! A sender's connection to one leader, and what each request on it carries.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;

use super::context::ProduceContext;
use super::request_limit::RequestLimit;
use crate::metadata::{TopicPartition, TopicSnapshot};
use crate::network::BrokerConnection;
use crate::protocol::{ProduceReply, ProducedPartition};
use crate::time::Time;
use crate::{Address, Error};

/// Between the first connections of one shard and the next, for brokers that limit their rate.
const STAGGER: Duration = Duration::from_millis(2);

pub struct Broker {
    pub address: Address,
    pub connection: BrokerConnection<InFlightRequest>,
    pub limit: RequestLimit,
    pub last_answered_was_sent: Time,
    /// A look-up that was sent before this may be of a cluster that has been rebuilt since.
    pub trusts_look_ups_from: Time,
    /// Why its connection ended, if it did in this turn.
    pub just_failed: Option<Error>,
    /// Whether its connection was up at the last turn.
    pub was_up: bool,
    /// A record that it has hung up on is to have the connection alone.
    pub has_suspect: bool,
    /// It is to be connected to, though it may have no batch.
    pub is_wanted: bool,
}

/// What a broker would take before its next reply.
pub struct BusyBroker {
    pub node: i32,
    /// From when it takes a batch that can still grow.
    pub growing_from: Time,
    pub takes_full: bool,
}

pub enum InFlightRequest {
    Produce(RequestContents),
    /// About the partition's batch with this id.
    LogCheck(TopicPartition, u32),
}

/// What a Produce request carries.
#[derive(Default)]
pub struct RequestContents {
    /// In ascending order, each with its id among the partition's batches in flight.
    pub batches: Vec<(TopicPartition, u32)>,
    /// Each topic as it was known then, and which of the batches are its own.
    pub topics: SmallVec<[(Arc<TopicSnapshot>, Range<usize>); 1]>,
    /// Of its records, before compression.
    pub len: usize,
}

/// Gives nothing for a broker whose address has never been known.
pub fn find_broker<'a>(
    brokers: &'a mut BTreeMap<i32, Broker>,
    cx: &ProduceContext,
    node: i32,
) -> Option<&'a mut Broker> {
    Some(match brokers.entry(node) {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(unknown) => unknown.insert(Broker {
            address: cx.cluster.brokers.get(&node)?.clone(),
            connection: BrokerConnection::new(cx.net.now + STAGGER * cx.shard as u32),
            limit: RequestLimit::default(),
            last_answered_was_sent: Time(0),
            trusts_look_ups_from: Time(0),
            just_failed: None,
            was_up: false,
            has_suspect: false,
            is_wanted: false,
        }),
    })
}

impl RequestContents {
    /// The answer to each batch in turn, if the reply has exactly those.
    pub fn answers<'a>(&self, reply: &'a ProduceReply) -> Option<Vec<&'a ProducedPartition>> {
        let mut answers = vec![None; self.batches.len()];
        for (at, answered) in reply.topics.iter().enumerate() {
            let mut in_order_first = self.topics.iter().skip(at).take(1).chain(&self.topics);
            let (_, range) = in_order_first.find(|(topic, _)| match &*answered.name {
                "" => answered.id == topic.id,
                name => name == topic.name,
            })?;
            for answer in &answered.partitions {
                let index = u32::try_from(answer.index).ok()?;
                let batches = &self.batches[range.clone()];
                let at = batches.binary_search_by_key(&index, |(tp, _)| tp.index).ok()?;
                if answers[range.start + at].replace(answer).is_some() {
                    return None;
                }
            }
        }
        answers.into_iter().collect()
    }
}
