//! The shard's partitions, each filed under what it waits for.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};
use std::time::Duration;

use super::common::Common;
use super::in_flight::Next;
use super::partition::Partition;
use super::produce::Tag;
use super::request_limit::RequestLimit;
use crate::Address;
use crate::network::{BrokerConnection, Context};
use crate::protocol::Code;
use crate::protocol::error_action::ErrorAction;
use crate::runtime::exit::out_of_reach;
use crate::runtime::sync::Ordering::{Acquire, Relaxed};
use crate::runtime::topic::PartitionKey;
use crate::time::Time;

/// How often a process that is exiting looks for a leader: enough for an election.
const LOOK_UPS_AT_EXIT: u32 = 6;

/// Between the first connections of one shard and the next, for brokers that limit their rate.
const STAGGER: Duration = Duration::from_millis(2);

#[derive(Default)]
pub struct PartitionScheduler {
    pub partitions: Partitions,
    pub brokers: BTreeMap<i32, Broker>,
    resting: BinaryHeap<Reverse<(Time, PartitionKey)>>,
    /// Not yet added to the transaction.
    held: Vec<PartitionKey>,
    /// Batches in all partitions.
    pub load: usize,
    /// Batches opened until then do not linger.
    pub hurried_until: Time,
}

/// By topic and index.
#[derive(Default)]
pub struct Partitions(Vec<Vec<Option<Box<Filed>>>>);

pub struct Filed {
    pub partition: Partition,
    place: Place,
    load: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// Idle, or waiting for an answer.
    Nowhere,
    Held,
    Resting(Time),
    Ready(i32),
}

pub struct Broker {
    pub address: Address,
    pub link: BrokerConnection<Tag>,
    pub limit: RequestLimit,
    /// A look-up that was sent before this may be of a cluster that has been rebuilt since.
    pub trusts_look_ups_from: Time,
    /// Partitions with a batch to send, the longest waiting first.
    pub ready: VecDeque<PartitionKey>,
    /// When the first of them stops lingering.
    pub due: Time,
    /// One of them is worth sending before the outstanding request is answered.
    pub has_full: bool,
}

impl Partitions {
    pub fn get(&mut self, key: PartitionKey) -> &mut Filed {
        self.0[key.topic as usize][key.index as usize].as_mut().expect("a known partition")
    }

    pub fn get_or_add(&mut self, common: &mut Common, key: PartitionKey) -> &mut Partition {
        let topic = grow_to(&mut self.0, key.topic);
        let filed = grow_to(topic, key.index).get_or_insert_with(|| {
            let partition = Partition::new(common, key);
            Box::new(Filed { partition, place: Place::Nowhere, load: 0 })
        });
        &mut filed.partition
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Filed> {
        self.0.iter_mut().flatten().flatten().map(|filed| &mut **filed)
    }
}

fn grow_to<T: Default>(items: &mut Vec<T>, index: u32) -> &mut T {
    items.resize_with(items.len().max(index as usize + 1), T::default);
    &mut items[index as usize]
}

impl Filed {
    /// For a key that has come off a broker's list. It may have been filed elsewhere since.
    pub fn leave(&mut self, broker: i32) -> bool {
        let is_here = self.place == Place::Ready(broker);
        if is_here {
            self.place = Place::Nowhere;
        }
        is_here
    }
}

impl PartitionScheduler {
    pub fn broker(&mut self, cx: &Context, common: &Common, node: i32) -> Option<&mut Broker> {
        find_broker(&mut self.brokers, cx, common, node)
    }

    /// Files the partition anew. Call it after every change to it.
    pub fn file(&mut self, cx: &mut Context, common: &mut Common, key: PartitionKey) {
        let Filed { partition, place, load } = self.partitions.get(key);
        partition.tidy(common);
        self.load = self.load + partition.load() - std::mem::replace(load, partition.load());
        partition.shared.backlog.store(*load as u32, Relaxed);

        let node = partition.shared.leader();
        let Some(next) = partition.next(node, cx.now) else { return *place = Place::Nowhere };
        let enrolled_in = partition.shared.enrolled_in.load(Acquire);
        if common.scope.as_ref().is_some_and(|scope| scope.serial != enrolled_in) {
            if std::mem::replace(place, Place::Held) != Place::Held {
                self.held.push(key);
            }
            return;
        }
        let broker = find_broker(&mut self.brokers, cx, common, node);
        if broker.is_none() && partition.setback.rest_until <= cx.now {
            common.hub.ask_refresh(&partition.topic, &mut common.wakeups);
            let no_leader = || Code::LEADER_NOT_AVAILABLE.error(&*partition);
            let error = partition.topic.trouble().unwrap_or_else(no_leader);
            // A topic with trouble may be one that a broker is creating.
            if common.hub.exit.has_begun()
                && partition.setback.count >= LOOK_UPS_AT_EXIT
                && partition.topic.trouble().is_none()
            {
                partition.fail_unsent(common, &out_of_reach(Some(error)));
                return self.file(cx, common, key);
            }
            partition.rest(cx, ErrorAction::FindLeader, error);
        }
        // A new leader need not wait for the old one's backoff.
        let rest_until = partition.setback.rest_until;
        let may_go = rest_until <= cx.now || node != partition.window.last_broker();
        let Some(broker) = broker.filter(|_| may_go) else {
            if std::mem::replace(place, Place::Resting(rest_until)) != Place::Resting(rest_until) {
                self.resting.push(Reverse((rest_until, key)));
            }
            return cx.wake_by(rest_until);
        };
        if std::mem::replace(place, Place::Ready(node)) != Place::Ready(node) {
            broker.ready.push_back(key);
        }
        let is_full = next != Next::Fresh || partition.backlog.has_full();
        let linger = cx.settings.linger;
        let lingers = |opened: &Time| !is_full && !linger.is_zero() && *opened > self.hurried_until;
        let due = partition.backlog.oldest().filter(lingers).map_or(Time(0), |at| at + linger);
        broker.due = broker.due.min(due);
        broker.has_full |= is_full;
    }

    /// Lets `change` at every partition, and files each anew.
    pub fn review(
        &mut self,
        cx: &mut Context,
        common: &mut Common,
        mut change: impl FnMut(&mut Partition, &mut Common, &BTreeMap<i32, Broker>),
    ) {
        let mut keys = Vec::new();
        for Filed { partition, load, .. } in self.partitions.iter_mut() {
            change(partition, common, &self.brokers);
            if *load > 0 {
                keys.push(partition.key);
            }
        }
        keys.into_iter().for_each(|key| self.file(cx, common, key));
    }

    pub fn release_held(&mut self, cx: &mut Context, common: &mut Common) {
        for key in std::mem::take(&mut self.held) {
            let place = &mut self.partitions.get(key).place;
            if *place == Place::Held {
                *place = Place::Nowhere;
                self.file(cx, common, key);
            }
        }
    }

    pub fn wake_rested(&mut self, cx: &mut Context, common: &mut Common) {
        while let Some(&Reverse((until, key))) = self.resting.peek() {
            let place = &mut self.partitions.get(key).place;
            let is_current = *place == Place::Resting(until);
            if is_current && !cx.is_due(until) {
                return;
            }
            self.resting.pop();
            if is_current {
                *place = Place::Nowhere;
                self.file(cx, common, key);
            }
        }
    }
}

fn find_broker<'a>(
    brokers: &'a mut BTreeMap<i32, Broker>,
    cx: &Context,
    common: &Common,
    node: i32,
) -> Option<&'a mut Broker> {
    use std::collections::btree_map::Entry;
    Some(match brokers.entry(node) {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(unknown) => unknown.insert(Broker {
            address: common.hub.brokers.lock().get(&node)?.clone(),
            link: BrokerConnection::new(cx.now + STAGGER * common.index as u32).within_cluster(),
            limit: RequestLimit::default(),
            trusts_look_ups_from: Time(0),
            ready: VecDeque::new(),
            due: Time::NEVER,
            has_full: false,
        }),
    })
}
