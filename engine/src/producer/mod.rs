//! One core's share of the partitions, and its connections to their leaders.

mod backlog;
mod common;
mod in_flight;
mod inquiry;
mod partition;
pub mod partitioner;
mod prefix;
mod produce;
mod request_limit;
mod response;
mod scheduler;
mod sequences;

use std::sync::Arc;
use std::time::Duration;

use self::common::Common;
use self::in_flight::{Doubt, Next};
use self::produce::{Manifest, Tag};
use self::scheduler::{Broker, PartitionScheduler};
use crate::io_event::{ConnectionId, Event};
use crate::network::{self, ConnectionEvent, Context, Sent};
use crate::record::codec::Compressor;
use crate::runtime::exit::out_of_reach;
use crate::runtime::hub::Hub;
use crate::runtime::inbox::{BatchOpened, Busy, CoordinatorMail, Mail, Preconnect, ShardMail};
use crate::runtime::sync::Wakeups;
use crate::runtime::topic::PartitionKey;
use crate::time::Time;
use crate::{Error, ErrorKind};

/// Looking for late batches visits every partition, so it is not done more often than this.
const EXPIRY_STEP: Duration = Duration::from_millis(5);

/// No cluster is rebuilt within this time, unless a connection to it breaks.
const REBUILD_TIME: Duration = Duration::from_secs(1);
/// How long a topic that refused a batch as too large gets smaller ones, at most.
const LOWERED_FOR: Duration = Duration::from_secs(30);

pub struct Shard {
    common: Common,
    roster: PartitionScheduler,
    /// No batch is due to expire, or to stop growing, before this.
    expire_at: Time,
    newest_ticket: Time,
    to_enrol: Vec<PartitionKey>,
    warming: Vec<Arc<Preconnect>>,
    /// Scratch space, for the brokers with work and for the request being built.
    nodes: Vec<i32>,
    chosen: Vec<(PartitionKey, Next)>,
    passed_over: Vec<PartitionKey>,
    unconfirmed: Vec<PartitionKey>,
}

impl Shard {
    pub fn new(hub: Arc<Hub>, index: usize) -> Self {
        let compressor = Compressor::new(hub.settings.compression, hub.settings.compression_level);
        let common = Common {
            index,
            scope: None,
            producer_id: None,
            compressor: compressor.expect("the settings were checked"),
            wakeups: Wakeups::default(),
            hub,
        };
        Self {
            common,
            roster: PartitionScheduler::default(),
            expire_at: Time::NEVER,
            newest_ticket: Time(0),
            to_enrol: Vec::new(),
            warming: Vec::new(),
            nodes: Vec::new(),
            chosen: Vec::new(),
            passed_over: Vec::new(),
            unconfirmed: Vec::new(),
        }
    }

    pub fn on_mail(&mut self, cx: &mut Context, mail: ShardMail) {
        let Self { roster, common, .. } = self;
        match mail {
            ShardMail::Opened(ticket) => self.on_ticket(cx, ticket),
            ShardMail::SendNow => {
                roster.hurried_until = self.newest_ticket;
                let waiting = roster.brokers.values_mut().filter(|broker| !broker.ready.is_empty());
                waiting.for_each(|broker| broker.due = Time(0));
            }
            ShardMail::Released => roster.release_held(cx, common),
            ShardMail::Doomed => roster.review(cx, common, |_, _, _| {}),
            ShardMail::Rerouted => {
                self.follow_addresses(cx);
                self.follow_metadata(cx);
            }
            ShardMail::Disconnect => {
                let error =
                    Error::new(ErrorKind::Connection, "the cluster asked for a fresh start");
                roster.brokers.values_mut().for_each(|broker| broker.link.fail(cx, error.clone()));
            }
            ShardMail::Warm(warming) => self.warming.push(warming),
        }
    }

    fn on_ticket(&mut self, cx: &mut Context, ticket: BatchOpened) {
        let (key, opened) = (ticket.key, ticket.opened);
        let partition = self.roster.partitions.get_or_add(&mut self.common, key);
        let lowered_for = LOWERED_FOR.min(cx.settings.metadata_max_age);
        partition.topic.restore_batch_limit(cx.settings.batch_size, lowered_for, cx.now);
        if let Some(scope) =
            ticket.lane.scope.as_ref().filter(|scope| scope.serial != partition.serial)
        {
            if self.common.scope.as_ref().is_none_or(|known| known.serial != scope.serial) {
                self.to_enrol.clear();
                self.common.scope = Some(scope.clone());
            }
            partition.serial = scope.serial;
            partition.window.distrust();
            partition.setback = Default::default();
            self.to_enrol.push(key);
        }
        partition.backlog.push(ticket);
        self.newest_ticket = self.newest_ticket.max(opened);
        self.expire_at = self.expire_at.min(opened + self.common.hub.batch_lifetime());
        self.roster.file(cx, &mut self.common, key);
    }

    fn follow_metadata(&mut self, cx: &mut Context) {
        self.roster.review(cx, &mut self.common, |partition, common, _| {
            partition.follow_metadata(common);
            // An idle partition is not filed, and its transaction must hear of a new topic.
            if !common.raises_epochs() {
                partition.tidy(common);
            }
        });
    }

    fn follow_addresses(&mut self, cx: &mut Context) {
        let addresses = self.common.hub.brokers.lock().clone();
        for (node, broker) in &mut self.roster.brokers {
            if let Some(address) = addresses.get(node).filter(|address| **address != broker.address)
            {
                let message = format!("broker {node} has moved to {address}");
                broker.link.fail(cx, Error::new(ErrorKind::Connection, message));
                broker.address = address.clone();
            }
        }
    }

    pub fn on_event(&mut self, cx: &mut Context, id: ConnectionId, event: Event<'_>) {
        let mut brokers = self.roster.brokers.iter_mut();
        if let Some((&node, broker)) = brokers.find(|(_, broker)| broker.link.owns(id)) {
            broker.link.on_event(cx, event);
            self.read_news(cx, node);
            self.common.wakeups.wake();
        }
    }

    pub fn turn(&mut self, cx: &mut Context) {
        if let Some(scope) = self.common.scope.clone().filter(|_| !self.to_enrol.is_empty()) {
            let mail = CoordinatorMail::Enrol(scope, std::mem::take(&mut self.to_enrol));
            self.common.hub.first_mailbox().post(Mail::Coordinator(mail), &mut self.common.wakeups);
        }
        let mut nodes = std::mem::take(&mut self.nodes);
        for (node, broker) in &mut self.roster.brokers {
            broker.link.tick(cx);
            nodes.extend(broker.link.has_news().then_some(*node));
        }
        nodes.drain(..).for_each(|node| self.read_news(cx, node));
        self.expire(cx);
        self.roster.wake_rested(cx, &mut self.common);
        let waiting = self.roster.brokers.iter().filter(|(_, broker)| !broker.ready.is_empty());
        nodes.extend(waiting.map(|(node, _)| *node));
        nodes.drain(..).for_each(|node| self.pump(cx, node));
        self.nodes = nodes;
        self.warm(cx);
        self.common.wakeups.wake();
    }

    /// The brokers whose replies are awaited.
    pub fn busy(&self) -> impl Iterator<Item = Busy> {
        let most = self.common.hub.settings.max_in_flight;
        self.roster.brokers.iter().filter_map(move |(node, broker)| match broker.link.in_flight() {
            0 => None,
            requests => Some(Busy { broker: *node, takes_full_batches: requests < most }),
        })
    }

    fn read_news(&mut self, cx: &mut Context, node: i32) {
        let mut largest_lost = None;
        while let Some(news) = self.broker(node).link.next_news() {
            match news {
                ConnectionEvent::Up => self.on_up(cx, node),
                ConnectionEvent::Reply(tag, sent, frame) => {
                    if let Err(error) = self.on_any_reply(cx, node, (&tag, sent), &frame) {
                        self.broker(node).link.fail(cx, error);
                    }
                }
                ConnectionEvent::Written(Tag::Produce(manifest)) => {
                    self.broker(node).limit.expire(cx.now);
                    for (key, id) in manifest.batches {
                        let partition = &mut self.roster.partitions.get(key).partition;
                        partition.on_written(cx, &mut self.common, id, None, None);
                        self.roster.file(cx, &mut self.common, key);
                    }
                }
                ConnectionEvent::Written(Tag::Inquiry(..)) => {
                    unreachable!("an inquiry is answered")
                }
                ConnectionEvent::Lost(Tag::Produce(manifest), sent, error) => {
                    largest_lost =
                        largest_lost.max(Some((manifest.len, cx.now - sent.at, sent.timeout)));
                    self.on_lost(cx, &manifest, &request_limit::explain(manifest.len, error));
                }
                ConnectionEvent::Lost(Tag::Inquiry(key, id), ..) => {
                    self.roster.partitions.get(key).partition.window.mark_answered(id, Doubt::None);
                    self.roster.file(cx, &mut self.common, key);
                }
                ConnectionEvent::Down(error) => {
                    if let Some((len, took, timeout)) = largest_lost.take() {
                        self.broker(node).limit.on_lost(cx.now, len, took, timeout);
                    }
                    self.on_down(cx, node, &error);
                }
            }
        }
    }

    fn broker(&mut self, node: i32) -> &mut Broker {
        self.roster.brokers.get_mut(&node).expect("a known broker")
    }

    /// An error means that the reply could not be read.
    fn on_any_reply(
        &mut self,
        cx: &mut Context,
        node: i32,
        (tag, sent): (&Tag, Sent),
        frame: &[u8],
    ) -> Result<(), Error> {
        match tag {
            Tag::Produce(manifest) => self
                .on_reply(cx, node, (manifest, sent), frame)
                .inspect_err(|error| self.on_lost(cx, manifest, error)),
            &Tag::Inquiry(key, id) => {
                let partition = &mut self.roster.partitions.get(key).partition;
                let read =
                    partition.on_inquiry_answer(cx, &mut self.common, (id, sent.version), frame);
                self.roster.file(cx, &mut self.common, key);
                read.map(|throttle| self.throttle(cx, node, throttle))
            }
        }
    }

    fn throttle(&mut self, cx: &mut Context, node: i32, time: Duration) {
        if !time.is_zero() {
            self.common.recorder().throttled(node, time);
            self.broker(node).link.throttle(cx, time);
        }
    }

    fn on_lost(&mut self, cx: &mut Context, manifest: &Manifest, error: &Error) {
        for &(key, id) in &manifest.batches {
            self.roster.partitions.get(key).partition.on_lost(cx, &mut self.common, id, error);
            self.roster.file(cx, &mut self.common, key);
        }
    }

    fn on_up(&mut self, cx: &mut Context, node: i32) {
        self.common.recorder().connected(node);
        let contact_lost = *self.common.hub.contact_lost.lock();
        let from = &mut self.broker(node).trusts_look_ups_from;
        *from = cx.now.checked_sub(REBUILD_TIME).unwrap_or_default().max(contact_lost).max(*from);
        self.follow_metadata(cx);
    }

    /// The broker's partitions may have moved. With acks=0, hanging up is its only way to say so.
    fn on_down(&mut self, cx: &mut Context, node: i32, error: &Error) {
        self.broker(node).trusts_look_ups_from = cx.now;
        let Self { roster, common, warming, .. } = self;
        common.recorder().error(Some(node), error.kind());
        for filed in roster.partitions.iter_mut() {
            if filed.partition.shared.leader() == node {
                common.hub.ask_refresh(&filed.partition.topic, &mut common.wakeups);
                filed.partition.inquiry = None;
            }
        }
        for warming in warming.iter() {
            common.hub.ask_refresh(&warming.topic, &mut common.wakeups);
            if network::is_lasting(error) && leaders(common, warming).any(|leader| leader == node) {
                warming.end(Err(error.clone()));
            }
        }
        // By the second attempt, a look-up has had its chance to name another leader.
        if common.hub.exit.has_begun() && roster.brokers[&node].link.has_failed_to_connect(2) {
            let cause = out_of_reach(Some(error.clone()));
            roster.review(cx, common, |partition, common, _| {
                if partition.shared.leader() == node {
                    partition.fail_unsent(common, &cause);
                }
            });
        }
    }

    fn expire(&mut self, cx: &mut Context) {
        if self.roster.load == 0 {
            self.expire_at = Time::NEVER;
        } else if cx.is_due(self.expire_at) {
            let (now, mut next) = (cx.now, Time::NEVER);
            self.roster.review(cx, &mut self.common, |partition, common, brokers| {
                let leader = brokers.get(&partition.shared.leader());
                let link_error = leader.and_then(|broker| broker.link.last_error());
                next = next.min(partition.expire(common, now, link_error));
            });
            self.expire_at = next.max(now + EXPIRY_STEP);
            cx.wake_by(self.expire_at);
        }
    }

    /// Connects for calls of `ready`, and lets go of each when its leaders are up.
    fn warm(&mut self, cx: &mut Context) {
        let Self { roster, common, warming, .. } = self;
        warming.retain(|warming| {
            let mut unready = None;
            for node in leaders(common, warming) {
                let Some(broker) = roster.broker(cx, common, node) else { continue };
                if !broker.link.is_up() {
                    broker.link.ready(cx, || broker.address.clone());
                    unready = Some((node, broker.link.last_error().cloned()));
                }
            }
            let Some((node, last_cause)) = unready else {
                warming.shard_is_ready();
                return false;
            };
            if cx.is_due(warming.deadline) {
                let message =
                    format!("broker {node}, a leader of {}, is out of reach", warming.topic.name);
                warming.end(Err(Error::new(ErrorKind::TimedOut, message).after(last_cause)));
            }
            warming.is_awaited()
        });
    }

    /// Fails every batch, because the producer is stopping.
    pub fn abandon(&mut self, cause: &Error) {
        if self.roster.load > 0 {
            tracing::warn!(batches = self.roster.load, %cause, "stopping with records undelivered");
        }
        for filed in self.roster.partitions.iter_mut() {
            filed.partition.give_up_sent(&mut self.common, cause);
            filed.partition.fail_unsent(&mut self.common, cause);
        }
        self.warming.drain(..).for_each(|warming| warming.end(Err(cause.clone())));
        self.common.wakeups.wake();
    }

    /// Why some broker is out of reach, if one is.
    pub fn trouble(&self) -> Option<&Error> {
        self.roster.brokers.values().find_map(|broker| broker.link.last_error())
    }
}

/// The leaders of those of the topic's partitions that this shard may be given.
fn leaders(common: &Common, warming: &Preconnect) -> impl Iterator<Item = i32> {
    let (hub, topic) = (&common.hub, &warming.topic);
    let gets_all = common.index == 0 && hub.transactional_id.is_some();
    let is_ours = move |index: &u32| {
        gets_all
            || hub.owner(PartitionKey { topic: topic.index, index: *index }, None) == common.index
    };
    (0..topic.count()).filter(is_ours).filter_map(|index| topic.leader(index))
}
