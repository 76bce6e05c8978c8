//! Fetch, without sessions, and ListOffsets.

use std::cmp::Ordering;
use std::time::Duration;

use kafka_protocol::messages::fetch_request::FetchPartition;
use kafka_protocol::messages::fetch_response::{
    AbortedTransaction, FetchableTopicResponse, PartitionData,
};
use kafka_protocol::messages::list_offsets_request::ListOffsetsPartition;
use kafka_protocol::messages::list_offsets_response::{
    ListOffsetsPartitionResponse, ListOffsetsTopicResponse,
};
use kafka_protocol::messages::{
    FetchRequest, FetchResponse, ListOffsetsRequest, ListOffsetsResponse,
};

use crate::model::log::Log;
use crate::model::request_context::{HandlerOutcome, RequestContext, with_fault};
use crate::model::topics::Topic;
use crate::model::{ClusterState, ConnectionId};
use crate::wire::{Code, code_of};

const READ_COMMITTED: i8 = 1;
const LATEST: i64 = -1;
const EARLIEST: i64 = -2;
/// Kafka's `fetch.max.bytes`.
const MAX_FETCH_BYTES: usize = 55 << 20;
/// How often a Fetch that found nothing looks for changes other than a write, which wakes it.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// What a Fetch may still return, and has so far.
struct FetchBudget {
    limit: usize,
    used: usize,
}

impl ClusterState {
    pub(super) fn fetch(
        &mut self,
        connection: ConnectionId,
        context: &RequestContext,
        request: &FetchRequest,
    ) -> HandlerOutcome {
        let mut budget = FetchBudget {
            limit: (request.max_bytes.max(0) as usize).min(MAX_FETCH_BYTES),
            used: 0,
        };
        let mut failed = false;
        let mut response = FetchResponse::default().with_throttle_time_ms(context.throttle_ms());
        for asked in &request.topics {
            let topic = self.topics.resolve(context.version, &asked.topic, asked.topic_id);
            let name = topic.map_or(asked.topic.as_str(), |topic| &topic.name);
            let answer = |asked: &FetchPartition| {
                let result = with_fault(context.effect_on(name, Some(asked.partition)), || {
                    let log = self.readable(
                        context,
                        topic?,
                        asked.partition,
                        asked.current_leader_epoch,
                    )?;
                    read(log, asked, request.isolation_level == READ_COMMITTED, &mut budget)
                });
                failed |= result.is_err();
                let failure = |code: Code| {
                    PartitionData::default().with_error_code(code.code()).with_high_watermark(-1)
                };
                result.unwrap_or_else(failure).with_partition_index(asked.partition)
            };
            response.responses.push(
                FetchableTopicResponse::default()
                    .with_topic(asked.topic.clone())
                    .with_topic_id(asked.topic_id)
                    .with_partitions(asked.partitions.iter().map(answer).collect()),
            );
        }
        let deadline = context.received + Duration::from_millis(request.max_wait_ms.max(0) as u64);
        if !failed && budget.used == 0 && request.min_bytes > 0 && self.now < deadline {
            let until = deadline.min(self.now + POLL_INTERVAL);
            for asked in &request.topics {
                let topic = self.topics.resolve(context.version, &asked.topic, asked.topic_id);
                let Ok(id) = topic.map(|topic| topic.id) else { continue };
                for asked in &asked.partitions {
                    if let Some(partition) = self.topics.partition_mut(id, asked.partition) {
                        partition.add_waiting_fetch(connection, self.now, until);
                    }
                }
            }
            return HandlerOutcome::RetryAt(until);
        }
        context.reply(response)
    }

    pub(super) fn list_offsets(
        &self,
        context: &RequestContext,
        request: &ListOffsetsRequest,
    ) -> HandlerOutcome {
        let mut response =
            ListOffsetsResponse::default().with_throttle_time_ms(context.throttle_ms());
        for topic in &request.topics {
            let answer = |asked: &ListOffsetsPartition| {
                let index = asked.partition_index;
                let log = with_fault(context.effect_on(&topic.name, Some(index)), || {
                    self.readable(
                        context,
                        self.topics.get(&topic.name)?,
                        index,
                        asked.current_leader_epoch,
                    )
                });
                let mut answer =
                    ListOffsetsPartitionResponse::default().with_error_code(code_of(&log));
                if let Ok(log) = log {
                    let end = visible_end(log, request.isolation_level == READ_COMMITTED);
                    (answer.offset, answer.timestamp) = match asked.timestamp {
                        LATEST => (end, -1),
                        EARLIEST => (log.offsets().start, -1),
                        time => log
                            .find_timestamp(time, end)
                            .map_or((-1, -1), |it| (it.offset, it.timestamp)),
                    };
                    answer.leader_epoch = if context.version >= 4 { log.leader_epoch } else { -1 };
                }
                answer.with_partition_index(index)
            };
            response.topics.push(
                ListOffsetsTopicResponse::default()
                    .with_name(topic.name.clone())
                    .with_partitions(topic.partitions.iter().map(answer).collect()),
            );
        }
        context.reply(response)
    }

    fn readable<'a>(
        &self,
        context: &RequestContext,
        topic: &'a Topic,
        index: i32,
        leader_epoch: i32,
    ) -> Result<&'a Log, Code> {
        let log = &self.led_partition(context, topic, index)?.log;
        match leader_epoch.cmp(&log.leader_epoch) {
            Ordering::Less if leader_epoch != -1 => Err(Code::FencedLeaderEpoch),
            Ordering::Greater => Err(Code::UnknownLeaderEpoch),
            _ => Ok(log),
        }
    }
}

fn visible_end(log: &Log, committed_only: bool) -> i64 {
    if committed_only { log.offsets().stable } else { log.offsets().end }
}

fn read(
    log: &Log,
    asked: &FetchPartition,
    committed_only: bool,
    budget: &mut FetchBudget,
) -> Result<PartitionData, Code> {
    let (offsets, from) = (log.offsets(), asked.fetch_offset);
    if !(offsets.start..=offsets.end).contains(&from) {
        return Err(Code::OffsetOutOfRange);
    }
    let limit = budget.limit.min(budget.used + asked.partition_max_bytes.max(0) as usize);
    let (mut records, mut until) = (Vec::new(), from);
    for batch in log.batches(from, visible_end(log, committed_only)) {
        // A reply's first batch ignores the limits, so that a consumer always gets on.
        if budget.used > 0 && budget.used + batch.bytes().len() > limit {
            break;
        }
        budget.used += batch.bytes().len();
        records.extend_from_slice(batch.bytes());
        until = batch.end_offset();
    }
    let aborted = log.aborted(from, until).map(|txn| {
        AbortedTransaction::default()
            .with_producer_id(txn.producer_id.into())
            .with_first_offset(txn.first_offset)
    });
    Ok(PartitionData::default()
        .with_high_watermark(offsets.end)
        .with_last_stable_offset(offsets.stable)
        .with_log_start_offset(offsets.start)
        .with_aborted_transactions(committed_only.then(|| aborted.collect()))
        .with_records(Some(records.into())))
}
