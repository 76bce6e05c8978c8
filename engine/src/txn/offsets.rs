//! What a transaction has consumed: the offsets to commit with it, or to go back to.

use std::collections::BTreeMap;

use crate::metadata::check_name;
use crate::{Error, ErrorKind, Result};

const LONGEST_ID: usize = i16::MAX as usize;

/// The consumer group, and the member of it, whose offsets a transaction commits.
///
/// Take it from the consumer afresh for each transaction. With the member's generation, the broker
/// refuses the offsets of a consumer whose partitions have gone to another.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupMetadata {
    /// The group's id.
    pub group_id: String,
    /// The group's generation, or the member's epoch in the newer group protocol. -1 for none.
    pub generation: i32,
    /// The id that the broker gave the consumer. Empty for none.
    pub member_id: String,
    /// The consumer's `group.instance.id`, if it is a static member.
    pub instance_id: Option<String>,
}

impl GroupMetadata {
    /// A group with no member named. That suits a consumer that assigns its own partitions.
    pub fn new(group_id: impl Into<String>) -> Self {
        let group_id = group_id.into();
        Self { group_id, generation: -1, member_id: String::new(), instance_id: None }
    }

    /// Names the member, so that its offsets are refused once the group has moved on.
    #[must_use]
    pub fn member(self, generation: i32, member_id: impl Into<String>) -> Self {
        Self { generation, member_id: member_id.into(), ..self }
    }

    /// Names the instance of a static member.
    #[must_use]
    pub fn instance(self, instance_id: impl Into<String>) -> Self {
        Self { instance_id: Some(instance_id.into()), ..self }
    }

    pub(super) fn names_member(&self) -> bool {
        self.generation >= 0 || !self.member_id.is_empty() || self.instance_id.is_some()
    }
}

/// Where to move a consumer after an abort, so that nothing is skipped or processed twice.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Seek {
    /// The input topic.
    pub topic: String,
    /// The input partition.
    pub partition: u32,
    /// Where to read from next.
    pub to: SeekTo,
}

/// A place in an input partition. It will gain no variant, since a wildcard arm would skip a seek.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SeekTo {
    /// The first offset that the transaction noted with `consumed`.
    Offset(i64),
    /// The group's committed offset. `send_offsets` tells where input ended, not where it began.
    Committed,
}

pub type ByPartition<T> = BTreeMap<String, BTreeMap<u32, T>>;

/// The next offsets to read, for one group (KIP-447).
pub struct GroupOffsets {
    pub group: GroupMetadata,
    pub positions: ByPartition<i64>,
}

#[derive(Default)]
pub struct ConsumedOffsets {
    /// The first and last offsets.
    consumed: ByPartition<(i64, i64)>,
    /// Every partition whose position was given.
    given: ByPartition<()>,
    pub to_commit: Vec<GroupOffsets>,
}

impl ConsumedOffsets {
    pub fn consume(&mut self, topic: &str, partition: u32, offset: i64) -> Result<()> {
        if !(0..i64::MAX).contains(&offset) {
            return Err(misuse(format!("{offset} is not the offset of a record in topic {topic}")));
        }
        let range = partitions(&mut self.consumed, topic, partition)?.entry(partition);
        let (first, last) = range.or_insert((offset, offset));
        (*first, *last) = (offset.min(*first), offset.max(*last));
        Ok(())
    }

    /// Negative positions are a consumer's way to say that it has none.
    pub fn position(
        &mut self,
        group: &GroupMetadata,
        (topic, partition, position): (&str, u32, i64),
    ) -> Result<()> {
        if position < 0 {
            return Ok(());
        }
        partitions(&mut self.given, topic, partition)?.insert(partition, ());
        let ids = [&group.group_id, &group.member_id].into_iter().chain(&group.instance_id);
        if group.group_id.is_empty() || ids.map(String::len).any(|len| len > LONGEST_ID) {
            return Err(misuse("the group id is empty, or an id is over 32,767 bytes".into()));
        }
        let known = self.to_commit.iter().position(|offsets| offsets.group == *group);
        let at = known.unwrap_or_else(|| {
            self.to_commit.push(GroupOffsets { group: group.clone(), positions: BTreeMap::new() });
            self.to_commit.len() - 1
        });
        partitions(&mut self.to_commit[at].positions, topic, partition)?
            .insert(partition, position);
        Ok(())
    }

    /// Turns what was consumed into positions. Without a group, each partition must have had one.
    pub fn prepare_commit(&mut self, group: Option<&GroupMetadata>) -> Result<()> {
        for (topic, partitions) in self.consumed.clone() {
            for (partition, (_, last)) in partitions {
                let is_given =
                    || self.given.get(&topic).is_some_and(|p| p.contains_key(&partition));
                match group {
                    Some(group) => self.position(group, (&topic, partition, last + 1))?,
                    None if is_given() => {}
                    None => {
                        let advice = "but commit() would not move its offset: use commit_with";
                        return Err(misuse(format!("input from {topic} was noted, {advice}")));
                    }
                }
            }
        }
        Ok(())
    }

    pub fn rewind(&self) -> Vec<Seek> {
        let mut seeks = BTreeMap::new();
        for (topic, partitions) in &self.given {
            seeks.extend(partitions.keys().map(|index| ((topic, *index), SeekTo::Committed)));
        }
        for (topic, partitions) in &self.consumed {
            seeks
                .extend(partitions.iter().map(|(i, range)| ((topic, *i), SeekTo::Offset(range.0))));
        }
        let seek = |((topic, partition), to): ((&String, _), _)| Seek {
            topic: topic.clone(),
            partition,
            to,
        };
        seeks.into_iter().map(seek).collect()
    }
}

/// Allocates and checks the name only for a topic's first record.
fn partitions<'a, T>(
    all: &'a mut ByPartition<T>,
    topic: &str,
    partition: u32,
) -> Result<&'a mut BTreeMap<u32, T>> {
    if i32::try_from(partition).is_err() {
        return Err(misuse(format!("{partition} is not a partition of topic {topic}")));
    }
    if !all.contains_key(topic) {
        check_name(topic)?;
        all.insert(topic.into(), BTreeMap::new());
    }
    Ok(all.get_mut(topic).expect("inserted above"))
}

fn misuse(message: String) -> Error {
    Error::new(ErrorKind::Misuse, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn consumed_input_commits_one_past_its_last_record_and_rewinds_to_its_first() {
        let (mut offsets, group) = (ConsumedOffsets::default(), GroupMetadata::new("g"));
        for offset in [41, 40, 43] {
            offsets.consume("in", 0, offset).unwrap();
        }
        offsets.position(&group, ("in", 1, 7)).unwrap();
        offsets.position(&group, ("in", 2, -1001)).unwrap();
        assert_eq!(offsets.prepare_commit(None).unwrap_err().kind(), ErrorKind::Misuse);
        offsets.prepare_commit(Some(&group)).unwrap();
        assert_eq!(offsets.to_commit[0].positions["in"], BTreeMap::from([(0, 44), (1, 7)]));
        let rewind: Vec<_> =
            offsets.rewind().iter().map(|seek| (seek.partition, seek.to)).collect();
        assert_eq!(rewind, [(0, SeekTo::Offset(40)), (1, SeekTo::Committed)]);
    }
}
