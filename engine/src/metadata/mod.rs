//! The metadata task. It also makes first contact, and fetches the idempotent producer id.

mod producer_id;
mod schedule;
mod waiting;

use std::collections::BTreeMap;
use std::sync::Arc;

use self::producer_id::ProducerId;
use self::schedule::Schedule;
use self::waiting::Waiting;
use crate::io_event::ConnectionId;
use crate::network::control::{ControlConnection, ControlEvent};
use crate::network::{self, Context, SHORTEST_CYCLE};
use crate::protocol::error_action::{ErrorAction, Mode, error_action};
use crate::protocol::{
    ApiKey, Code, InitProducerId, InitProducerIdReply, Metadata, MetadataReply, ProducerIdAndEpoch,
    Request, TopicMetadata,
};
use crate::runtime::hub::Hub;
use crate::runtime::inbox::{ClusterMail, ShardMail};
use crate::runtime::sync::{Ordering::Relaxed, Wakeups};
use crate::runtime::topic::{Leader, NO_LEADER, Topic};
use crate::time::Time;
use crate::{Error, ErrorKind};

pub struct MetadataTask {
    hub: Arc<Hub>,
    pub contact: ControlConnection,
    asked: Option<Asked>,
    schedule: Schedule,
    waiting: BTreeMap<u32, Waiting>,
    /// When every topic is next looked up, needed or not.
    stale_at: Time,
    cluster_id: Option<String>,
    /// Until the first metadata has come.
    approach: Option<Approach>,
    producer_id: ProducerId,
    /// The connection of the last answer. Any other may lead to a cluster that was rebuilt.
    answered_on: Option<ConnectionId>,
    is_in_contact: bool,
    /// Refusals in a row, and the last.
    refused: (u32, Option<Error>),
}

enum Asked {
    /// The topics, in the order of their indexes, and when they were asked about.
    Metadata(Vec<Arc<Topic>>, Time),
    ProducerId,
}

struct Approach {
    deadline: Time,
    failures: usize,
    /// A wrong port or certificate says more than a later refused connection.
    cause: Option<Error>,
}

impl MetadataTask {
    pub fn new(hub: Arc<Hub>, cx: &mut Context) -> Self {
        let settings = &hub.settings;
        let deadline = cx.now + settings.connect_timeout;
        Self {
            contact: ControlConnection::new(cx),
            asked: None,
            schedule: Schedule::new(),
            waiting: BTreeMap::new(),
            stale_at: cx.now + settings.metadata_max_age,
            cluster_id: None,
            approach: Some(Approach { deadline, failures: 0, cause: None }),
            producer_id: ProducerId::new(&hub, cx.now),
            answered_on: None,
            is_in_contact: false,
            refused: (0, None),
            hub,
        }
    }

    pub fn is_reached(&self) -> bool {
        self.approach.is_none()
    }

    pub fn on_mail(&mut self, cx: &mut Context, mail: ClusterMail) {
        match mail {
            ClusterMail::Refresh(topic) => self.schedule.want(topic.index),
            ClusterMail::Parked(topic, lane) => self.waiting_for(topic).add_lane(lane),
            ClusterMail::Ready(topic, promise) => self.waiting_for(topic).add_call(promise, cx.now),
            ClusterMail::Exhausted(used_up) => self.producer_id.exhaust(used_up),
        }
    }

    fn waiting_for(&mut self, topic: Arc<Topic>) -> &mut Waiting {
        self.waiting.entry(topic.index).or_insert_with(|| Waiting::new(topic))
    }

    pub fn turn(&mut self, cx: &mut Context) {
        let result = self.listen(cx).and_then(|()| {
            if self.is_new_connection() && std::mem::take(&mut self.is_in_contact) {
                *self.hub.contact_lost.lock() = cx.now;
            }
            self.review_waiting(cx);
            self.ask(cx)
        });
        if let Err(cause) = result {
            self.hub.stop(&cause);
        }
    }

    fn review_waiting(&mut self, cx: &mut Context) {
        let trouble = self.contact.link.last_error().or(self.refused.1.as_ref());
        self.waiting.retain(|_, waiting| waiting.review(cx, &self.hub, trouble));
        let asked = match &self.asked {
            Some(Asked::Metadata(topics, _)) => &topics[..],
            Some(Asked::ProducerId) | None => &[],
        };
        for (index, waiting) in &self.waiting {
            if asked.binary_search_by_key(index, |topic| topic.index).is_err() {
                waiting.ask(cx, &mut self.schedule);
            }
        }
    }

    /// Here and below, an error is the end of the producer.
    fn listen(&mut self, cx: &mut Context) -> Result<(), Error> {
        while let Some(heard) = self.contact.hear(cx) {
            match (heard, self.asked.take()) {
                (ControlEvent::RawReply(answer), Some(Asked::Metadata(topics, asked))) => {
                    match self.contact.read::<Metadata>(cx, &answer) {
                        Ok(reply) => self.on_metadata(cx, (&topics, asked), reply)?,
                        Err(_) => self.ask_again(&topics, cx.now),
                    }
                }
                (ControlEvent::RawReply(answer), Some(Asked::ProducerId)) => {
                    if let Ok(reply) = self.contact.read::<InitProducerId>(cx, &answer) {
                        self.on_producer_id(cx, &reply)?;
                    }
                }
                (ControlEvent::Lost(_), Some(Asked::Metadata(topics, _))) => {
                    self.ask_again(&topics, cx.now)
                }
                (ControlEvent::Down(error), _) => self.note_failed_approach(error),
                _ => {}
            }
        }
        self.check_start(cx)
    }

    fn note_failed_approach(&mut self, error: Error) {
        if let Some(approach) = &mut self.approach {
            approach.failures += 1;
            if approach.failures < self.hub.settings.bootstrap.len() {
                self.contact.link.skip_backoff();
            }
            if !approach.cause.as_ref().is_some_and(network::is_lasting) {
                approach.cause = Some(error);
            }
        }
    }

    /// `connect` gives up only when every bootstrap address has had its chance.
    fn check_start(&mut self, cx: &mut Context) -> Result<(), Error> {
        if let Some(Approach { deadline, failures, cause: Some(cause) }) = &self.approach {
            let all_tried = *failures >= self.hub.settings.bootstrap.len();
            if cause.kind() == ErrorKind::Authentication
                || all_tried && (network::is_lasting(cause) || cx.is_due(*deadline))
            {
                return Err(cause.clone());
            }
        }
        match self.producer_id.deadline() {
            Some(deadline) if self.is_reached() && cx.is_due(deadline) => {
                let cause = self.contact.link.last_error().or(self.refused.1.as_ref()).cloned();
                Err(Error::new(ErrorKind::TimedOut, "no broker gave a producer id").after(cause))
            }
            _ => Ok(()),
        }
    }

    fn ask(&mut self, cx: &mut Context) -> Result<(), Error> {
        if cx.is_due(self.stale_at) {
            self.stale_at = cx.now + self.hub.settings.metadata_max_age.max(SHORTEST_CYCLE);
            cx.wake_by(self.stale_at);
            self.ask_again(&self.known_topics(), cx.now);
        }
        if self.is_reached() && self.producer_id.is_due(cx) {
            let timeout = self.hub.settings.transaction_timeout;
            let request = InitProducerId {
                transactional_id: None,
                timeout,
                identity: ProducerIdAndEpoch::NONE,
            };
            if self.contact.ask(cx, &self.hub, &request, InitProducerId::VERSIONS)? {
                self.asked = Some(Asked::ProducerId);
            }
        }
        if self.schedule.is_due(cx) && self.contact.ready(cx, &self.hub).is_some() {
            let (topics, auto_create) = self.next_look_up();
            self.schedule.take(cx, topics.iter().map(|topic| topic.index));
            topics.iter().for_each(|topic| topic.refresh_asked.store(false, Relaxed));
            let names: Vec<_> = topics.iter().map(|topic| &*topic.name).collect();
            let request = Metadata { topics: &names, auto_create };
            self.contact.ask(cx, &self.hub, &request, Metadata::VERSIONS)?;
            self.asked = Some(Asked::Metadata(topics, cx.now));
        }
        Ok(())
    }

    /// Gives the topics, and whether to create them. One flag serves a whole request, so those
    /// that may be created go apart from the others.
    fn next_look_up(&mut self) -> (Vec<Arc<Topic>>, bool) {
        // Their ids tell whether this is still the same cluster, before any other topic is used.
        let is_new_connection = self.is_new_connection();
        if is_new_connection {
            self.known_topics().iter().for_each(|topic| self.schedule.want(topic.index));
        }
        let may_create = |topic: &Arc<Topic>| {
            self.hub.settings.auto_create_topics
                && (topic.count() == 0 || topic.look_up().is_missing())
                && (self.waiting.contains_key(&topic.index) || topic.has_backlog())
        };
        let wanted = self.schedule.wanted().map(|index| self.hub.topic_at(index));
        let (to_create, others): (Vec<_>, _) = wanted.partition(may_create);
        let urgent = self.schedule.most_urgent().filter(|_| !is_new_connection);
        match to_create.iter().any(|topic| Some(topic.index) == urgent) {
            true => (to_create, true),
            false => (others, false),
        }
    }

    fn is_new_connection(&self) -> bool {
        self.answered_on != self.contact.link.connection()
    }

    fn known_topics(&self) -> Vec<Arc<Topic>> {
        self.hub.topics().into_iter().filter(|topic| topic.count() > 0).collect()
    }

    fn ask_again(&mut self, topics: &[Arc<Topic>], when: Time) {
        self.schedule.want_brokers(when);
        topics.iter().for_each(|topic| self.schedule.want(topic.index));
    }

    /// Leaves the broker, and gives the time at which to try another.
    fn note_refusal(&mut self, cx: &mut Context, error: Error) -> Time {
        self.contact.move_on(cx);
        self.refused = (self.refused.0.saturating_add(1), Some(error));
        cx.retry_at(self.refused.0)
    }

    fn on_producer_id(
        &mut self,
        cx: &mut Context,
        reply: &InitProducerIdReply,
    ) -> Result<(), Error> {
        let error = || reply.code.error("asking for a producer id");
        match error_action(ApiKey::InitProducerId, reply.code, Mode::Idempotent) {
            ErrorAction::Done => {
                self.producer_id.hold(&self.hub, reply.identity.checked()?);
                self.refused = (0, None);
                self.hub.life.start();
            }
            ErrorAction::Stop if self.producer_id.deadline().is_some() => return Err(error()),
            _ => {
                let later = self.note_refusal(cx, error());
                self.producer_id.put_off(later);
            }
        }
        Ok(())
    }

    fn on_metadata(
        &mut self,
        cx: &mut Context,
        (topics, asked): (&[Arc<Topic>], Time),
        reply: MetadataReply,
    ) -> Result<(), Error> {
        let mut wakeups = Wakeups::default();
        if reply.code != Code::NONE || reply.brokers.is_empty() {
            if reply.code == Code::REBOOTSTRAP_REQUIRED {
                tracing::info!("the cluster asks for a return to the bootstrap addresses");
                self.hub.brokers.lock().clear();
                self.hub.tell_shards(|| ShardMail::Disconnect, &mut wakeups);
            }
            let error = match reply.code {
                Code::NONE => Error::new(ErrorKind::Connection, "the metadata lists no broker"),
                code => code.error("asking for metadata"),
            };
            self.note_failed_approach(error.clone());
            let later = self.note_refusal(cx, error);
            self.ask_again(topics, later);
            return Ok(());
        }
        self.check_cluster_id(reply.cluster_id)?;
        let brokers = BTreeMap::from_iter(reply.brokers);
        let mut changed =
            std::mem::replace(&mut *self.hub.brokers.lock(), brokers.clone()) != brokers;
        let answers: BTreeMap<_, _> =
            reply.topics.iter().map(|topic| (&*topic.name, topic)).collect();
        let answer = |topic: &Topic| answers.get(&*topic.name).copied();
        // A new connection leads to the same cluster if a topic shows so.
        let is_unsure = self.is_new_connection()
            && !topics.iter().any(|topic| is_still_there(topic, answer(topic)));
        if is_unsure || topics.iter().any(|topic| is_gone(topic, answer(topic))) {
            self.producer_id.withdraw(&self.hub);
        }
        (self.answered_on, self.is_in_contact) = (self.contact.link.connection(), true);
        for topic in topics {
            changed |= update(topic, asked, answer(topic));
            changed |= topic.look_up_awaited.swap(false, Relaxed);
        }
        if changed {
            tracing::debug!(brokers = brokers.len(), "leaders or brokers have changed");
            self.hub.tell_shards(|| ShardMail::Rerouted, &mut wakeups);
        }
        if !matches!(self.producer_id, ProducerId::Wanted { .. }) {
            self.refused = (0, None);
        }
        if self.approach.take().is_some() && !self.hub.settings.idempotence {
            self.hub.life.start();
        }
        Ok(())
    }

    /// Sequence numbers and transactions mean nothing to another cluster.
    fn check_cluster_id(&mut self, id: Option<String>) -> Result<(), Error> {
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

fn is_still_there(topic: &Topic, answer: Option<&TopicMetadata>) -> bool {
    topic.count() > 0 && answer.is_some_and(|it| it.code == Code::NONE) && !is_gone(topic, answer)
}

/// Whether the topic that we knew has gone since the last look-up, replaced or not.
fn is_gone(topic: &Topic, answer: Option<&TopicMetadata>) -> bool {
    let (Some(answer), known) = (answer.filter(|_| topic.count() > 0), topic.look_up()) else {
        return false;
    };
    answer.id.replaces(known.id)
        || answer.code == Code::UNKNOWN_TOPIC_OR_PARTITION && !known.is_missing()
}

/// Tells whether a leader, or the topic itself, has changed.
fn update(topic: &Topic, asked: Time, answer: Option<&TopicMetadata>) -> bool {
    let code = match answer {
        Some(answer) if answer.code != Code::NONE => answer.code,
        Some(answer) if !answer.partitions.is_empty() => {
            return topic.update(asked, answer.id, &leaders(answer));
        }
        _ => Code::LEADER_NOT_AVAILABLE,
    };
    topic.set_trouble(asked, code.error(format_args!("topic {}", topic.name)))
}

/// The count is that of the entries, so that no index can ask for memory.
fn leaders(topic: &TopicMetadata) -> Vec<Leader> {
    let mut leaders = vec![Leader { node: NO_LEADER, epoch: -1 }; topic.partitions.len()];
    for partition in &topic.partitions {
        if let Some(leader) = usize::try_from(partition.index).ok().and_then(|i| leaders.get_mut(i))
        {
            *leader = Leader { node: partition.leader, epoch: partition.leader_epoch };
        }
    }
    leaders
}
