//! Which partitions are ready for each broker, and which are backing off.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};

use smallvec::SmallVec;

use super::partition::{Partition, WaitsFor};
use super::partitions::Partitions;
use crate::metadata::TopicPartition;
use crate::network::Context;
use crate::time::Time;

/// Its queues may hold a partition that has moved on, which the partition's `waits_for` tells.
#[derive(Default)]
pub struct PartitionScheduler {
    backing_off: BinaryHeap<Reverse<(Time, TopicPartition)>>,
    ready: BTreeMap<i32, ReadyQueue>,
}

/// The partitions with a batch for one broker.
pub struct ReadyQueue {
    node: i32,
    /// Those whose batch can still grow, and those that would gain nothing by waiting.
    queues: [VecDeque<Queued>; 2],
    /// None of those that can grow stops lingering before this.
    due: Time,
}

struct Queued {
    since: Time,
    tp: TopicPartition,
    /// The end of its linger.
    due: Time,
}

impl PartitionScheduler {
    pub fn set_backoff(&mut self, cx: &mut Context, partition: &mut Partition, until: Time) {
        if partition.waits_for != WaitsFor::Backoff(until) {
            partition.waits_for = WaitsFor::Backoff(until);
            self.backing_off.push(Reverse((until, partition.tp)));
        }
        cx.wake_by(until);
    }

    /// `due` is the end of its linger, or `None` if its batch is full.
    pub fn set_ready(&mut self, partition: &mut Partition, due: Option<Time>, now: Time) {
        let (node, is_full) = (partition.leader(), due.is_none());
        let empty = || ReadyQueue { node, queues: Default::default(), due: Time::NEVER };
        let queue = self.ready.entry(node).or_insert_with(empty);
        let since = match partition.waits_for {
            WaitsFor::Broker(was, _)
                if was == (node, is_full) && due.is_none_or(|due| due >= queue.due) =>
            {
                return;
            }
            WaitsFor::Broker(was, since) if was == (node, is_full) => since,
            _ => now,
        };
        partition.waits_for = WaitsFor::Broker((node, is_full), since);
        let due = due.unwrap_or(Time::NEVER);
        queue.queues[usize::from(is_full)].push_back(Queued { since, tp: partition.tp, due });
        queue.due = queue.due.min(due);
    }

    pub fn ready_brokers(&self) -> SmallVec<[i32; 8]> {
        let waiting = self.ready.values().filter(|it| it.queues.iter().any(|it| !it.is_empty()));
        waiting.map(|queue| queue.node).collect()
    }

    pub fn ready(&mut self, node: i32) -> &mut ReadyQueue {
        self.ready.get_mut(&node).expect("a broker with a queue")
    }

    pub fn trim(&mut self) {
        self.backing_off.shrink_to_fit();
        self.ready.values_mut().flat_map(|it| &mut it.queues).for_each(VecDeque::shrink_to_fit);
    }

    /// Ends the linger of every partition that is ready.
    pub fn send_now(&mut self) {
        for ReadyQueue { queues: [growing, _], due, .. } in self.ready.values_mut() {
            growing.iter_mut().for_each(|queued| queued.due = Time::AT_ONCE);
            *due = Time::AT_ONCE;
        }
    }

    /// Has the partitions reviewed whose backoff has ended.
    pub fn end_backoffs(&mut self, cx: &mut Context, partitions: &mut Partitions) {
        while let Some(&Reverse((until, tp))) = self.backing_off.peek() {
            if partitions.get(tp).is_some_and(|it| it.waits_for == WaitsFor::Backoff(until)) {
                if !cx.is_due(until) {
                    return;
                }
                partitions.change(tp).waits_for = WaitsFor::Event;
            }
            self.backing_off.pop();
        }
    }
}

impl ReadyQueue {
    fn first(&mut self, partitions: &Partitions, is_full: bool) -> Option<(Time, TopicPartition)> {
        let queue = &mut self.queues[usize::from(is_full)];
        while let Some(&Queued { since, tp, .. }) = queue.front() {
            let here = WaitsFor::Broker((self.node, is_full), since);
            if partitions.get(tp).is_some_and(|partition| partition.waits_for == here) {
                return Some((since, tp));
            }
            queue.pop_front();
        }
        None
    }

    /// When a request is due, if any partition is ready, and whether one has a full batch.
    pub fn due(&mut self, partitions: &Partitions, now: Time) -> Option<(Time, bool)> {
        let [growing, full] = [false, true].map(|is_full| self.first(partitions, is_full));
        let dues = || self.queues[0].iter().map(|queued| queued.due);
        if growing.is_none() || self.due <= now && dues().all(|due| due > now) {
            self.due = dues().min().unwrap_or(Time::NEVER);
        }
        full.map(|_| (Time::AT_ONCE, true)).or(growing.map(|_| (self.due, false)))
    }

    /// The partition that has waited longest. One whose batch can grow counts only if it came
    /// before this time. It stays until its `waits_for` is changed.
    pub fn next(
        &mut self,
        partitions: &Partitions,
        growing_before: Time,
    ) -> Option<TopicPartition> {
        let growing = self.first(partitions, false).filter(|(since, _)| *since < growing_before);
        growing.into_iter().chain(self.first(partitions, true)).min().map(|(_, tp)| tp)
    }
}
