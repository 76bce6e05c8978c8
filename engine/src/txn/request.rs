//! How each request to a coordinator is sent, and what its answer comes to.

use std::ops::RangeInclusive;

use super::coordinator::CoordinatorClient;
use super::transaction::{Transaction, TxnRequest};
use crate::metadata::MetadataTask;
use crate::network::{Context, ControlConnection, RawReply};
use crate::protocol::error_action::{ErrorAction, Mode, error_action};
use crate::protocol::{
    AddOffsetsToTxn, AddPartitionsToTxn, ApiKey, Code, CommittedOffset, EndTxn, InitProducerId,
    PartitionCodes, ProducerIdAndEpoch, Request, TxnOffsetCommit, V2_FROM, printable,
};
use crate::{Error, ErrorKind, Result};

/// A reply, reduced to its most serious code.
pub enum TxnReply {
    /// With the producer id and epoch that it gave, or none.
    Accepted(ProducerIdAndEpoch),
    Refused(ErrorAction, Error),
}

impl TxnRequest {
    fn on_the_wire(self, transaction: Option<&Transaction>) -> Self {
        match (self, transaction.and_then(|transaction| transaction.first_partition)) {
            (Self::VerifyEpoch, Some(_)) => Self::AddPartitions(1),
            (Self::VerifyEpoch, None) => Self::AddOffsets(0),
            _ => self,
        }
    }

    /// Without the member, the offsets of a consumer that has lost its partitions would be taken.
    pub fn unfenced_member(
        self,
        cx: &mut Context,
        client: &mut CoordinatorClient,
        transaction: &Transaction,
    ) -> Option<Error> {
        let Self::CommitOffsets(at) = self else { return None };
        let group = Some(&transaction.offsets[at].group).filter(|group| group.names_member())?;
        client.control.target()?;
        let versions = client.control.ready(cx)?;
        (!versions.reaches(ApiKey::TxnOffsetCommit, TxnOffsetCommit::MEMBERS_FROM)).then(|| {
            let message = format!(
                "the coordinator of group {:?} cannot fence its members, as Kafka can from 2.5 on; \
                 name no member, and give each input partition a transactional id of its own",
                group.group_id
            );
            Error::new(ErrorKind::UnsupportedVersion, message)
        })
    }

    /// Tells whether the request was sent.
    pub fn send(
        self,
        cx: &mut Context,
        metadata: &MetadataTask,
        client: &mut CoordinatorClient,
        transaction: Option<&Transaction>,
    ) -> Result<bool> {
        let settings = cx.settings.clone();
        let transactional_id = settings.transactional_id.as_deref().unwrap_or_default();
        if let Self::InitProducerId(identity) = self {
            let timeout = cx.settings.transaction_timeout;
            let request =
                InitProducerId { transactional_id: Some(transactional_id), timeout, identity };
            let is_bump = identity != ProducerIdAndEpoch::NONE;
            let oldest = if is_bump { InitProducerId::BUMPS_FROM } else { 0 };
            let versions = oldest..=*InitProducerId::VERSIONS.end();
            return client.send(cx, transactional_id, &request, versions);
        }
        let transaction = transaction.expect("every other request is a transaction's");
        let (identity, is_v2) = (transaction.context.identity, transaction.is_v2());
        match self.on_the_wire(Some(transaction)) {
            Self::InitProducerId(_) | Self::VerifyEpoch => unreachable!("handled above"),
            Self::AddPartitions(count) => {
                let known = transaction.first_partition.filter(|_| self == Self::VerifyEpoch);
                let all = known.into_iter().chain(transaction.to_add.iter().map(|(tp, _)| *tp));
                let named = all.map(|tp| (&*metadata.topics[tp.topic].name, tp.index as i32));
                let partitions = &Vec::from_iter(named.take(count));
                let request = AddPartitionsToTxn { transactional_id, identity, partitions };
                client.send(cx, transactional_id, &request, AddPartitionsToTxn::VERSIONS)
            }
            Self::AddOffsets(group) => {
                let group_id = &transaction.offsets[group].group.group_id;
                let request = AddOffsetsToTxn { transactional_id, identity, group_id };
                client.send(cx, transactional_id, &request, AddOffsetsToTxn::VERSIONS)
            }
            Self::CommitOffsets(group) => {
                let wanted = &transaction.offsets[group];
                let offsets = wanted.positions.iter().flat_map(|(topic, positions)| {
                    positions.iter().map(move |(&partition, &offset)| {
                        let partition = partition as i32;
                        CommittedOffset { topic, partition, offset }
                    })
                });
                let request = TxnOffsetCommit {
                    transactional_id,
                    identity,
                    group_id: &wanted.group.group_id,
                    generation: wanted.group.generation,
                    member_id: &wanted.group.member_id,
                    instance_id: wanted.group.instance_id.as_deref(),
                    offsets: &offsets.collect::<Vec<_>>(),
                };
                let versions = versions::<TxnOffsetCommit>(is_v2);
                client.send(cx, request.group_id, &request, versions)
            }
            Self::Commit | Self::Abort => {
                let request = EndTxn { transactional_id, identity, commit: self == Self::Commit };
                client.send(cx, transactional_id, &request, versions::<EndTxn>(is_v2))
            }
        }
    }

    /// An error means that the reply could not be read, so the request counts as lost.
    pub fn read(
        self,
        cx: &mut Context,
        control: &mut ControlConnection,
        raw: &RawReply,
        transaction: Option<&Transaction>,
    ) -> Result<TxnReply> {
        let mode = transaction.map_or(Mode::TransactionV1, |txn| txn.context.mode);
        let offsets = |at: usize| &transaction.expect("offsets are a transaction's").offsets[at];
        let (none, mut refused_topic) = (ProducerIdAndEpoch::NONE, None);
        let (key, code, identity, doing) = match self.on_the_wire(transaction) {
            Self::VerifyEpoch => unreachable!("it is sent as an add"),
            Self::InitProducerId(_) => {
                let reply = control.decode::<InitProducerId>(cx, raw)?;
                (ApiKey::InitProducerId, reply.code, reply.identity, "initialising".into())
            }
            Self::AddPartitions(count) => {
                let reply = control.decode::<AddPartitionsToTxn>(cx, raw)?;
                let (code, place) =
                    most_serious(&reply, (ApiKey::AddPartitionsToTxn, mode), count)?;
                let refused = reply.codes().find(|it| it.2 == code && code != Code::NONE);
                refused_topic = refused.map(|(topic, ..)| topic.to_owned());
                (ApiKey::AddPartitionsToTxn, code, none, format!("adding {place}"))
            }
            Self::AddOffsets(at) => {
                let reply = control.decode::<AddOffsetsToTxn>(cx, raw)?;
                let doing = format!("adding group {:?}", offsets(at).group.group_id);
                (ApiKey::AddOffsetsToTxn, reply.code, none, doing)
            }
            Self::CommitOffsets(at) => {
                let reply = control.decode::<TxnOffsetCommit>(cx, raw)?;
                let count = offsets(at).positions.values().map(|all| all.len()).sum();
                let (code, place) = most_serious(&reply, (ApiKey::TxnOffsetCommit, mode), count)?;
                let group = &offsets(at).group.group_id;
                let doing = format!("sending the offset of group {group:?} in {place}");
                (ApiKey::TxnOffsetCommit, code, none, doing)
            }
            Self::Commit | Self::Abort => {
                let reply = control.decode::<EndTxn>(cx, raw)?;
                let doing = if self == Self::Commit { "committing" } else { "aborting" };
                (ApiKey::EndTxn, reply.code, reply.identity, doing.into())
            }
        };
        let id = cx.settings.shown_id().unwrap_or_default();
        Ok(match error_action(key, code, mode) {
            ErrorAction::Done => TxnReply::Accepted(identity),
            action => {
                let error = code.error(format_args!("{doing} for transactional id {id:?}"));
                TxnReply::Refused(action, error.about(refused_topic.as_deref()))
            }
        })
    }
}

/// The version is what tells the coordinator which protocol is meant (KIP-890).
fn versions<R: Request>(is_v2: bool) -> RangeInclusive<i16> {
    if is_v2 { V2_FROM..=*R::VERSIONS.end() } else { *R::VERSIONS.start()..=V2_FROM - 1 }
}

/// A partition that is missing from the reply is no success.
fn most_serious(
    reply: &PartitionCodes,
    (key, mode): (ApiKey, Mode),
    expected: usize,
) -> Result<(Code, String)> {
    match reply.codes().max_by_key(|(.., code)| error_action(key, *code, mode)) {
        Some((topic, partition, code)) if code != Code::NONE => {
            Ok((code, format!("partition {partition} of topic {}", printable(topic.as_bytes()))))
        }
        _ if reply.codes().count() == expected => Ok((Code::NONE, String::new())),
        _ => {
            let message = format!("the reply to {key:?} does not answer for each partition");
            Err(Error::new(ErrorKind::Protocol, message))
        }
    }
}
