//! The requests that the transaction coordinator serves.

use kafka_protocol::messages::add_partitions_to_txn_response::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnTopicResult,
};
use kafka_protocol::messages::*;

use crate::Resource;
use crate::model::brokers::{Coordinator, Status};
use crate::model::call::{Call, Outcome, after, before, under};
use crate::model::transactions::Participant;
use crate::model::{Identity, Model};
use crate::wire::{Code, code_of};

impl Model {
    pub(super) fn init_producer_id(
        &mut self,
        call: &Call,
        request: &InitProducerIdRequest,
    ) -> Outcome {
        let current = Identity { id: request.producer_id.0, epoch: request.producer_epoch };
        let result = under(call.effect(), || {
            let id = request.transactional_id.as_ref().map(|id| id.as_str());
            if (current.id == -1) != (current.epoch == -1) || id == Some("") {
                return Err(Code::InvalidRequest);
            }
            let Some(id) = id else {
                self.access.check(Resource::IdempotentWrite)?;
                return Ok(self.transactions.new_producer());
            };
            self.check_transaction_coordinator(call, id)?;
            let current = (current != Identity::NONE).then_some(current);
            self.transactions.init(self.now, id, request.transaction_timeout_ms, current)
        });
        let identity = result.unwrap_or(Identity::NONE);
        call.reply(
            InitProducerIdResponse::default()
                .with_throttle_time_ms(call.throttle_ms())
                .with_error_code(code_for(call.version >= 4, result))
                .with_producer_id(identity.id.into())
                .with_producer_epoch(identity.epoch),
        )
    }

    pub(super) fn add_partitions_to_txn(
        &mut self,
        call: &Call,
        request: &AddPartitionsToTxnRequest,
    ) -> Outcome {
        let (id, topics) = (&request.v3_and_below_transactional_id, &request.v3_and_below_topics);
        let identity = Identity {
            id: request.v3_and_below_producer_id.0,
            epoch: request.v3_and_below_producer_epoch,
        };
        let asked = || {
            topics.iter().flat_map(|t| t.partitions.iter().map(|index| (t.name.as_str(), *index)))
        };
        let check = |model: &Model, topic: &str, index: i32| {
            before(call.effect_on(topic, Some(index)))?;
            model.access.check(Resource::TransactionalId(id))?;
            model.check_partition(topic, index)
        };
        let added = if asked().all(|(topic, index)| check(self, topic, index).is_ok()) {
            let participants =
                asked().map(|(topic, index)| Participant::Partition(topic.into(), index));
            self.check_transaction_coordinator(call, id)
                .and_then(|()| self.transactions.add(self.now, id, identity, participants))
        } else {
            Err(Code::OperationNotAttempted)
        };
        let mut response =
            AddPartitionsToTxnResponse::default().with_throttle_time_ms(call.throttle_ms());
        for topic in topics {
            let answer = |&index: &i32| {
                let result = check(self, &topic.name, index).and(added);
                let result = after(call.effect_on(&topic.name, Some(index)), result);
                AddPartitionsToTxnPartitionResult::default()
                    .with_partition_index(index)
                    .with_partition_error_code(code_for(call.version >= 2, result))
            };
            response.results_by_topic_v3_and_below.push(
                AddPartitionsToTxnTopicResult::default()
                    .with_name(topic.name.clone())
                    .with_results_by_partition(topic.partitions.iter().map(answer).collect()),
            );
        }
        call.reply(response)
    }

    pub(super) fn add_offsets_to_txn(
        &mut self,
        call: &Call,
        request: &AddOffsetsToTxnRequest,
    ) -> Outcome {
        let identity = Identity { id: request.producer_id.0, epoch: request.producer_epoch };
        let result = under(call.effect(), || {
            self.check_transaction_coordinator(call, &request.transactional_id)?;
            self.access.check(Resource::Group(&request.group_id))?;
            let group = Participant::Group(request.group_id.to_string());
            self.transactions.add(self.now, &request.transactional_id, identity, [group])
        });
        let response = AddOffsetsToTxnResponse::default().with_throttle_time_ms(call.throttle_ms());
        call.reply(response.with_error_code(code_for(call.version >= 2, result)))
    }

    pub(super) fn end_txn(&mut self, call: &Call, request: &EndTxnRequest) -> Outcome {
        let id = &request.transactional_id;
        let identity = Identity { id: request.producer_id.0, epoch: request.producer_epoch };
        let result = under(call.effect(), || {
            self.check_transaction_coordinator(call, id)?;
            self.transactions.end(self.now, id, identity, request.committed, call.version >= 5)
        });
        let next = result.unwrap_or(Identity::NONE);
        call.reply(
            EndTxnResponse::default()
                .with_throttle_time_ms(call.throttle_ms())
                .with_error_code(code_for(call.version >= 2, result))
                .with_producer_id(next.id.into())
                .with_producer_epoch(next.epoch),
        )
    }

    /// What a leader asks the coordinator before a transaction's first write: V2 adds, V1 verifies.
    pub(super) fn enrol(
        &mut self,
        id: &str,
        identity: Identity,
        participant: Participant,
        v2: bool,
    ) -> Result<(), Code> {
        if !v2 && !self.settings.verify_transactions {
            return Ok(());
        }
        if self.brokers[self.brokers.coordinator(Coordinator::Transaction)].status
            != Status::Running
        {
            return Err(Code::CoordinatorNotAvailable);
        }
        let result = if v2 {
            self.transactions.add(self.now, id, identity, [participant])
        } else {
            self.transactions.verify(id, identity, &participant)
        };
        result.map_err(without_fenced)
    }

    fn check_transaction_coordinator(&self, call: &Call, id: &str) -> Result<(), Code> {
        self.access.check(Resource::TransactionalId(id))?;
        self.brokers.check_coordinator(Coordinator::Transaction, call.broker)
    }
}

/// The code for a client that may be too old to know PRODUCER_FENCED.
fn code_for<T>(knows_fenced: bool, result: Result<T, Code>) -> i16 {
    code_of(&if knows_fenced { result } else { result.map_err(without_fenced) })
}

fn without_fenced(code: Code) -> Code {
    if code == Code::ProducerFenced { Code::InvalidProducerEpoch } else { code }
}
