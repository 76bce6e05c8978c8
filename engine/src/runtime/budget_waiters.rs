//! Sends that wait for memory, first come first served.
//!
//! There is a queue for each broker, so that those who wait for a stalled one hold up nobody else.
//! A send joins the queue in which its key already waits, if there is one: the key's broker may
//! have changed meanwhile, and its records must stay in order.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::task::Waker;

use super::sync::Wakeups;
use crate::producer::partitioner::Route;

/// A topic's index and a route: records that share both must not pass each other.
pub type OrderKey = (u32, Route);

#[derive(Clone, Copy)]
pub struct QueuePosition {
    queue: i32,
    number: u64,
    key: OrderKey,
}

#[derive(Default)]
pub struct BudgetWaiters {
    queues: BTreeMap<i32, BTreeMap<u64, Option<Waker>>>,
    /// Each key's queue, and how many of it wait there.
    keys: BTreeMap<OrderKey, (i32, usize)>,
    next_number: u64,
}

impl BudgetWaiters {
    pub fn is_empty(&self) -> bool {
        self.queues.is_empty()
    }

    pub fn is_turn_of(&self, position: Option<QueuePosition>, broker: i32, key: OrderKey) -> bool {
        match position {
            Some(position) => self.queues[&position.queue].keys().next() == Some(&position.number),
            None => !self.queues.contains_key(&broker) && !self.keys.contains_key(&key),
        }
    }

    pub fn join(&mut self, broker: i32, key: OrderKey, waker: &Waker) -> QueuePosition {
        let (queue, waiting) = self.keys.entry(key).or_insert((broker, 0));
        *waiting += 1;
        self.next_number += 1;
        let position = QueuePosition { queue: *queue, number: self.next_number, key };
        self.watch(position, waker);
        position
    }

    pub fn watch(&mut self, position: QueuePosition, waker: &Waker) {
        self.queues.entry(position.queue).or_default().insert(position.number, Some(waker.clone()));
    }

    pub fn leave(&mut self, position: QueuePosition, wakeups: &mut Wakeups) {
        if let Entry::Occupied(mut key) = self.keys.entry(position.key) {
            key.get_mut().1 -= 1;
            if key.get().1 == 0 {
                key.remove();
            }
        }
        if let Entry::Occupied(mut queue) = self.queues.entry(position.queue) {
            queue.get_mut().remove(&position.number);
            match queue.get_mut().values_mut().next() {
                Some(first) => wakeups.add(first.take()),
                None => drop(queue.remove()),
            }
        }
    }

    pub fn wake_first(&mut self, wakeups: &mut Wakeups) {
        wakeups.add(self.queues.values_mut().filter_map(|queue| queue.values_mut().next()?.take()));
    }

    pub fn wake_all(&mut self, wakeups: &mut Wakeups) {
        wakeups
            .add(self.queues.values_mut().flat_map(BTreeMap::values_mut).filter_map(Option::take));
    }
}
