//! The requests that the group coordinator serves.

use std::collections::BTreeMap;

use kafka_protocol::messages::offset_fetch_response::{
    OffsetFetchResponsePartition, OffsetFetchResponseTopic,
};
use kafka_protocol::messages::txn_offset_commit_request::TxnOffsetCommitRequestPartition;
use kafka_protocol::messages::txn_offset_commit_response::{
    TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic,
};
use kafka_protocol::messages::{
    OffsetFetchRequest, OffsetFetchResponse, TxnOffsetCommitRequest, TxnOffsetCommitResponse,
};

use super::common::text;
use crate::Resource;
use crate::model::ClusterState;
use crate::model::brokers::CoordinatorType;
use crate::model::groups::{GroupOffsets, OffsetAndMetadata};
use crate::model::producer_id::ProducerIdAndEpoch;
use crate::model::request_context::{
    HandlerOutcome, RequestContext, injected_error, override_result, with_fault,
};
use crate::model::transactions::TxnParticipant;
use crate::wire::{Code, code_of};

const MAX_METADATA_BYTES: usize = 4096;

impl ClusterState {
    pub(super) fn txn_offset_commit(
        &mut self,
        context: &RequestContext,
        request: &TxnOffsetCommitRequest,
    ) -> HandlerOutcome {
        let mut offsets = GroupOffsets::new();
        for topic in &request.topics {
            for asked in &topic.partitions {
                if let Ok(offset_and_metadata) =
                    self.offset_and_metadata(context, request, &topic.name, asked)
                {
                    offsets.insert(
                        (topic.name.to_string(), asked.partition_index),
                        offset_and_metadata,
                    );
                }
            }
        }
        let pending =
            if offsets.is_empty() { Ok(()) } else { self.add_pending(context, request, offsets) };
        let mut response =
            TxnOffsetCommitResponse::default().with_throttle_time_ms(context.throttle_ms());
        for topic in &request.topics {
            let answer = |asked: &TxnOffsetCommitRequestPartition| {
                let result =
                    self.offset_and_metadata(context, request, &topic.name, asked).and(pending);
                let result = override_result(
                    context.effect_on(&topic.name, Some(asked.partition_index)),
                    result,
                );
                TxnOffsetCommitResponsePartition::default()
                    .with_partition_index(asked.partition_index)
                    .with_error_code(code_of(&result))
            };
            response.topics.push(
                TxnOffsetCommitResponseTopic::default()
                    .with_name(topic.name.clone())
                    .with_partitions(topic.partitions.iter().map(answer).collect()),
            );
        }
        context.reply(response)
    }

    fn offset_and_metadata(
        &self,
        context: &RequestContext,
        request: &TxnOffsetCommitRequest,
        topic: &str,
        asked: &TxnOffsetCommitRequestPartition,
    ) -> Result<OffsetAndMetadata, Code> {
        injected_error(context.effect_on(topic, Some(asked.partition_index)))?;
        self.acls.check(Resource::TransactionalId(&request.transactional_id))?;
        self.acls.check(Resource::Group(&request.group_id))?;
        self.check_partition(topic, asked.partition_index)?;
        let metadata = asked.committed_metadata.as_deref().unwrap_or("").to_owned();
        if metadata.len() > MAX_METADATA_BYTES {
            return Err(Code::OffsetMetadataTooLarge);
        }
        Ok(OffsetAndMetadata {
            offset: asked.committed_offset,
            leader_epoch: asked.committed_leader_epoch,
            metadata,
        })
    }

    fn add_pending(
        &mut self,
        context: &RequestContext,
        request: &TxnOffsetCommitRequest,
        offsets: GroupOffsets,
    ) -> Result<(), Code> {
        let group = request.group_id.as_str();
        if group.is_empty() {
            return Err(Code::InvalidGroupId);
        }
        self.brokers.check_coordinator(CoordinatorType::Group, context.broker)?;
        let producer =
            ProducerIdAndEpoch { id: request.producer_id.0, epoch: request.producer_epoch };
        let participant = TxnParticipant::Group(group.to_owned());
        match self.add_or_verify(
            &request.transactional_id,
            producer,
            participant,
            context.version >= 5,
        ) {
            Err(Code::TransactionAbortable) if context.version < 4 => Err(Code::InvalidTxnState),
            other => other,
        }?;
        let instance = request.group_instance_id.as_deref();
        self.groups.check_member(group, request.generation_id, &request.member_id, instance)?;
        self.groups.entry(group).add_pending(producer, offsets)
    }

    pub(super) fn offset_fetch(
        &self,
        context: &RequestContext,
        request: &OffsetFetchRequest,
    ) -> HandlerOutcome {
        let allowed = with_fault(context.effect(), || {
            self.acls.check(Resource::Group(&request.group_id))?;
            self.brokers.check_coordinator(CoordinatorType::Group, context.broker)
        });
        let group = self.groups.get(&request.group_id).filter(|_| allowed.is_ok());
        let mut asked = BTreeMap::<&str, Vec<i32>>::new();
        for topic in request.topics.iter().flatten() {
            asked.entry(&topic.name).or_default().extend(&topic.partition_indexes);
        }
        for (topic, index) in
            group.filter(|_| request.topics.is_none()).iter().flat_map(|it| it.committed.keys())
        {
            asked.entry(topic).or_default().push(*index);
        }
        let answer = |topic: &str, index: i32| {
            let key = (topic.to_owned(), index);
            let unstable = request.require_stable && group.is_some_and(|it| it.is_pending(&key));
            let result =
                allowed.and(if unstable { Err(Code::UnstableOffsetCommit) } else { Ok(()) });
            let answer = OffsetFetchResponsePartition::default().with_partition_index(index);
            match group.and_then(|it| it.committed.get(&key)).filter(|_| result.is_ok()) {
                Some(offset_and_metadata) => answer
                    .with_committed_offset(offset_and_metadata.offset)
                    .with_committed_leader_epoch(offset_and_metadata.leader_epoch)
                    .with_metadata(Some(text(&offset_and_metadata.metadata))),
                None => answer.with_committed_offset(-1).with_error_code(code_of(&result)),
            }
        };
        let topics = asked.into_iter().map(|(topic, indexes)| {
            OffsetFetchResponseTopic::default()
                .with_name(text(topic).into())
                .with_partitions(indexes.into_iter().map(|index| answer(topic, index)).collect())
        });
        let response = OffsetFetchResponse::default().with_throttle_time_ms(context.throttle_ms());
        context.reply(response.with_error_code(code_of(&allowed)).with_topics(topics.collect()))
    }
}
