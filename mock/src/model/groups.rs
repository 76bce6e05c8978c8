//! The group coordinator: membership as the test sets it, and offsets.

use std::collections::BTreeMap;

use super::producer_id::ProducerIdAndEpoch;
use crate::wire::Code;

const MAX_GROUPS: usize = 100_000;

pub(crate) type GroupOffsets = BTreeMap<(String, i32), OffsetAndMetadata>;

#[derive(Clone)]
pub(crate) struct OffsetAndMetadata {
    pub offset: i64,
    pub leader_epoch: i32,
    pub metadata: String,
}

#[derive(Default)]
pub(crate) struct GroupCoordinator(BTreeMap<String, Group>);

#[derive(Default)]
pub(crate) struct Group {
    pub generation: i32,
    /// Each member's id, and its instance id if it is static.
    pub members: BTreeMap<String, Option<String>>,
    pub committed: GroupOffsets,
    /// By producer id, until its transaction ends.
    pending: BTreeMap<i64, GroupOffsets>,
    /// The epoch of each producer's last marker.
    epochs: BTreeMap<i64, i16>,
}

impl GroupCoordinator {
    pub fn get(&self, name: &str) -> Option<&Group> {
        self.0.get(name)
    }

    pub fn entry(&mut self, name: &str) -> &mut Group {
        self.0.entry(name.to_owned()).or_default()
    }

    pub fn end_transaction(&mut self, name: &str, producer: ProducerIdAndEpoch, commit: bool) {
        let Some(group) = self.0.get_mut(name) else { return };
        group.epochs.insert(producer.id, producer.epoch);
        if let Some(offsets) = group.pending.remove(&producer.id).filter(|_| commit) {
            group.committed.extend(offsets);
        }
    }

    /// Fences a consumer that is no longer a member (KIP-447).
    pub fn check_member(
        &self,
        name: &str,
        generation: i32,
        member: &str,
        instance: Option<&str>,
    ) -> Result<(), Code> {
        let Some(group) = self.get(name) else {
            return match generation {
                0.. => Err(Code::IllegalGeneration),
                _ if self.0.len() >= MAX_GROUPS => Err(Code::PolicyViolation),
                _ => Ok(()),
            };
        };
        if generation < 0 && (group.members.is_empty() || member.is_empty() && instance.is_none()) {
            return Ok(());
        }
        if instance.is_some() {
            let holder = group.members.iter().find(|(_, held)| held.as_deref() == instance);
            if holder.ok_or(Code::UnknownMemberId)?.0 != member {
                return Err(Code::FencedInstanceId);
            }
        }
        if !group.members.contains_key(member) {
            return Err(Code::UnknownMemberId);
        }
        if generation == group.generation { Ok(()) } else { Err(Code::IllegalGeneration) }
    }
}

impl Group {
    pub fn add_pending(
        &mut self,
        producer: ProducerIdAndEpoch,
        offsets: GroupOffsets,
    ) -> Result<(), Code> {
        if self.epochs.get(&producer.id).is_some_and(|epoch| producer.epoch < *epoch) {
            return Err(Code::InvalidProducerEpoch);
        }
        self.pending.entry(producer.id).or_default().extend(offsets);
        Ok(())
    }

    pub fn is_pending(&self, partition: &(String, i32)) -> bool {
        self.pending.values().any(|offsets| offsets.contains_key(partition))
    }
}
