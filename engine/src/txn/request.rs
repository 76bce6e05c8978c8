//! The coordinator task's five requests: how each is sent, and what its answer comes to.

use std::ops::RangeInclusive;

use super::coordinator::CoordinatorClient;
use super::transaction::Transaction;
use crate::network::Context;
use crate::network::control::RawReply;
use crate::protocol::error_action::{ErrorAction, Mode, error_action};
use crate::protocol::{
    AddOffsetsToTxn, AddPartitionsToTxn, ApiKey, Code, CommittedOffset, CoordinatorKind, EndTxn,
    InitProducerId, PartitionCodes, ProducerIdAndEpoch, Request, TxnOffsetCommit, V2_FROM,
};
use crate::runtime::hub::Hub;
use crate::security::shown_id;
use crate::{Error, ErrorKind};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TxnRequest {
    /// With the identity to bump, or with none to take over the transactional id.
    Init(ProducerIdAndEpoch),
    /// So many from the front of those that wait.
    AddPartitions(usize),
    /// For the group at this index.
    AddOffsets(usize),
    CommitOffsets(usize),
    /// Adds what the transaction has already, to learn whether the epoch is still ours.
    Verify,
    End {
        commit: bool,
    },
}

/// An answer, reduced to its weightiest code.
pub enum Verdict {
    /// With the identity that it gave, or none.
    Accepted(ProducerIdAndEpoch),
    Refused(ErrorAction, Error),
}

impl TxnRequest {
    pub fn addressee(self) -> CoordinatorKind {
        match self {
            Self::CommitOffsets(_) => CoordinatorKind::Group,
            _ => CoordinatorKind::Transaction,
        }
    }

    fn on_the_wire(self, transaction: Option<&Transaction>) -> Self {
        match (self, transaction.and_then(|transaction| transaction.first_partition)) {
            (Self::Verify, Some(_)) => Self::AddPartitions(1),
            (Self::Verify, None) => Self::AddOffsets(0),
            _ => self,
        }
    }

    /// Tells whether the request was sent.
    pub fn send(
        self,
        cx: &mut Context,
        hub: &Hub,
        call: &mut CoordinatorClient,
        transaction: Option<&Transaction>,
    ) -> Result<bool, Error> {
        let transactional_id = hub.transactional_id.as_deref().expect("a transactional producer");
        if let Self::Init(identity) = self {
            let timeout = hub.settings.transaction_timeout;
            let request =
                InitProducerId { transactional_id: Some(transactional_id), timeout, identity };
            return call.ask(cx, hub, transactional_id, (&request, InitProducerId::VERSIONS));
        }
        let transaction = transaction.expect("every other request is a transaction's");
        let (scope, is_v2) = (&transaction.scope, transaction.is_v2());
        let identity = scope.session.identity;
        match self.on_the_wire(Some(transaction)) {
            Self::Init(_) | Self::Verify => unreachable!("handled above"),
            Self::AddPartitions(count) => {
                let keys = match self {
                    Self::Verify => transaction.first_partition.as_slice(),
                    _ => &transaction.to_add[..count],
                };
                let topics: Vec<_> = keys.iter().map(|key| hub.topic_at(key.topic)).collect();
                let names = topics.iter().map(|topic| &*topic.name);
                let partitions: Vec<_> =
                    names.zip(keys.iter().map(|key| key.index as i32)).collect();
                let request =
                    AddPartitionsToTxn { transactional_id, identity, partitions: &partitions };
                call.ask(cx, hub, transactional_id, (&request, AddPartitionsToTxn::VERSIONS))
            }
            Self::AddOffsets(group) => {
                let group_id = &scope.inputs.lock().to_commit[group].group.group_id;
                let request = AddOffsetsToTxn { transactional_id, identity, group_id };
                call.ask(cx, hub, transactional_id, (&request, AddOffsetsToTxn::VERSIONS))
            }
            Self::CommitOffsets(group) => {
                let wanted = &scope.inputs.lock().to_commit[group];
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
                call.ask(cx, hub, request.group_id, (&request, versions::<TxnOffsetCommit>(is_v2)))
            }
            Self::End { commit } => {
                let request = EndTxn { transactional_id, identity, commit };
                call.ask(cx, hub, transactional_id, (&request, versions::<EndTxn>(is_v2)))
            }
        }
    }

    /// An error means that the answer could not be read, so the request counts as lost.
    pub fn read(
        self,
        cx: &mut Context,
        hub: &Hub,
        (call, answer): (&mut CoordinatorClient, &RawReply),
        transaction: Option<&Transaction>,
    ) -> Result<Verdict, Error> {
        let mode = transaction.map_or(Mode::TransactionV1, |txn| txn.scope.session.mode);
        let contact = &mut call.contact;
        let group = |at: usize| {
            let inputs = transaction.expect("offsets are a transaction's").scope.inputs.lock();
            let wanted = &inputs.to_commit[at];
            (wanted.group.group_id.clone(), wanted.positions.values().map(|all| all.len()).sum())
        };
        let (key, code, identity, doing) = match self.on_the_wire(transaction) {
            Self::Verify => unreachable!("it is sent as an add"),
            Self::Init(_) => {
                let reply = contact.read::<InitProducerId>(cx, answer)?;
                (ApiKey::InitProducerId, reply.code, reply.identity, "initialising".into())
            }
            Self::AddPartitions(count) => {
                let reply = contact.read::<AddPartitionsToTxn>(cx, answer)?;
                let (code, place) = weightiest(&reply, (ApiKey::AddPartitionsToTxn, mode), count)?;
                (
                    ApiKey::AddPartitionsToTxn,
                    code,
                    ProducerIdAndEpoch::NONE,
                    format!("adding {place}"),
                )
            }
            Self::AddOffsets(at) => {
                let reply = contact.read::<AddOffsetsToTxn>(cx, answer)?;
                let doing = format!("adding group {:?}", group(at).0);
                (ApiKey::AddOffsetsToTxn, reply.code, ProducerIdAndEpoch::NONE, doing)
            }
            Self::CommitOffsets(at) => {
                let (reply, (group, count)) =
                    (contact.read::<TxnOffsetCommit>(cx, answer)?, group(at));
                let (code, place) = weightiest(&reply, (ApiKey::TxnOffsetCommit, mode), count)?;
                let doing = format!("sending the offset of group {group:?} in {place}");
                (ApiKey::TxnOffsetCommit, code, ProducerIdAndEpoch::NONE, doing)
            }
            Self::End { commit } => {
                let reply = contact.read::<EndTxn>(cx, answer)?;
                let doing = if commit { "committing" } else { "aborting" };
                (ApiKey::EndTxn, reply.code, reply.identity, doing.into())
            }
        };
        let id = shown_id(hub.transactional_id.as_deref().unwrap_or_default());
        Ok(match error_action(key, code, mode) {
            ErrorAction::Done => Verdict::Accepted(identity),
            remedy => Verdict::Refused(
                remedy,
                code.error(format_args!("{doing} for transactional id {id:?}")),
            ),
        })
    }
}

fn versions<R: Request>(is_v2: bool) -> RangeInclusive<i16> {
    if is_v2 { V2_FROM..=*R::VERSIONS.end() } else { *R::VERSIONS.start()..=V2_FROM - 1 }
}

/// A partition that is missing from the reply is no success.
fn weightiest(
    reply: &PartitionCodes,
    (key, mode): (ApiKey, Mode),
    expected: usize,
) -> Result<(Code, String), Error> {
    match reply.codes().max_by_key(|(.., code)| error_action(key, *code, mode)) {
        Some((topic, partition, code)) if code != Code::NONE => Ok((
            code,
            format!(
                "partition {partition} of topic {}",
                crate::protocol::printable(topic.as_bytes())
            ),
        )),
        _ if reply.codes().count() == expected => Ok((Code::NONE, String::new())),
        _ => {
            let message = format!("the reply to {key:?} does not answer for each partition");
            Err(Error::new(ErrorKind::Protocol, message))
        }
    }
}
