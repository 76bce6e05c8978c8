//! Which partitions are ready for each broker, and which are backing off.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};

use smallvec::SmallVec;

use super::partition_map::PartitionMap;
use crate::metadata::TopicPartition;
use crate::network::Context;
use crate::time::Time;

#[derive(Default)]
pub struct PartitionScheduler {
    /// The queues may hold a partition that has moved on, and this tells.
    waits: PartitionMap<WaitsFor>,
    backing_off: BinaryHeap<Reverse<(Time, TopicPartition)>>,
    pub ready: BTreeMap<i32, ReadyQueue>,
}

/// A partition with neither waits for a batch, an answer or a message.
#[derive(Clone, Copy, PartialEq)]
enum WaitsFor {
    Backoff(Time),
    Broker(i32),
}

/// The partitions with a batch for one broker.
pub struct ReadyQueue {
    /// The longest waiting first.
    pub partitions: VecDeque<TopicPartition>,
    /// When the first of them stops lingering.
    pub due: Time,
    /// One of them is worth sending before the outstanding request is answered.
    pub has_full: bool,
}

impl PartitionScheduler {
    pub fn set_idle(&mut self, tp: TopicPartition) {
        *self.waits.slot(tp) = None;
    }

    pub fn remove_topic(&mut self, topic: u32) {
        self.waits.remove_topic(topic);
    }

    pub fn set_backoff(&mut self, cx: &mut Context, tp: TopicPartition, until: Time) {
        if self.moves(tp, WaitsFor::Backoff(until)) {
            self.backing_off.push(Reverse((until, tp)));
        }
        cx.wake_by(until);
    }

    pub fn set_ready(&mut self, tp: TopicPartition, node: i32, due: Time, is_full: bool) {
        let moves = self.moves(tp, WaitsFor::Broker(node));
        let empty = || ReadyQueue { partitions: VecDeque::new(), due, has_full: false };
        let queue = self.ready.entry(node).or_insert_with(empty);
        if moves {
            queue.partitions.push_back(tp);
        }
        (queue.due, queue.has_full) = (queue.due.min(due), queue.has_full || is_full);
    }

    fn moves(&mut self, tp: TopicPartition, to: WaitsFor) -> bool {
        self.waits.slot(tp).replace(to) != Some(to)
    }

    pub fn ready_brokers(&self) -> SmallVec<[i32; 8]> {
        let waiting = self.ready.iter().filter(|(_, queue)| !queue.partitions.is_empty());
        waiting.map(|(node, _)| *node).collect()
    }

    /// Ends the linger of every partition that is ready.
    pub fn send_now(&mut self) {
        let waiting = self.ready.values_mut().filter(|queue| !queue.partitions.is_empty());
        waiting.for_each(|queue| queue.due = Time(0));
    }

    /// Empties the broker's queue. Its partitions are idle until they are scheduled again.
    pub fn drain_ready(&mut self, node: i32) -> impl Iterator<Item = TopicPartition> {
        let queue = self.ready.get_mut(&node).expect("a broker with a queue");
        (queue.due, queue.has_full) = (Time::NEVER, false);
        let waits = &mut self.waits;
        queue.partitions.drain(..).filter(move |tp| leaves(waits, *tp, WaitsFor::Broker(node)))
    }

    /// Gives a partition whose backoff has ended.
    pub fn pop_due(&mut self, cx: &mut Context) -> Option<TopicPartition> {
        loop {
            let Reverse((until, tp)) = *self.backing_off.peek()?;
            if self.waits.get(tp) == Some(&WaitsFor::Backoff(until)) && !cx.is_due(until) {
                return None;
            }
            self.backing_off.pop();
            if leaves(&mut self.waits, tp, WaitsFor::Backoff(until)) {
                return Some(tp);
            }
        }
    }
}

fn leaves(waits: &mut PartitionMap<WaitsFor>, tp: TopicPartition, queue: WaitsFor) -> bool {
    waits.get(tp) == Some(&queue) && waits.slot(tp).take().is_some()
}
