//! A sender's partitions. Each that is lent for a change is queued for review, so none is missed.

use std::collections::VecDeque;
use std::mem;

use slab::Slab;

use super::partition::{Partition, WaitsFor};
use super::partition_map::PartitionMap;
use crate::metadata::TopicPartition;

#[derive(Default)]
pub struct Partitions {
    all: PartitionMap<Box<TrackedPartition>>,
    changed: VecDeque<TopicPartition>,
    /// Those that had unsettled batches at their last review.
    active: Slab<TopicPartition>,
    /// The size of their compressed copies then.
    pub copies: usize,
}

struct TrackedPartition {
    partition: Partition,
    is_changed: bool,
    /// Its key among the active, and its part of the copies.
    active: Option<usize>,
    copies: usize,
}

/// Which partitions to change.
#[derive(Clone, Copy)]
pub enum Selection {
    All,
    OfTopic(u32),
    /// Those with batches, which are few among many.
    Active,
}

impl Partitions {
    pub fn get(&self, tp: TopicPartition) -> Option<&Partition> {
        Some(&self.all.get(tp)?.partition)
    }

    pub fn is_idle(&self) -> bool {
        self.active.is_empty()
    }

    pub fn insert(&mut self, partition: Partition) {
        let slot = self.all.slot(partition.tp);
        let tracked = TrackedPartition { partition, is_changed: false, active: None, copies: 0 };
        *slot = Some(Box::new(tracked));
    }

    /// They must have no batches, but may have had some at their last review.
    pub fn remove_topic(&mut self, topic: u32) {
        for tracked in self.all.of_topic(topic) {
            debug_assert_eq!(tracked.partition.unsettled(), 0);
            tracked.active.inspect(|key| _ = self.active.remove(*key));
            self.copies -= tracked.copies;
        }
        self.all.remove_topic(topic);
    }

    pub fn trim(&mut self) {
        self.changed.shrink_to_fit();
        self.active.shrink_to_fit();
    }

    pub fn change(&mut self, tp: TopicPartition) -> &mut Partition {
        let tracked = self.all.get_mut(tp).expect("a known partition");
        if !mem::replace(&mut tracked.is_changed, true) {
            self.changed.push_back(tp);
        }
        &mut tracked.partition
    }

    /// Takes it out of the scheduler's queues until it is next changed, and gives its place there.
    pub fn dequeue(&mut self, tp: TopicPartition) -> (&Partition, WaitsFor) {
        let partition = &mut self.all.get_mut(tp).expect("a known partition").partition;
        let place = mem::replace(&mut partition.waits_for, WaitsFor::Event);
        (partition, place)
    }

    pub fn select(&self, selection: Selection) -> Vec<TopicPartition> {
        let mut selected = Vec::new();
        match selection {
            Selection::All => selected.extend(self.all.values().map(|it| it.partition.tp)),
            Selection::OfTopic(topic) => {
                selected.extend(self.all.of_topic(topic).map(|it| it.partition.tp));
            }
            Selection::Active => {
                let is_new = |tp: &&_| self.all.get(**tp).is_some_and(|it| it.active.is_none());
                let active = self.active.iter().map(|(_, tp)| tp);
                selected.extend(active.chain(self.changed.iter().filter(is_new)));
            }
        }
        selected
    }

    pub fn change_all(&mut self, selection: Selection, mut change: impl FnMut(&mut Partition)) {
        self.select(selection).into_iter().for_each(|tp| change(self.change(tp)));
    }

    pub fn review_changed(&mut self, mut review: impl FnMut(&mut Partition)) {
        while let Some(tp) = self.changed.pop_front() {
            let Some(tracked) = self.all.get_mut(tp) else { continue };
            let TrackedPartition { partition, is_changed, active, copies } = &mut **tracked;
            if !mem::take(is_changed) || partition.unsettled() == 0 && active.is_none() {
                continue;
            }
            review(partition);
            let sent = partition.in_flight.batches().map(|sent| &sent.batch);
            let own = sent.chain(&partition.unsent.taken).flat_map(|batch| &batch.compressed);
            let own = own.map(|copy| copy.len()).sum();
            self.copies = self.copies + own - mem::replace(copies, own);
            if partition.unsettled() > 0 {
                active.get_or_insert_with(|| self.active.insert(tp));
            } else if let Some(key) = active.take() {
                self.active.remove(key);
                partition.trim();
            }
        }
        // Or a visit would pass over every key that was ever used.
        if self.active.is_empty() {
            self.active.clear();
        }
    }
}
