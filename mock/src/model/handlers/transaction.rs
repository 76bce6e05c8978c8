//! The requests that the transaction coordinator serves.

use kafka_protocol::messages::add_partitions_to_txn_response::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnTopicResult,
};
use kafka_protocol::messages::describe_transactions_response::TransactionState;
use kafka_protocol::messages::*;

use crate::Resource;
use crate::model::ClusterState;
use crate::model::brokers::{BrokerStatus, CoordinatorType};
use crate::model::producer_id::ProducerIdAndEpoch;
use crate::model::request_context::{
    HandlerOutcome, RequestContext, injected_error, override_result, with_fault,
};
use crate::model::transactions::TxnParticipant;
use crate::wire::{Code, code_of};

impl ClusterState {
    pub(super) fn init_producer_id(
        &mut self,
        context: &RequestContext,
        request: &InitProducerIdRequest,
    ) -> HandlerOutcome {
        let current =
            ProducerIdAndEpoch { id: request.producer_id.0, epoch: request.producer_epoch };
        let result = with_fault(context.effect(), || {
            let id = request.transactional_id.as_ref().map(|id| id.as_str());
            if (current.id == -1) != (current.epoch == -1) || id == Some("") {
                return Err(Code::InvalidRequest);
            }
            let Some(id) = id else {
                self.acls.check(Resource::IdempotentWrite)?;
                return Ok(self.transactions.new_producer());
            };
            self.check_transaction_coordinator(context, id)?;
            let current = (current != ProducerIdAndEpoch::NONE).then_some(current);
            self.transactions.init(self.now, id, request.transaction_timeout_ms, current)
        });
        let producer = result.unwrap_or(ProducerIdAndEpoch::NONE);
        context.reply(
            InitProducerIdResponse::default()
                .with_throttle_time_ms(context.throttle_ms())
                .with_error_code(code_for(context.version >= 4, result))
                .with_producer_id(producer.id.into())
                .with_producer_epoch(producer.epoch),
        )
    }

    pub(super) fn add_partitions_to_txn(
        &mut self,
        context: &RequestContext,
        request: &AddPartitionsToTxnRequest,
    ) -> HandlerOutcome {
        let (id, topics) = (&request.v3_and_below_transactional_id, &request.v3_and_below_topics);
        let producer = ProducerIdAndEpoch {
            id: request.v3_and_below_producer_id.0,
            epoch: request.v3_and_below_producer_epoch,
        };
        let asked = || {
            topics.iter().flat_map(|t| t.partitions.iter().map(|index| (t.name.as_str(), *index)))
        };
        let check = |state: &ClusterState, topic: &str, index: i32| {
            injected_error(context.effect_on(topic, Some(index)))?;
            state.acls.check(Resource::TransactionalId(id))?;
            state.check_partition(topic, index)
        };
        let added = if asked().all(|(topic, index)| check(self, topic, index).is_ok()) {
            let participants =
                asked().map(|(topic, index)| TxnParticipant::Partition(topic.into(), index));
            self.check_transaction_coordinator(context, id)
                .and_then(|()| self.transactions.add(self.now, id, producer, participants))
        } else {
            Err(Code::OperationNotAttempted)
        };
        let mut response =
            AddPartitionsToTxnResponse::default().with_throttle_time_ms(context.throttle_ms());
        for topic in topics {
            let answer = |&index: &i32| {
                let result = check(self, &topic.name, index).and(added);
                let result = override_result(context.effect_on(&topic.name, Some(index)), result);
                AddPartitionsToTxnPartitionResult::default()
                    .with_partition_index(index)
                    .with_partition_error_code(code_for(context.version >= 2, result))
            };
            response.results_by_topic_v3_and_below.push(
                AddPartitionsToTxnTopicResult::default()
                    .with_name(topic.name.clone())
                    .with_results_by_partition(topic.partitions.iter().map(answer).collect()),
            );
        }
        context.reply(response)
    }

    pub(super) fn add_offsets_to_txn(
        &mut self,
        context: &RequestContext,
        request: &AddOffsetsToTxnRequest,
    ) -> HandlerOutcome {
        let producer =
            ProducerIdAndEpoch { id: request.producer_id.0, epoch: request.producer_epoch };
        let result = with_fault(context.effect(), || {
            self.check_transaction_coordinator(context, &request.transactional_id)?;
            self.acls.check(Resource::Group(&request.group_id))?;
            let group = TxnParticipant::Group(request.group_id.to_string());
            self.transactions.add(self.now, &request.transactional_id, producer, [group])
        });
        let response =
            AddOffsetsToTxnResponse::default().with_throttle_time_ms(context.throttle_ms());
        context.reply(response.with_error_code(code_for(context.version >= 2, result)))
    }

    pub(super) fn end_txn(
        &mut self,
        context: &RequestContext,
        request: &EndTxnRequest,
    ) -> HandlerOutcome {
        let id = &request.transactional_id;
        let producer =
            ProducerIdAndEpoch { id: request.producer_id.0, epoch: request.producer_epoch };
        let result = with_fault(context.effect(), || {
            self.check_transaction_coordinator(context, id)?;
            self.transactions.end(self.now, id, producer, request.committed, context.version >= 5)
        });
        let next = result.unwrap_or(ProducerIdAndEpoch::NONE);
        context.reply(
            EndTxnResponse::default()
                .with_throttle_time_ms(context.throttle_ms())
                .with_error_code(code_for(context.version >= 2, result))
                .with_producer_id(next.id.into())
                .with_producer_epoch(next.epoch),
        )
    }

    /// It leaves out a transaction's partitions and its start.
    pub(super) fn describe_transactions(
        &self,
        context: &RequestContext,
        request: &DescribeTransactionsRequest,
    ) -> HandlerOutcome {
        let describe = |id: &TransactionalId| {
            let found = with_fault(context.effect(), || {
                self.check_transaction_coordinator(context, id)?;
                self.transactions.describe(id)
            });
            let answer = TransactionState::default().with_transactional_id(id.clone());
            let Ok((state, producer, timeout)) = found else {
                return answer.with_error_code(code_of(&found));
            };
            answer
                .with_transaction_state(state.into())
                .with_transaction_timeout_ms(timeout.as_millis() as i32)
                .with_transaction_start_time_ms(-1)
                .with_producer_id(producer.id.into())
                .with_producer_epoch(producer.epoch)
        };
        context.reply(
            DescribeTransactionsResponse::default()
                .with_throttle_time_ms(context.throttle_ms())
                .with_transaction_states(request.transactional_ids.iter().map(describe).collect()),
        )
    }

    /// Before a transaction's first write, a leader has the coordinator add the partition under
    /// V2, or verify it under V1 (KIP-890).
    pub(super) fn add_or_verify(
        &mut self,
        id: &str,
        producer: ProducerIdAndEpoch,
        participant: TxnParticipant,
        v2: bool,
    ) -> Result<(), Code> {
        if !v2 && !self.settings.verify_transactions {
            return Ok(());
        }
        if self.brokers[self.brokers.coordinator(CoordinatorType::Transaction)].status
            != BrokerStatus::Running
        {
            return Err(Code::CoordinatorNotAvailable);
        }
        let result = if v2 {
            self.transactions.add(self.now, id, producer, [participant])
        } else {
            self.transactions.verify(id, producer, &participant)
        };
        result.map_err(without_fenced)
    }

    fn check_transaction_coordinator(
        &self,
        context: &RequestContext,
        id: &str,
    ) -> Result<(), Code> {
        self.acls.check(Resource::TransactionalId(id))?;
        self.brokers.check_coordinator(CoordinatorType::Transaction, context.broker)
    }
}

/// The code for a client that may be too old to know PRODUCER_FENCED.
fn code_for<T>(knows_fenced: bool, result: Result<T, Code>) -> i16 {
    code_of(&if knows_fenced { result } else { result.map_err(without_fenced) })
}

fn without_fenced(code: Code) -> Code {
    if code == Code::ProducerFenced { Code::InvalidProducerEpoch } else { code }
}
