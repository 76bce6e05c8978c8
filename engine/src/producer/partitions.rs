//! A sender's partitions. Each that is lent for a change is queued for review, so none is missed.

use std::collections::VecDeque;
use std::mem;

use super::partition::Partition;
use super::partition_map::PartitionMap;
use crate::metadata::TopicPartition;

#[derive(Default)]
pub struct Partitions {
    all: PartitionMap<Option<Box<TrackedPartition>>>,
    changed: VecDeque<TopicPartition>,
    /// The batches of all partitions as last reviewed, and the size of their compressed copies.
    pub unsettled: usize,
    pub copies: usize,
}

struct TrackedPartition {
    partition: Partition,
    is_changed: bool,
    /// Its part in the two sums.
    counted: (usize, usize),
}

impl Partitions {
    pub fn get(&self, tp: TopicPartition) -> Option<&Partition> {
        Some(&self.all.of_topic(tp.topic).get(tp.index as usize)?.as_ref()?.partition)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Partition> {
        self.all.values().flatten().map(|tracked| &tracked.partition)
    }

    pub fn insert(&mut self, partition: Partition) {
        let entry = self.all.entry(partition.tp);
        *entry = Some(Box::new(TrackedPartition { partition, is_changed: false, counted: (0, 0) }));
    }

    pub fn change(&mut self, tp: TopicPartition) -> &mut Partition {
        let tracked = self.all.entry(tp).as_mut().expect("a known partition");
        if !mem::replace(&mut tracked.is_changed, true) {
            self.changed.push_back(tp);
        }
        &mut tracked.partition
    }

    /// Changes those of one topic, or of all.
    pub fn change_all(&mut self, topic: Option<u32>, mut change: impl FnMut(&mut Partition)) {
        let tp = |tracked: &Option<Box<TrackedPartition>>| Some(tracked.as_ref()?.partition.tp);
        let all: Vec<_> = match topic {
            Some(topic) => self.all.of_topic(topic).iter().filter_map(tp).collect(),
            None => self.all.values().filter_map(tp).collect(),
        };
        all.into_iter().for_each(|tp| change(self.change(tp)));
    }

    /// Has it reviewed before those that are queued already.
    pub fn review_first(&mut self, tp: TopicPartition) {
        self.change(tp);
        self.changed.push_front(tp);
    }

    pub fn review_changed(&mut self, mut review: impl FnMut(&mut Partition)) {
        while let Some(tp) = self.changed.pop_front() {
            let tracked = self.all.entry(tp).as_mut().expect("a known partition");
            let TrackedPartition { partition, is_changed, counted } = &mut **tracked;
            if !mem::take(is_changed) || partition.unsettled() + counted.0 == 0 {
                continue;
            }
            review(partition);
            let sent = partition.in_flight.batches().map(|sent| &sent.batch);
            let copies = sent.chain(&partition.unsent.taken).flat_map(|batch| &batch.compressed);
            let now = (partition.unsettled(), copies.map(|copy| copy.len()).sum());
            self.unsettled = self.unsettled + now.0 - counted.0;
            self.copies = self.copies + now.1 - counted.1;
            *counted = now;
        }
    }
}
