//! One sender's share of the partitions, and its connections to their leaders.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use super::broker::{Broker, BusyBroker, find_broker};
use super::context::ProduceContext;
use super::message::{ProduceMessage, TxnContext, TxnReport, TxnUpdate};
use super::partition::{LastTxn, Partition, RetryState, WaitsFor};
use super::partitioner::home_shard;
use super::partitions::{Partitions, Selection};
use super::replies::ReplyHandler;
use super::request::RequestBuilder;
use super::scheduler::PartitionScheduler;
use super::source::BatchSource;
use crate::io_event::{ConnectionId, Event};
use crate::metadata::{MetadataUpdate, TopicPartition, TopicSnapshot};
use crate::network;
use crate::sparse_vec::SparseVec;
use crate::time::Time;
use crate::{Error, ErrorKind, Result, Settings};

/// Looking for late batches visits every partition that has one, so it is not done more often than this.
const EXPIRY_STEP: Duration = Duration::from_millis(5);

#[derive(Default)]
pub struct ProduceTask {
    topics: SparseVec<Arc<TopicSnapshot>>,
    partitions: Partitions,
    scheduler: PartitionScheduler,
    brokers: BTreeMap<i32, Broker>,
    builder: RequestBuilder,
    batch_lifetime: Duration,
    /// No batch is due to expire, or to stop growing, before this.
    expire_at: Time,
    newest_batch: Time,
    /// Batches opened until then do not linger.
    flushed_until: Time,
    /// Calls of `Topic::ready` have nothing new to find before this.
    pub preconnect_at: Time,
}

impl ProduceTask {
    pub fn new(settings: &Settings) -> Self {
        Self { batch_lifetime: settings.batch_lifetime(), ..Self::default() }
    }

    pub fn on_message(&mut self, cx: &mut ProduceContext, message: ProduceMessage) {
        match message {
            ProduceMessage::BatchOpened(id, batch, txn) => {
                self.partition(cx, batch.tp).unsent.push(id, batch);
                self.newest_batch = self.newest_batch.max(batch.opened);
                self.expire_at = self.expire_at.min(batch.opened + self.batch_lifetime);
                txn.inspect(|txn| self.add_to_txn(cx, batch.tp, *txn));
            }
            ProduceMessage::SendNow => {
                self.flushed_until = self.newest_batch;
                self.scheduler.send_now();
            }
            ProduceMessage::LastTurn => {
                (cx.is_last_turn, self.flushed_until) = (true, Time::NEVER);
                self.scheduler.send_now();
            }
            ProduceMessage::Metadata(update) => self.on_metadata(cx, &update),
            ProduceMessage::StopPartition(tp, cause) => {
                self.partition(cx, tp).stopped.get_or_insert(cause);
            }
            ProduceMessage::Txn(txn, update) => self.on_txn_update(cx, txn, update),
            ProduceMessage::Exiting => cx.is_exiting = true,
            ProduceMessage::Reconnect(node) => {
                self.brokers.entry(node).and_modify(|broker| broker.is_wanted = true);
            }
        }
    }

    pub fn partition(&mut self, cx: &mut ProduceContext, tp: TopicPartition) -> &mut Partition {
        if self.partitions.get(tp).is_none() {
            let topic = &self.topics[tp.topic];
            let mut partition = Partition::new(tp, topic.clone(), self.batch_lifetime);
            partition.on_metadata(cx, topic);
            self.partitions.insert(partition);
        }
        self.partitions.change(tp)
    }

    fn add_to_txn(&mut self, cx: &mut ProduceContext, tp: TopicPartition, txn: TxnContext) {
        let (partition, shard, serial) = (self.partitions.change(tp), cx.shard, txn.serial);
        if partition.last_txn.serial == serial {
            return;
        }
        cx.enter_txn(txn);
        partition.last_txn = LastTxn { serial, awaits_add: true, is_acknowledged: false };
        partition.in_flight.stop_pipelining();
        partition.retry = RetryState::default();
        let reports = &mut cx.outbox.to_txn;
        match reports.last_mut().filter(|(of, _)| *of == serial) {
            Some((_, TxnReport::AddPartitions { partitions, .. })) => partitions.push(tp),
            _ => reports.push((serial, TxnReport::AddPartitions { shard, partitions: vec![tp] })),
        }
    }

    fn on_txn_update(&mut self, cx: &mut ProduceContext, context: TxnContext, update: TxnUpdate) {
        let own = cx.shard;
        match (update, cx.enter_txn(context)) {
            // What is late may bring sequences that are out of date.
            (_, None) => {}
            (TxnUpdate::PartitionsAdded { shard, mut partitions }, _) if shard != own => {
                for (tp, next) in &mut partitions {
                    *next = self.partition(cx, *tp).sequences.next.take();
                }
                let update = TxnUpdate::PartitionsAdded { shard, partitions };
                cx.outbox.to_shards.push((shard, ProduceMessage::Txn(context, update)));
            }
            (TxnUpdate::PartitionsAdded { partitions, .. }, _) => {
                for (tp, next) in partitions {
                    // A message that another shard has passed on can outlive its topic.
                    let Some(_) = self.partitions.get(tp) else { continue };
                    let Partition { last_txn, sequences, .. } = self.partitions.change(tp);
                    (last_txn.awaits_add, sequences.next) = (false, next.or(sequences.next));
                }
            }
            (TxnUpdate::AddDelayed(error), Some(txn)) => txn.add_error = error,
            (TxnUpdate::AbortableError(error), Some(txn)) => {
                txn.abortable_error = Some(error);
                self.partitions.change_all(Selection::Active, |_| {});
            }
        }
    }

    fn on_metadata(&mut self, cx: &mut ProduceContext, update: &MetadataUpdate) {
        let Self { topics, partitions, brokers, .. } = self;
        let old = mem::replace(&mut cx.cluster, update.cluster.clone());
        self.preconnect_at = Time::AT_ONCE;
        for &topic in &update.forgotten {
            topics.remove(topic);
            partitions.remove_topic(topic);
        }
        for topic in &update.topics {
            *topics.slot(topic.index) = Some(topic.clone());
            partitions.change_all(Selection::OfTopic(topic.index), |it| it.on_metadata(cx, topic));
        }
        if old == cx.cluster {
            return;
        }
        cx.net.brokers.clone_from(&cx.cluster.brokers);
        partitions.change_all(Selection::All, |it| it.on_metadata(cx, &topics[it.tp.topic]));
        for (node, broker) in brokers {
            let message = match cx.cluster.brokers.get(node) {
                Some(address) if *address != broker.address => {
                    broker.address = address.clone();
                    format!("broker {node} has moved to {address}")
                }
                _ if old.rebootstraps == cx.cluster.rebootstraps => continue,
                _ => "the cluster asked for a fresh start".into(),
            };
            broker.connection.fail(&mut cx.net, Error::new(ErrorKind::Connection, message));
            // Its requests are lost, and the next turn reads that.
            cx.net.wake_by(cx.net.now);
        }
    }

    pub fn on_event(&mut self, cx: &mut ProduceContext, id: ConnectionId, event: Event<'_>) {
        if let Some(broker) = self.brokers.values_mut().find(|it| it.connection.owns(id)) {
            broker.connection.on_event(&mut cx.net, event);
        }
    }

    pub fn read_replies(&mut self, cx: &mut ProduceContext, source: &mut impl BatchSource) {
        let Self { partitions, brokers, .. } = self;
        for (&node, broker) in brokers {
            ReplyHandler { cx, partitions, node, broker }.read_events(source);
            let is_up = broker.connection.is_up();
            if mem::replace(&mut broker.was_up, is_up) != is_up || broker.just_failed.is_some() {
                self.preconnect_at = Time::AT_ONCE;
            }
        }
        self.schedule_changed(cx, source);
    }

    pub fn send_requests(&mut self, cx: &mut ProduceContext, source: &mut impl BatchSource) {
        self.scheduler.end_backoffs(&mut cx.net, &mut self.partitions);
        self.schedule_changed(cx, source);
        self.expire(cx, source);
        for node in self.scheduler.ready_brokers() {
            while self.may_send(cx, node) {
                let broker = self.brokers.get_mut(&node).expect("a known broker");
                let ready = (&mut self.partitions, self.scheduler.ready(node));
                self.builder.send(cx, source, ready, (node, broker));
                self.schedule_changed(cx, source);
            }
        }
        for Broker { connection, address, is_wanted, .. } in self.brokers.values_mut() {
            if *is_wanted {
                connection.ready(&mut cx.net, |_| address.clone());
                *is_wanted = connection.id().is_none();
            }
        }
    }

    /// Lets each partition that has changed recover, and then queues it under what it waits for.
    fn schedule_changed(&mut self, cx: &mut ProduceContext, source: &mut impl BatchSource) {
        let Self { partitions, scheduler, brokers, flushed_until, .. } = self;
        partitions.review_changed(|partition| {
            partition.recover(cx, source);
            let Some(next) = partition.next(cx.net.now) else {
                return partition.waits_for = WaitsFor::Event;
            };
            let node = partition.leader();
            let has_leader = find_broker(brokers, cx, node).is_some();
            if !has_leader && partition.retry.not_before <= cx.net.now {
                partition.find_leader(cx, source);
            }
            let RetryState { not_before, leader, .. } = partition.retry;
            if !has_leader || not_before > cx.net.now && node == leader {
                return scheduler.set_backoff(&mut cx.net, partition, not_before);
            }
            let (is_full, linger) = (partition.is_full(next), cx.settings.linger);
            let oldest = if is_full || linger.is_zero() { None } else { partition.unsent.oldest() };
            let due =
                oldest.filter(|at| at > flushed_until).map_or(Time::AT_ONCE, |at| at + linger);
            scheduler.set_ready(partition, (!is_full).then_some(due), cx.net.now);
        });
    }

    /// Whether a request to the broker is worth sending now. If it will be soon, this connects.
    fn may_send(&mut self, cx: &mut ProduceContext, node: i32) -> bool {
        let Some((due, has_full)) = self.scheduler.ready(node).due(&self.partitions, cx.net.now)
        else {
            return false;
        };
        let Broker { connection, address, has_suspect, .. } =
            self.brokers.get_mut(&node).expect("a known broker");
        let (growing_from, takes_full) = connection.openings();
        *has_suspect &= connection.in_flight() > 0;
        let skips_pace = has_full || cx.is_last_turn;
        if *has_suspect || !takes_full || !skips_pace && !cx.net.is_due(growing_from) {
            return false;
        }
        // A connection that is made any sooner would be closed as idle.
        let connect_at = due.checked_sub(cx.settings.idle_timeout).unwrap_or_default();
        cx.net.is_due(connect_at)
            && connection.ready(&mut cx.net, |_| address.clone()).is_some()
            && cx.net.is_due(due)
    }

    fn expire(&mut self, cx: &mut ProduceContext, source: &mut impl BatchSource) {
        if self.partitions.is_idle() {
            self.expire_at = Time::NEVER;
        } else if cx.net.is_due(self.expire_at) {
            let mut next = Time::NEVER;
            self.partitions.change_all(Selection::Active, |partition| {
                let leader = self.brokers.get(&partition.leader());
                let error = leader.and_then(|broker| broker.connection.last_error());
                next = next.min(partition.expire(cx, source, cx.net.now, error));
            });
            self.expire_at = next.max(cx.net.now + EXPIRY_STEP);
            cx.net.wake_by(self.expire_at);
            self.schedule_changed(cx, source);
        }
    }

    /// Connects to the leaders of those of the topic's partitions that this sender may be given.
    pub fn preconnect(
        &mut self,
        cx: &mut ProduceContext,
        topic: u32,
        by: Time,
    ) -> Poll<Result<()>> {
        let snapshot = &self.topics[topic];
        let (shard, gets_all) = (cx.shard, cx.shard == 0 && cx.settings.transactional_id.is_some());
        let shards = cx.settings.shards;
        let is_ours =
            |&index: &u32| gets_all || home_shard(TopicPartition { topic, index }, shards) == shard;
        let mut unready = None;
        for node in (0..snapshot.count()).filter(is_ours).map(|index| snapshot.leader(index).node) {
            let Some(broker) = find_broker(&mut self.brokers, cx, node) else { continue };
            if let Some(error) = &broker.just_failed {
                cx.refresh_metadata(topic, false);
                if network::is_lasting(error) {
                    return Poll::Ready(Err(error.clone()));
                }
            }
            if !broker.connection.is_up() {
                broker.connection.ready(&mut cx.net, |_| broker.address.clone());
                unready = Some((node, broker.connection.last_error().cloned()));
            }
        }
        let Some((node, last_cause)) = unready else { return Poll::Ready(Ok(())) };
        if !cx.net.is_due(by) {
            return Poll::Pending;
        }
        let message = format!("broker {node}, a leader of {}, is out of reach", snapshot.name);
        Poll::Ready(Err(Error::new(ErrorKind::TimedOut, message).after(last_cause)))
    }

    /// Fails every batch, because the producer is stopping.
    pub fn abandon(
        &mut self,
        cx: &mut ProduceContext,
        source: &mut impl BatchSource,
        cause: &Error,
    ) {
        let mut batches = 0;
        self.partitions.change_all(Selection::Active, |partition| {
            batches += partition.unsettled();
            partition.give_up_all(cx, cause, |_| true);
            partition.fail_unsent(cx, source, cause);
        });
        // A local producer that is dropped logs a count of its own.
        if batches > 0 && !cx.is_last_turn {
            let transactional_id = cx.settings.shown_id();
            tracing::warn!(transactional_id, batches, %cause, "stopping with records undelivered");
        }
        self.partitions.copies = 0;
    }

    pub fn trim(&mut self) {
        self.partitions.trim();
        self.scheduler.trim();
    }

    /// Gives the source the batches that have ended.
    pub fn settle(&mut self, cx: &mut ProduceContext, source: &mut impl BatchSource) {
        source.recycle(&mut cx.outbox.freed_chunks);
        source.settle(cx.outbox.settled.drain(..), self.partitions.copies);
    }

    /// Each broker whose reply is awaited.
    pub fn busy_brokers(&self) -> impl Iterator<Item = BusyBroker> {
        let busy = self.brokers.iter().filter(|(_, it)| it.connection.in_flight() > 0);
        busy.map(|(&node, it)| {
            let (growing_from, takes_full) = it.connection.openings();
            BusyBroker { node, growing_from, takes_full }
        })
    }

    /// Why some broker is out of reach, if one is.
    pub fn last_error(&self) -> Option<&Error> {
        self.brokers.values().find_map(|broker| broker.connection.last_error())
    }
}
