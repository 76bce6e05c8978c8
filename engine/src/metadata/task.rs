//! The metadata task. It also bootstraps, and fetches the producer id for use outside transactions,
//! since a sign of a rebuilt cluster must withdraw that id.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use super::awaited::AwaitedTopics;
use super::contact::ClusterContact;
use super::producer_id::ProducerIdNeed;
use super::refresh::RefreshSchedule;
use super::snapshot::{ClusterSnapshot, Leader, MetadataUpdate, TopicPartition, TopicSnapshot};
use super::wait::{MetadataWait, MetadataWaiters};
use crate::io_event::ConnectionId;
use crate::network::{self, Brokers, Context, ControlConnection, ControlEvent, SHORTEST_CYCLE};
use crate::protocol::error_action::{ErrorAction, Mode, error_action};
use crate::protocol::{
    ApiKey, Code, CoordinatorReply, InitProducerId, Metadata, MetadataReply, ProducerIdAndEpoch,
    Request, TopicId,
};
use crate::sparse_vec::SparseVec;
use crate::time::Time;
use crate::{Error, ErrorKind, Result};

/// How long a topic keeps a batch limit that was lowered or raised, at most.
const CHANGED_FOR: Duration = Duration::from_secs(30);
/// From the loss of the connection until a look-up that nothing else needs.
const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(1);

pub enum MetadataMessage {
    AddTopic(Arc<TopicSnapshot>),
    /// These are idle: they have no handle, no record and no part in a transaction.
    ForgetTopics(Vec<u32>),
    /// Only a topic that has records to write may be created.
    Refresh {
        topic: u32,
        has_records: bool,
    },
    /// The runtime has someone who waits for this topic.
    Await(u32),
    /// From a Produce reply (KIP-951), with the id that the topic was written under.
    LeaderHint(TopicPartition, TopicId, Leader),
    /// The addresses of the leaders that a Produce reply named.
    Endpoints(Brokers),
    LowerBatchLimit {
        topic: u32,
        bytes: usize,
    },
    /// The topic's batches are too small to fill the link to one of its leaders.
    RaiseBatchLimit(u32),
    /// A partition has raised its epoch to this.
    EpochUsed(ProducerIdAndEpoch),
}

pub struct MetadataTask {
    pub control: ControlConnection,
    pub cluster: Arc<ClusterSnapshot>,
    pub topics: SparseVec<Arc<TopicSnapshot>>,
    published: Arc<ClusterSnapshot>,
    unpublished: BTreeSet<u32>,
    forgotten: Vec<u32>,
    in_flight: Option<MetadataRequest>,
    schedule: RefreshSchedule,
    pub awaited: AwaitedTopics,
    with_records: BTreeSet<u32>,
    /// When each changed batch limit ends. The topic's own limit, or the load, may differ by then.
    limit_ends: BTreeMap<u32, Time>,
    /// When every topic is next looked up, needed or not.
    stale_at: Time,
    cluster_id: Option<String>,
    /// Until the first metadata has come.
    bootstrap: Option<Bootstrap>,
    producer_id: ProducerIdNeed,
    /// The connection of the last answer. Any other may lead to a cluster that was rebuilt.
    answered_on: Option<ConnectionId>,
    is_in_contact: bool,
    pub contact: ClusterContact,
    /// Refusals in a row, and the last.
    refused: (u32, Option<Error>),
}

enum MetadataRequest {
    /// The topics in ascending order, and when they were asked about.
    Topics(Vec<u32>, Time),
    ProducerId,
}

struct Bootstrap {
    deadline: Time,
    failures: usize,
    /// A wrong port or certificate says more than a later refused connection.
    cause: Option<Error>,
}

impl MetadataTask {
    pub fn new(cx: &mut Context) -> Self {
        let deadline = cx.now + cx.settings.connect_timeout;
        Self {
            control: ControlConnection::new(cx),
            cluster: Arc::default(),
            topics: SparseVec::default(),
            published: Arc::default(),
            unpublished: BTreeSet::new(),
            forgotten: Vec::new(),
            in_flight: None,
            schedule: RefreshSchedule::new(),
            awaited: AwaitedTopics::default(),
            with_records: BTreeSet::new(),
            limit_ends: BTreeMap::new(),
            stale_at: cx.now + cx.settings.metadata_max_age,
            cluster_id: None,
            bootstrap: Some(Bootstrap { deadline, failures: 0, cause: None }),
            producer_id: ProducerIdNeed::new(cx),
            answered_on: None,
            is_in_contact: false,
            contact: ClusterContact::default(),
            refused: (0, None),
        }
    }

    pub fn is_bootstrapped(&self) -> bool {
        self.bootstrap.is_none()
    }

    /// Whether it is bootstrapped, and has had a producer id if it needs one.
    pub fn has_started(&self) -> bool {
        self.is_bootstrapped() && self.producer_id.deadline.is_none()
    }

    /// Has a broker asked, whatever is known.
    pub fn check(&mut self) {
        self.schedule.want_brokers(Time::AT_ONCE);
    }

    pub fn on_message(&mut self, cx: &Context, message: MetadataMessage) {
        match message {
            MetadataMessage::AddTopic(topic) => {
                self.schedule.want(topic.index);
                self.unpublished.insert(topic.index);
                *self.topics.slot(topic.index) = Some(topic.clone());
            }
            MetadataMessage::ForgetTopics(topics) => self.forget(topics),
            // A shard that has yet to hear that the topic is forgotten may ask, when a broker fails.
            MetadataMessage::Refresh { topic, .. } if self.topics.get(topic).is_none() => {}
            MetadataMessage::Refresh { topic, has_records } => {
                self.schedule.want(topic);
                self.with_records.extend(has_records.then_some(topic));
            }
            MetadataMessage::Await(topic) => self.awaited.set(topic, Time::AT_ONCE),
            MetadataMessage::LeaderHint(TopicPartition { topic, index }, id, leader) => {
                let known = &self.topics[topic];
                let is_same_topic = known.id == id && index < known.count();
                if is_same_topic && leader.epoch > known.leader(index).epoch {
                    tracing::debug!(topic = known.name, index, ?leader, "following a leader hint");
                    self.change_topic(topic).leaders[index as usize] = leader;
                }
            }
            MetadataMessage::Endpoints(brokers) => self.change_cluster().brokers.extend(brokers),
            MetadataMessage::LowerBatchLimit { topic, bytes } => {
                let limit = self.change_limit(cx, topic);
                *limit = bytes.min(*limit);
            }
            MetadataMessage::RaiseBatchLimit(topic) => {
                if self.topics.get(topic).is_some() && !self.limit_ends.contains_key(&topic) {
                    *self.change_limit(cx, topic) = cx.settings.largest_batch();
                }
            }
            MetadataMessage::EpochUsed(used) => {
                self.cluster.producer_id.inspect(|it| self.producer_id.on_epoch_used(used, *it));
            }
        }
    }

    fn change_limit(&mut self, cx: &Context, topic: u32) -> &mut usize {
        self.limit_ends.insert(
            topic,
            cx.now + cx.settings.metadata_max_age.clamp(CHANGED_FOR / 30, CHANGED_FOR),
        );
        &mut self.change_topic(topic).batch_limit
    }

    /// Their sequences go with them. So partitions that are new from now on start at an epoch that
    /// none has used, or a broker could take their first batches for repeats.
    fn forget(&mut self, topics: Vec<u32>) {
        for topic in &topics {
            self.topics.remove(*topic);
            self.schedule.forget(*topic);
            self.limit_ends.remove(topic);
            self.with_records.remove(topic);
            self.unpublished.remove(topic);
        }
        if let Some(MetadataRequest::Topics(asked, _)) = &mut self.in_flight {
            asked.retain(|topic| self.topics.get(*topic).is_some());
        }
        self.forgotten.extend(topics);
        if let Some(current) = self.cluster.producer_id {
            self.change_cluster().producer_id = self.producer_id.unused_epoch(current);
        }
    }

    fn change_cluster(&mut self) -> &mut ClusterSnapshot {
        Arc::make_mut(&mut self.cluster)
    }

    fn change_topic(&mut self, topic: u32) -> &mut TopicSnapshot {
        self.unpublished.insert(topic);
        self.awaited.review_now(topic);
        Arc::make_mut(self.topics.get_mut(topic).expect("a known topic"))
    }

    /// What has changed since the last call.
    pub fn take_update(&mut self) -> Option<Arc<MetadataUpdate>> {
        let is_same_cluster = Arc::ptr_eq(&self.published, &self.cluster);
        if is_same_cluster && self.unpublished.is_empty() && self.forgotten.is_empty() {
            return None;
        }
        self.published = self.cluster.clone();
        let changed = mem::take(&mut self.unpublished).into_iter();
        let topics = changed.map(|topic| self.topics[topic].clone()).collect();
        let forgotten = mem::take(&mut self.forgotten);
        Some(Arc::new(MetadataUpdate { cluster: self.published.clone(), forgotten, topics }))
    }

    /// Here and below, an error is the end of the producer.
    pub fn read_replies(&mut self, cx: &mut Context) -> Result<()> {
        while let Some(event) = self.control.next_event(cx) {
            match (event, self.in_flight.take()) {
                (ControlEvent::Reply(raw), Some(MetadataRequest::Topics(topics, asked))) => {
                    match self.control.decode::<Metadata>(cx, &raw) {
                        Ok(reply) => self.on_metadata(cx, &topics, asked, reply)?,
                        Err(_) => self.ask_again(&topics, cx.now),
                    }
                }
                (ControlEvent::Reply(raw), Some(MetadataRequest::ProducerId)) => {
                    if let Ok(reply) = self.control.decode::<InitProducerId>(cx, &raw) {
                        self.on_producer_id(cx, &reply)?;
                    }
                }
                (ControlEvent::Lost(_), Some(MetadataRequest::Topics(topics, _))) => {
                    self.ask_again(&topics, cx.now)
                }
                (ControlEvent::Down(error), _) => {
                    // So that even an idle producer learns that the cluster has gone.
                    self.schedule.want_brokers(cx.now + LOOK_AGAIN_AFTER);
                    self.on_failure(cx, error);
                }
                _ => {}
            }
        }
        if self.is_new_connection() && mem::take(&mut self.is_in_contact) {
            self.change_cluster().contact_lost = cx.now;
        }
        self.check_start(cx)
    }

    fn on_failure(&mut self, cx: &Context, error: Error) {
        let Some(bootstrap) = &mut self.bootstrap else {
            return self.contact.on_failure(cx, error);
        };
        bootstrap.failures += 1;
        if bootstrap.failures < cx.settings.bootstrap.len() {
            self.control.connection.skip_backoff();
        }
        if !bootstrap.cause.as_ref().is_some_and(network::is_lasting) {
            bootstrap.cause = Some(error);
        }
    }

    /// `connect` gives up only when every bootstrap address has been tried.
    fn check_start(&mut self, cx: &mut Context) -> Result<()> {
        if let Some(Bootstrap { deadline, failures, cause: Some(cause) }) = &self.bootstrap {
            let all_tried = *failures >= cx.settings.bootstrap.len();
            if cause.kind() == ErrorKind::Authentication
                || all_tried && (network::is_lasting(cause) || cx.is_due(*deadline))
            {
                return Err(cause.clone());
            }
        }
        if self.is_bootstrapped() && self.producer_id.deadline.is_some_and(|at| cx.is_due(at)) {
            let late = Error::new(ErrorKind::TimedOut, "no broker gave a producer id");
            return Err(late.after(self.last_error().cloned()));
        }
        Ok(())
    }

    pub fn last_error(&self) -> Option<&Error> {
        self.control.connection.last_error().or(self.refused.1.as_ref())
    }

    /// Only once the last update is published: a record that is released goes by it.
    pub fn review_waiters(&mut self, cx: &mut Context, waiters: &mut impl MetadataWaiters) {
        for topic in self.awaited.take_due(cx) {
            let wait = MetadataWait::new(cx, &self.topics[topic], self.last_error());
            let Some(oldest) = waiters.review_waiters(&wait) else { continue };
            let next_look_up = wait.next_look_up(oldest);
            let is_asked = matches!(&self.in_flight, Some(MetadataRequest::Topics(asked, _))
                if asked.binary_search(&topic).is_ok());
            let next_review = cx.deadline_of(|cx| {
                cx.wake_by(oldest + cx.settings.delivery_timeout);
                if !is_asked {
                    self.schedule.want(topic);
                    self.schedule.want_now(cx, topic, next_look_up);
                }
            });
            self.awaited.set(topic, next_review);
        }
    }

    pub fn send_requests(&mut self, cx: &mut Context) -> Result<()> {
        while let Some((&topic, _)) = self.limit_ends.iter().find(|(_, end)| cx.is_due(**end)) {
            self.limit_ends.remove(&topic);
            self.change_topic(topic).batch_limit = cx.settings.batch_size;
        }
        if cx.is_due(self.stale_at) {
            self.stale_at = cx.now + cx.settings.metadata_max_age.max(SHORTEST_CYCLE);
            cx.wake_by(self.stale_at);
            self.ask_again(&self.known_topics(), cx.now);
        }
        if self.is_bootstrapped() && cx.is_due(self.producer_id.ask_at) {
            let (timeout, identity) = (cx.settings.transaction_timeout, ProducerIdAndEpoch::NONE);
            let request = InitProducerId { transactional_id: None, timeout, identity };
            if self.control.send(cx, &request, InitProducerId::VERSIONS)? {
                self.in_flight = Some(MetadataRequest::ProducerId);
            }
        }
        if self.schedule.is_due(cx) && self.control.ready(cx).is_some() {
            let (topics, auto_create) = self.next_look_up(cx);
            self.schedule.take(cx, topics.iter().copied());
            self.with_records.retain(|topic| topics.binary_search(topic).is_err());
            let names: Vec<_> = topics.iter().map(|it| &*self.topics[*it].name).collect();
            let request = Metadata { topics: &names, auto_create };
            self.control.send(cx, &request, Metadata::VERSIONS)?;
            self.in_flight = Some(MetadataRequest::Topics(topics, cx.now));
        }
        Ok(())
    }

    /// Gives the topics, and whether to create them. One flag serves a whole request, so those
    /// that may be created go apart from the others.
    fn next_look_up(&mut self, cx: &Context) -> (Vec<u32>, bool) {
        // Their ids tell whether this is still the same cluster, before any other topic is used.
        let is_new_connection = self.is_new_connection();
        if is_new_connection {
            self.known_topics().into_iter().for_each(|topic| self.schedule.want(topic));
        }
        let may_create = |index: &u32| {
            let topic = &self.topics[*index];
            cx.settings.auto_create_topics
                && (topic.count() == 0 || topic.is_missing())
                && (self.awaited.contains(*index) || self.with_records.contains(index))
        };
        let (to_create, others): (Vec<_>, _) = self.schedule.wanted().partition(may_create);
        match self.schedule.most_urgent() {
            Some(topic) if !is_new_connection && to_create.contains(&topic) => (to_create, true),
            _ => (others, false),
        }
    }

    fn is_new_connection(&self) -> bool {
        self.answered_on != self.control.connection.id()
    }

    fn known_topics(&self) -> Vec<u32> {
        self.topics.values().filter(|topic| topic.count() > 0).map(|topic| topic.index).collect()
    }

    fn ask_again(&mut self, topics: &[u32], when: Time) {
        self.schedule.want_brokers(when);
        for &topic in topics {
            self.schedule.want(topic);
            self.awaited.review_now(topic);
        }
    }

    /// Leaves the broker, and gives the time at which to try another.
    fn on_refusal(&mut self, cx: &mut Context, error: Error) -> Time {
        self.control.try_next_broker(cx);
        self.refused = (self.refused.0.saturating_add(1), Some(error));
        cx.retry_at(self.refused.0)
    }

    fn on_producer_id(&mut self, cx: &mut Context, reply: &CoordinatorReply) -> Result<()> {
        let error = || reply.code.error("asking for a producer id");
        match error_action(ApiKey::InitProducerId, reply.code, Mode::Idempotent) {
            ErrorAction::Done => {
                self.change_cluster().producer_id = Some(reply.identity.checked()?);
                tracing::info!(producer_id = reply.identity.producer_id, "got a producer id");
                self.producer_id.on_given(reply.identity);
                self.refused = (0, None);
            }
            ErrorAction::Stop if self.producer_id.deadline.is_some() => return Err(error()),
            _ => self.producer_id.ask_at = self.on_refusal(cx, error()),
        }
        Ok(())
    }

    fn on_metadata(
        &mut self,
        cx: &mut Context,
        topics: &[u32],
        asked: Time,
        reply: MetadataReply,
    ) -> Result<()> {
        if reply.code != Code::NONE || reply.brokers.is_empty() {
            if reply.code == Code::REBOOTSTRAP_REQUIRED {
                tracing::info!("the cluster asks for a return to the bootstrap addresses");
                self.change_cluster().brokers.clear();
                self.change_cluster().rebootstraps += 1;
            }
            let error = match reply.code {
                Code::NONE => Error::new(ErrorKind::Connection, "the metadata lists no broker"),
                code => code.error("asking for metadata"),
            };
            self.on_failure(cx, error.clone());
            let later = self.on_refusal(cx, error);
            self.ask_again(topics, later);
            return Ok(());
        }
        self.check_cluster_id(reply.cluster_id)?;
        self.change_cluster().brokers = Brokers::from_iter(reply.brokers);
        let answers: BTreeMap<_, _> = reply.topics.iter().map(|it| (&*it.name, it)).collect();
        // A new connection leads to the same cluster if a topic shows so.
        let (mut is_same_cluster, mut has_lost_topic) = (!self.is_new_connection(), false);
        for topic in topics {
            let topic = self.change_topic(*topic);
            let answer = answers.get(&*topic.name).copied();
            is_same_cluster |= answer.is_some_and(|answer| topic.is_confirmed_by(answer));
            has_lost_topic |= answer.is_some_and(|answer| topic.is_deleted_in(answer));
            topic.update(asked, answer);
        }
        // A cluster that was rebuilt counts producer ids from the start, so ours may be another
        // producer's too. Brokers would then take its batches and ours for repeats of each other.
        if !is_same_cluster || has_lost_topic {
            self.change_cluster().producer_id = None;
            self.producer_id.want();
        }
        // Without topic ids each new connection costs a producer id, so this one is kept in use.
        let lacks_id = reply.topics.iter().any(|it| it.code == Code::NONE && it.id.is_zero());
        let before_idle = cx.settings.idle_timeout / 2;
        if lacks_id && self.producer_id.is_used && before_idle >= LOOK_AGAIN_AFTER {
            self.stale_at = self.stale_at.min(cx.now + before_idle);
        }
        if self.producer_id.ask_at == Time::NEVER {
            self.refused = (0, None);
        }
        (self.answered_on, self.is_in_contact) = (self.control.connection.id(), true);
        self.bootstrap = None;
        self.contact.on_answer(asked);
        Ok(())
    }

    /// Sequence numbers and transactions mean nothing to another cluster.
    fn check_cluster_id(&mut self, id: Option<String>) -> Result<()> {
        match (&self.cluster_id, id) {
            (Some(ours), Some(id)) if *ours != id => {
                let message = format!("the addresses led to cluster {ours}, and now lead to {id}");
                return Err(Error::new(ErrorKind::Protocol, message));
            }
            (None, id) => self.cluster_id = id,
            _ => {}
        }
        Ok(())
    }
}
