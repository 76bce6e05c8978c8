//! Produce.

use std::collections::BTreeSet;
use std::time::Duration;

use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::produce_response::{
    BatchIndexAndErrorMessage, NodeEndpoint, PartitionProduceResponse, TopicProduceResponse,
};
use kafka_protocol::messages::{ProduceRequest, ProduceResponse};
use uuid::Uuid;

use crate::model::ClusterState;
use crate::model::producer_id::ProducerIdAndEpoch;
use crate::model::producers::SequenceCheck;
use crate::model::request_context::{
    HandlerOutcome, RequestContext, injected_error, override_result,
};
use crate::model::topic_config::TopicRules;
use crate::model::transactions::TxnParticipant;
use crate::wire::Code;
use crate::wire::batch::RawBatch;
use crate::{Effect, Resource};

/// From this version a Produce adds its partitions to the transaction.
const FIRST_V2: i16 = 12;
/// While markers are being written, a V2 leader asks the coordinator this often, for this long.
const ADD_BACKOFF: Duration = Duration::from_millis(20);
const ADD_TIMEOUT: Duration = Duration::from_millis(100);
/// A client that has been quiet may spend this much of its quota at once.
const QUOTA_BURST: Duration = Duration::from_millis(100);
const MAX_MILLIS_AHEAD: i64 = 60 * 60 * 1000;
const MAX_RECORD_ERRORS: usize = 1000;

/// One partition's share of a request.
struct PartitionWrite {
    effect: Option<Effect>,
    routed: Result<RoutedBatch, Code>,
}

/// A batch that has reached its leader.
struct RoutedBatch {
    topic: Uuid,
    batch: RawBatch,
}

impl ClusterState {
    pub(super) fn produce(
        &mut self,
        context: &mut RequestContext,
        request: &ProduceRequest,
    ) -> HandlerOutcome {
        let mut writes = Vec::new();
        for topic in &request.topic_data {
            for data in &topic.partition_data {
                let known = self.topics.resolve(context.version, &topic.name, topic.topic_id);
                let name = known.map_or(topic.name.as_str(), |topic| &topic.name);
                let effect = context.effect_on(name, Some(data.index));
                let routed =
                    injected_error(effect).and_then(|()| self.route(context, request, topic, data));
                writes.push(PartitionWrite { effect, routed });
            }
        }
        let concurrent =
            |write: &PartitionWrite| matches!(write.routed, Err(Code::ConcurrentTransactions));
        if writes.iter().any(concurrent) && self.now < context.received.saturating_add(ADD_TIMEOUT)
        {
            return HandlerOutcome::RetryAt(self.now + ADD_BACKOFF);
        }
        self.apply_rate_limits(context, &writes);

        let mut writes = writes.into_iter();
        let mut response = ProduceResponse::default().with_throttle_time_ms(context.throttle_ms());
        for topic in &request.topic_data {
            let answers = topic.partition_data.iter().zip(&mut writes);
            let answers =
                answers.map(|(data, write)| self.answer(context, topic, data.index, write));
            let answer =
                TopicProduceResponse::default().with_partition_responses(answers.collect());
            response
                .responses
                .push(answer.with_name(topic.name.clone()).with_topic_id(topic.topic_id));
        }
        let mut answers = response.responses.iter().flat_map(|topic| &topic.partition_responses);
        if request.acks == 0 {
            // Closing is the only way to tell such a producer to refresh its metadata.
            return if answers.any(|it| it.error_code != 0) {
                HandlerOutcome::Close
            } else {
                HandlerOutcome::NoReply
            };
        }
        let hinted: BTreeSet<_> =
            answers.map(|it| it.current_leader.leader_id.0).filter(|id| *id >= 0).collect();
        for id in hinted {
            let node = NodeEndpoint::default().with_node_id(id.into()).with_host(self.host());
            response.node_endpoints.push(node.with_port(self.brokers[id].port.into()));
        }
        context.reply(response)
    }

    /// The checks that come before the append. It is safe to repeat.
    fn route(
        &mut self,
        context: &RequestContext,
        request: &ProduceRequest,
        asked: &TopicProduceData,
        data: &PartitionProduceData,
    ) -> Result<RoutedBatch, Code> {
        let transactional_id = request.transactional_id.as_ref().map(|id| id.as_str());
        let batch = RawBatch::parse(data.records.clone().unwrap_or_default(), context.version);
        let header =
            batch.as_ref().ok().map(RawBatch::header).filter(|header| header.transactional);
        if header.is_some() {
            let id = transactional_id.ok_or(Code::TransactionalIdAuthorizationFailed)?;
            self.acls.check(Resource::TransactionalId(id))?;
        }
        self.acls.check(Resource::Topic(&asked.name))?;
        let topic = self.topics.resolve(context.version, &asked.name, asked.topic_id)?;
        let partition = self.led_partition(context, topic, data.index)?;
        let routed = RoutedBatch { topic: topic.id, batch: batch? };
        if !(-1..=1).contains(&request.acks) {
            return Err(Code::InvalidRequiredAcks);
        }
        let in_sync =
            self.replicas(topic, partition).filter(|id| self.brokers.is_listed(*id)).count();
        if request.acks == -1
            && in_sync < topic.config.rules.min_insync_replicas.min(topic.replication)
        {
            return Err(Code::NotEnoughReplicas);
        }
        if let (Some(id), Some(producer)) =
            (transactional_id, header.as_ref().map(ProducerIdAndEpoch::of))
            && !partition.log.producers.in_transaction(producer)
        {
            let participant = TxnParticipant::Partition(topic.name.clone(), data.index);
            let v2 = context.version >= FIRST_V2;
            self.add_or_verify(id, producer, participant, v2).map_err(|code| match code {
                Code::TransactionAbortable if context.version < 11 => Code::InvalidTxnState,
                Code::ConcurrentTransactions if !v2 => Code::NotEnoughReplicas,
                Code::CoordinatorNotAvailable => Code::NotEnoughReplicas,
                other => other,
            })?;
        }
        Ok(routed)
    }

    /// Charges the request to the capacity ceilings and the quota.
    fn apply_rate_limits(&mut self, context: &mut RequestContext, writes: &[PartitionWrite]) {
        let (mut records, mut bytes) = (0, 0);
        for header in writes.iter().flat_map(|write| &write.routed).map(|it| it.batch.header()) {
            records += header.records.max(0) as u64;
            bytes += header.size as u64;
        }
        let (now, broker) = (self.now, &mut self.brokers[context.broker]);
        context.done = broker.capacity.charge(now, records).max(self.capacity.charge(now, records));
        let paid = broker.quota.charge(now, bytes);
        let throttle = paid.saturating_sub(now).saturating_sub(QUOTA_BURST);
        context.throttle = context.throttle.max(Duration::from_millis(throttle.as_millis() as u64));
    }

    fn answer(
        &mut self,
        context: &RequestContext,
        asked: &TopicProduceData,
        index: i32,
        write: PartitionWrite,
    ) -> PartitionProduceResponse {
        let mut answer = PartitionProduceResponse::default().with_index(index);
        let appended =
            write.routed.and_then(|routed| self.append(context, routed, write.effect, &mut answer));
        let Err(code) = override_result(write.effect, appended) else { return answer };
        let mut failure = PartitionProduceResponse::default()
            .with_index(index)
            .with_error_code(code.code())
            .with_base_offset(-1)
            .with_record_errors(answer.record_errors);
        let topic = self.topics.resolve(context.version, &asked.name, asked.topic_id);
        if code.code() == Code::NotLeaderOrFollower.code()
            && context.version >= 10
            && self.settings.leader_hints
            && let Ok(partition) = topic.and_then(|topic| topic.partition(index))
            && let Some(leader) = partition.leader.filter(|id| self.brokers.is_listed(*id))
        {
            failure.current_leader.leader_id = leader.into();
            failure.current_leader.leader_epoch = partition.log.leader_epoch;
        }
        failure
    }

    fn append(
        &mut self,
        context: &RequestContext,
        RoutedBatch { topic, mut batch }: RoutedBatch,
        lie: Option<Effect>,
        answer: &mut PartitionProduceResponse,
    ) -> Result<(), Code> {
        let rules = self.topics.get_by_id(topic)?.config.rules;
        batch.check(rules.max_message_bytes)?;
        if self.settings.retention_bytes > 0 {
            self.check_records(&batch, rules, &mut answer.record_errors)?;
        }
        if rules.log_append_time {
            answer.log_append_time_ms = self.timestamp();
            batch = batch.with_append_time(answer.log_append_time_ms);
        }
        let (header, counters) = (batch.header(), &mut self.history.counters);
        self.topics.write(topic, answer.index, |log| {
            answer.base_offset =
                match log.producers.check_sequence(&header, context.version >= FIRST_V2)? {
                    SequenceCheck::Duplicate { base_offset } => {
                        counters.duplicate_batches += 1;
                        base_offset
                    }
                    SequenceCheck::New => {
                        counters.records += header.records as u64;
                        counters.bytes += header.size as u64;
                        log.append(&batch, lie)
                    }
                };
            answer.log_start_offset = log.offsets().start;
            Ok(())
        })?
    }

    fn check_records(
        &self,
        batch: &RawBatch,
        rules: TopicRules,
        errors: &mut Vec<BatchIndexAndErrorMessage>,
    ) -> Result<(), Code> {
        let checks_time = self.unix_start.is_some() && !rules.log_append_time;
        let latest = if checks_time { self.timestamp() + MAX_MILLIS_AHEAD } else { i64::MAX };
        let (mut index, mut result) = (0, Ok(()));
        let well_formed = batch.visit(|record| {
            let problem = if rules.compacted && record.key.is_none() {
                result = result.and(Err(Code::InvalidRecord));
                Some("a compacted topic needs a key")
            } else if record.timestamp > latest {
                result = Err(Code::InvalidTimestamp);
                Some("the timestamp is more than an hour ahead")
            } else {
                None
            };
            let is_named = self.settings.record_errors && errors.len() < MAX_RECORD_ERRORS;
            if let Some(problem) = problem.filter(|_| is_named) {
                let error = BatchIndexAndErrorMessage::default().with_batch_index(index);
                errors.push(error.with_batch_index_error_message(Some(problem.into())));
            }
            index += 1;
        });
        well_formed.and(result)
    }
}
