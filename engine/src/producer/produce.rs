//! Produce requests: which batches go in one, and whose answer is whose.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use smallvec::SmallVec;

use super::Shard;
use super::backlog::Collector;
use super::in_flight::Next;
use crate::network::{Context, Sent, blame};
use crate::protocol::error_action::Mode;
use crate::protocol::{ApiKey, Code, ProduceReply, ProduceWriter, ProducedPartition, TopicId};
use crate::runtime::inbox::ShardMail;
use crate::runtime::sync::Ordering::Relaxed;
use crate::runtime::topic::{Leader, PartitionKey, Topic};
use crate::time::Time;
use crate::{Acks, Error, ErrorKind};

/// A batch's header and its share of the request's framing, generously.
const BATCH_FRAMING: usize = 96;

pub enum Tag {
    Produce(Manifest),
    /// About the partition's batch with this id.
    Inquiry(PartitionKey, u32),
}

/// What a Produce request carries.
#[derive(Default)]
pub struct Manifest {
    /// In the order of their keys, each with its id in the partition's window.
    pub batches: Vec<(PartitionKey, u32)>,
    topics: SmallVec<[TopicSent; 1]>,
    /// Of its records, before compression.
    pub len: usize,
}

/// A topic, the id that it was sent under, and which of the batches are its own.
type TopicSent = (Arc<Topic>, TopicId, Range<usize>);

impl Shard {
    /// Sends to the broker for as long as that is worth while.
    pub(super) fn pump(&mut self, cx: &mut Context, node: i32) {
        loop {
            let broker = self.roster.brokers.get_mut(&node).expect("a known broker");
            // A broker serves one request at a time, so a batch that could still grow gains
            // nothing by waiting in its socket.
            let is_pipelined = broker.link.in_flight() > 0;
            let has_room = broker.link.in_flight() < cx.settings.max_in_flight;
            if broker.ready.is_empty() || is_pipelined && !(broker.has_full && has_room) {
                return;
            }
            // A connection that is made any sooner would be closed as idle.
            let connect_at = broker.due.checked_sub(cx.settings.idle_timeout).unwrap_or_default();
            if !is_pipelined && !cx.is_due(connect_at) {
                return;
            }
            let Some(versions) = broker.link.ready(cx, || broker.address.clone()) else { return };
            if !is_pipelined && !cx.is_due(broker.due) {
                return;
            }
            // From version 13 topics go by id, which an older broker's metadata may have lacked.
            let ours = versions_for(self.common.mode());
            let by_name = versions.pick(
                ApiKey::Produce,
                *ours.start()..=(ProduceWriter::TOPIC_IDS_FROM - 1).min(*ours.end()),
            );
            let newest = versions.pick(ApiKey::Produce, ours);

            let goes_by_id = newest.as_ref().is_ok_and(|it| *it >= ProduceWriter::TOPIC_IDS_FROM);
            self.choose(cx, node, is_pipelined, goes_by_id);
            let mut keys = self.chosen.iter().map(|(key, _)| *key);
            let lacks_id =
                keys.any(|key| self.roster.partitions.get(key).partition.topic_id.is_zero());
            match if lacks_id { by_name } else { newest } {
                Ok(_) if self.chosen.is_empty() => {}
                Ok(_) if self.chosen[0].1 == Next::Inquiry => self.inquire(cx, node),
                Ok(version) => self.send(cx, node, version),
                Err(error) => self.chosen.iter().for_each(|(key, _)| {
                    self.roster
                        .partitions
                        .get(*key)
                        .partition
                        .fail_unsent(&mut self.common, &error);
                }),
            }
            // The look-up's answer has them filed again.
            for key in self.unconfirmed.drain(..) {
                let topic = &self.roster.partitions.get(key).partition.topic;
                topic.look_up_awaited.store(true, Relaxed);
                self.common.hub.ask_refresh(topic, &mut self.common.wakeups);
            }
            let keys = self.passed_over.drain(..).chain(self.chosen.drain(..).map(|(key, _)| key));
            keys.for_each(|key| self.roster.file(cx, &mut self.common, key));
        }
    }

    /// Empties the broker's list into the scratch lists. This alone holds a lane's lock.
    fn choose(&mut self, cx: &Context, node: i32, only_full: bool, goes_by_id: bool) {
        let (partitions, brokers) = (&mut self.roster.partitions, &mut self.roster.brokers);
        let broker = brokers.get_mut(&node).expect("a known broker");
        (broker.due, broker.has_full) = (Time::NEVER, false);
        let usual = partitions.get(broker.ready[0]).partition.backlog.first_lane().cloned();
        let mut collector = Collector::new(usual.as_ref());
        let mut room = cx.settings.max_request_size.min(broker.limit.bytes());
        for key in broker.ready.drain(..) {
            let filed = partitions.get(key);
            if !filed.leave(node) {
                continue;
            }
            let partition = &mut filed.partition;
            let is_wanted = |next: &Next| {
                let is_full = *next != Next::Fresh || partition.backlog.has_full();
                (room > 0 || self.chosen.is_empty()) && (is_full || !only_full)
            };
            let Some(next) = partition.next(node, cx.now).filter(is_wanted) else {
                self.passed_over.push(key);
                continue;
            };
            // A name would also reach a cluster that was rebuilt, where our producer id is not ours.
            let goes_by_name = !goes_by_id || partition.topic_id.is_zero() || next == Next::Inquiry;
            let is_unconfirmed = partition.looked_up < broker.trusts_look_ups_from;
            if goes_by_name && is_unconfirmed && self.common.raises_epochs() {
                self.unconfirmed.push(key);
                continue;
            }
            let len = match next {
                // It needs a request to itself.
                Next::Inquiry => usize::MAX,
                _ => {
                    partition.stage(next, &broker.limit, &mut collector)
                        + BATCH_FRAMING
                        + partition.topic.name.len()
                }
            };
            if len <= room || self.chosen.is_empty() {
                self.chosen.push((key, next));
            } else {
                self.passed_over.push(key);
            }
            room = room.saturating_sub(len);
        }
    }

    fn inquire(&mut self, cx: &mut Context, node: i32) {
        let key = self.chosen[0].0;
        let partition = &mut self.roster.partitions.get(key).partition;
        let link = &mut self.roster.brokers.get_mut(&node).expect("a known broker").link;
        let versions = link.versions().expect("the link is ready");
        let Some(version) = partition.prepare_inquiry(&mut self.common, node, versions) else {
            return;
        };
        let sent =
            Sent { version, at: cx.now, timeout: cx.settings.request_timeout, is_answered: true };
        link.send(cx, sent, |header| {
            let (frame, id) = partition.inquire(header);
            (vec![frame], Tag::Inquiry(key, id))
        });
    }

    fn send(&mut self, cx: &mut Context, node: i32, version: i16) {
        let Self { roster, common, chosen, .. } = self;
        chosen.sort_unstable_by_key(|(key, _)| *key);
        let by_topic = || chosen.chunk_by(|(a, _), (b, _)| a.topic == b.topic);
        let acks = match cx.settings.acks {
            Acks::None => 0,
            Acks::Leader => 1,
            Acks::All => -1,
        };
        let timeout = cx.settings.request_timeout.min(cx.settings.delivery_timeout);
        let sent = Sent { version, at: cx.now, timeout, is_answered: acks != 0 };
        let broker = roster.brokers.get_mut(&node).expect("a known broker");
        broker.link.send(cx, sent, |header| {
            let id = common.hub.transactional_id.as_deref();
            let mut request = ProduceWriter::new(header, id, acks, timeout, by_topic().count());
            let mut manifest = Manifest::default();
            manifest.batches.reserve(chosen.len());
            for batches in by_topic() {
                let first = &roster.partitions.get(batches[0].0).partition;
                let start = manifest.batches.len();
                request.topic(&first.topic.name, first.topic_id, batches.len());
                manifest.topics.push((
                    first.topic.clone(),
                    first.topic_id,
                    start..start + batches.len(),
                ));
                for &(key, next) in batches {
                    let partition = &mut roster.partitions.get(key).partition;
                    let (id, len) =
                        partition.write(common, (next, node, sent.at), &broker.limit, &mut request);
                    manifest.len += len;
                    manifest.batches.push((key, id));
                }
            }
            (request.finish(), Tag::Produce(manifest))
        });
    }

    pub(super) fn on_reply(
        &mut self,
        cx: &mut Context,
        node: i32,
        (manifest, sent): (&Manifest, Sent),
        frame: &[u8],
    ) -> Result<(), Error> {
        let reply = ProduceReply::decode_frame(sent.version, frame)
            .map_err(|error| blame(&format_args!("broker {node}"), &error))?;
        let answers = manifest.answers(&reply).ok_or_else(|| {
            let message = format!("broker {node} did not answer once for each partition sent");
            Error::new(ErrorKind::Protocol, message)
        })?;
        self.common.recorder().request_done(node, cx.now - sent.at);
        let broker = self.roster.brokers.get_mut(&node).expect("a known broker");
        broker.limit.on_answered(cx.now, manifest.len, cx.now - sent.at, sent.timeout);
        self.throttle(cx, node, reply.throttle);
        let mut is_rerouted = !reply.endpoints.is_empty();
        if is_rerouted {
            self.common.hub.brokers.lock().extend(reply.endpoints.iter().cloned());
        }
        let topic_ids =
            manifest.topics.iter().flat_map(|(_, id, batches)| batches.clone().map(|_| *id));
        for ((&(key, id), answer), topic_id) in manifest.batches.iter().zip(answers).zip(topic_ids)
        {
            let partition = &mut self.roster.partitions.get(key).partition;
            if let Some((node, epoch)) = answer.leader.filter(|(node, _)| *node >= 0)
                && answer.code != Code::NONE
                && partition.topic.follow_hint(topic_id, key.index, Leader { node, epoch })
            {
                tracing::debug!(%partition, node, epoch, "following a leader hint");
                is_rerouted = true;
            }
            partition.on_answer(cx, &mut self.common, id, answer);
            self.roster.file(cx, &mut self.common, key);
        }
        if is_rerouted {
            self.common.hub.tell_shards(|| ShardMail::Rerouted, &mut self.common.wakeups);
        }
        Ok(())
    }
}

impl Manifest {
    /// The answer to each batch in turn, if the reply has exactly those.
    fn answers<'a>(&self, reply: &'a ProduceReply) -> Option<Vec<&'a ProducedPartition>> {
        let mut answers = vec![None; self.batches.len()];
        for (at, answered) in reply.topics.iter().enumerate() {
            let in_order_first = self.topics.iter().skip(at).take(1).chain(&self.topics);
            let (.., range) = in_order_first.into_iter().find(|(topic, id, _)| {
                if answered.name.is_empty() {
                    answered.id == *id
                } else {
                    answered.name == topic.name
                }
            })?;
            for answer in &answered.partitions {
                let index = u32::try_from(answer.index).ok()?;
                let batches = &self.batches[range.clone()];
                let at = batches.binary_search_by_key(&index, |(key, _)| key.index).ok()?;
                if answers[range.start + at].replace(answer).is_some() {
                    return None;
                }
            }
        }
        answers.into_iter().collect()
    }
}

/// The request's version is what tells a broker which transaction protocol is meant.
fn versions_for(mode: Mode) -> RangeInclusive<i16> {
    let (oldest, newest) = ProduceWriter::VERSIONS.into_inner();
    match mode {
        Mode::Plain | Mode::Idempotent => oldest..=newest,
        Mode::TransactionV1 => oldest..=11,
        Mode::TransactionV2 => 12..=newest,
    }
}
