//! Builds one request to a leader: which batches go in it, and their bytes.

use std::mem;
use std::ops::RangeInclusive;

use bytes::Bytes;

use super::batch::ProducerBatch;
use super::broker::{Broker, InFlightRequest, RequestContents};
use super::context::ProduceContext;
use super::in_flight::{NextSend, Order};
use super::log_check::{LogCheck, is_backdated};
use super::partition::Partition;
use super::partitions::Partitions;
use super::request_limit::RequestLimit;
use super::scheduler::ReadyQueue;
use super::source::{BatchSource, TakeBatch};
use crate::config::{BATCH_FRAMING, MAX_IN_FLIGHT};
use crate::metadata::{MetadataMessage, TopicPartition};
use crate::metrics::Measurement;
use crate::network::{Pacer, SentRequest};
use crate::protocol::error_action::Mode;
use crate::protocol::{ApiKey, ProduceWriter};
use crate::record::body::{Body, Boundary};
use crate::record::header;
use crate::time::Time;
use crate::{Acks, Compression};

/// It is kept between requests only for its memory.
#[derive(Default)]
pub struct RequestBuilder {
    chosen: Vec<(TopicPartition, NextSend)>,
    /// A record that the broker has hung up on waits until it has answered something smaller.
    suspects: Vec<TopicPartition>,
    has_met_suspect: bool,
}

impl RequestBuilder {
    /// Sends at most one request, for some of the partitions. The connection must be ready.
    pub fn send(
        &mut self,
        cx: &mut ProduceContext,
        source: &mut impl BatchSource,
        (partitions, ready): (&mut Partitions, &mut ReadyQueue),
        (node, broker): (i32, &mut Broker),
    ) {
        // From version 13 topics go by id (KIP-516), which an older broker's metadata may have lacked.
        let versions = broker.connection.versions().expect("the connection is ready");
        let (oldest, newest) = versions_for(cx.mode()).into_inner();
        let [by_name, newest] = [newest.min(ProduceWriter::TOPIC_IDS_FROM - 1), newest]
            .map(|newest| move || versions.pick(ApiKey::Produce, oldest..=newest));
        let goes_by_id = newest().is_ok_and(|version| version >= ProduceWriter::TOPIC_IDS_FROM);

        let lacks_id = source
            .take_ready(|take| self.choose(cx, take, (partitions, ready), broker, goes_by_id));
        if !self.chosen.is_empty() {
            self.suspects.iter().for_each(|tp| _ = partitions.change(*tp));
        }
        match (self.chosen.first(), if lacks_id { by_name() } else { newest() }) {
            // An empty request, whose answer has the suspects scheduled again.
            (None, Ok(version)) if !self.suspects.is_empty() => {
                self.produce(cx, partitions, (node, broker), version);
            }
            (None, _) => {}
            (Some(_), Err(error)) => {
                let chosen = self.chosen.iter();
                chosen.for_each(|(tp, _)| partitions.change(*tp).fail_unsent(cx, source, &error));
            }
            (Some((tp, NextSend::CheckLog)), _) => check_log(cx, partitions.change(*tp), broker),
            (Some(_), Ok(version)) => self.produce(cx, partitions, (node, broker), version),
        }
        self.chosen.clear();
        self.suspects.clear();
        broker.has_suspect |= mem::take(&mut self.has_met_suspect);
    }

    /// Tells whether a topic that was chosen has no id.
    fn choose(
        &mut self,
        cx: &mut ProduceContext,
        take: &mut TakeBatch<'_>,
        (partitions, ready): (&mut Partitions, &mut ReadyQueue),
        broker: &Broker,
        goes_by_id: bool,
    ) -> bool {
        // Ahead of the pace, a batch that can grow goes only if it has waited for a whole request.
        // Full batches could otherwise keep the connection from it for good.
        let (connection, now) = (&broker.connection, cx.net.now);
        let is_idle = connection.in_flight() == 0;
        let is_on_pace = connection.openings().0 <= now || cx.is_last_turn;
        let growing_before = if is_on_pace { Time::NEVER } else { broker.last_answered_was_sent };
        let (mut room, mut lacks_id) =
            (cx.settings.request_room().min(broker.limit.bytes()), false);
        while (room > 0 || self.chosen.is_empty())
            && let Some(tp) = ready.next(partitions, growing_before)
        {
            let (partition, place) = partitions.dequeue(tp);
            let Some(next) = partition.next(cx.net.now) else { continue };
            let is_suspect =
                matches!(next, NextSend::Resend(at) if partition.in_flight.at(at).hang_ups > 0);
            self.has_met_suspect |= is_suspect;
            if is_suspect && !broker.limit.has_answered {
                self.suspects.push(tp);
                continue;
            }
            // A name would also reach a cluster that was rebuilt, where our producer id is not ours.
            let has_id = !partition.topic.id.is_zero();
            let goes_by_name = !goes_by_id || !has_id || next == NextSend::CheckLog;
            let is_unconfirmed = partition.confirmed_at < broker.trusts_look_ups_from;
            if goes_by_name && is_unconfirmed && cx.raises_epochs() {
                // The look-up's answer has it scheduled again.
                cx.refresh_metadata(tp.topic, true);
                continue;
            }
            let partition = partitions.change(tp);
            let limit = partition.topic.batch_limit.min(broker.limit.bytes());
            let framing = BATCH_FRAMING + partition.topic.name.len();
            let len = match next {
                NextSend::Fresh => partition.unsent.stage(take, limit) + framing,
                NextSend::Resend(at) => partition.in_flight.at(at).batch.body.span.len + framing,
                // It needs a request to itself.
                NextSend::CheckLog => usize::MAX,
            };
            let len = if is_suspect { usize::MAX } else { len };
            if len <= room || self.chosen.is_empty() && (is_idle || !is_suspect) {
                self.chosen.push((tp, next));
                lacks_id |= !has_id;
            } else {
                partition.waits_for = place;
                break;
            }
            room = room.saturating_sub(len);
        }
        lacks_id
    }

    fn produce(
        &mut self,
        cx: &mut ProduceContext,
        partitions: &mut Partitions,
        (node, Broker { connection, limit, .. }): (i32, &mut Broker),
        version: i16,
    ) {
        self.chosen.sort_unstable_by_key(|(tp, _)| *tp);
        let by_topic = || self.chosen.chunk_by(|(a, _), (b, _)| a.topic == b.topic);
        let acks = match cx.settings.acks {
            Acks::None => 0,
            Acks::Leader => 1,
            Acks::All => -1,
        };
        let timeout = cx.settings.request_timeout.min(cx.settings.delivery_timeout);
        let sent = SentRequest { version, at: cx.net.now, timeout, is_answered: acks != 0 };
        let (header, id) =
            (connection.header(&cx.settings, version), cx.settings.transactional_id.as_deref());
        let ack_timeout = cx.settings.ack_timeout.unwrap_or(timeout);
        let mut request = ProduceWriter::new(header, id, acks, ack_timeout, by_topic().count());
        let mut contents = RequestContents::default();
        contents.batches.reserve(self.chosen.len());
        let may_grow =
            connection.pacer().is_some_and(Pacer::has_headroom) && cx.net.now >= limit.growth_from;
        for batches in by_topic() {
            let (topic, start) = (&partitions.change(batches[0].0).topic, contents.batches.len());
            request.topic(&topic.name, topic.id, batches.len());
            contents.topics.push((topic.clone(), start..start + batches.len()));
            for &(tp, next) in batches {
                let partition = partitions.change(tp);
                if may_grow {
                    grow_batches(cx, partition);
                }
                let attempt = fit(cx, partition, next, limit);
                let (id, len) = write(cx, partition, attempt, &mut request);
                contents.len += len;
                contents.batches.push((tp, id));
            }
        }
        cx.measure(Measurement::RequestSent(node));
        connection.send(&mut cx.net, sent, request.finish(), InFlightRequest::Produce(contents));
    }
}

/// A partition has only five batches in flight, so only larger ones can fill a longer link.
fn grow_batches(cx: &mut ProduceContext, partition: &Partition) {
    let Partition { tp, topic, unsent, in_flight, .. } = partition;
    let may_grow = topic.batch_limit == cx.settings.batch_size
        && topic.batch_limit < cx.settings.largest_batch();
    if may_grow && in_flight.len() + 1 >= MAX_IN_FLIGHT && unsent.len() > MAX_IN_FLIGHT {
        cx.outbox.to_metadata.push(MetadataMessage::RaiseBatchLimit(tp.topic));
    }
}

/// Gives the batch's place among those in flight, and its first records if it cannot go whole.
fn fit(
    cx: &mut ProduceContext,
    Partition { topic, unsent, in_flight, sequences, .. }: &mut Partition,
    next: NextSend,
    limit: &RequestLimit,
) -> (usize, Option<Body>) {
    let bytes = topic.batch_limit.min(limit.bytes());
    // A merged batch may be a little over the size. That matters only if nothing would tell.
    let batch_size = cx.settings.batch_size;
    let is_strict = topic.batch_limit != batch_size
        || limit.bytes() <= batch_size
        || cx.settings.batch_room() / 2 < batch_size
        || cx.settings.acks == Acks::None;
    let is_over = |it: &ProducerBatch| is_strict && it.body.span.len > bytes && it.count() > 1;
    let NextSend::Resend(at) = next else {
        let mut batch = unsent.pop_merged(bytes, &mut cx.outbox.freed_chunks);
        if is_over(&batch) {
            batch = unsent.keep_first(batch, Boundary::Every(bytes));
        }
        // A record that may be too large for the broker goes alone, so that it can fail alone.
        let is_unproven = |it: &ProducerBatch| it.body.span.len > limit.proven();
        if batch.count() > 1
            && is_unproven(&batch)
            && cx.settings.acks != Acks::None
            && let Some(index) = batch.body.first_over(limit.proven())
        {
            batch = unsent.keep_first(batch, Boundary::Before(&[index, index + 1]));
        }
        // The first batch to have grown may be too large as well.
        let has_grown = batch.body.span.len > batch_size.max(limit.proven()) / 8 * 9
            && topic.batch_limit > batch_size;
        let goes_last = has_grown || batch.count() == 1 && is_unproven(&batch);
        let txn = cx.txn.as_ref().map(|txn| txn.context);
        let sequence = cx.settings.idempotence.then(|| sequences.assign(txn, batch.count()));
        let at = in_flight.push(batch, sequence);
        in_flight.at_mut(at).goes_last = goes_last;
        return (at, None);
    };
    let sent = in_flight.at(at);
    if !sent.is_in_doubt() {
        if is_over(&sent.batch) {
            in_flight.split(at, Boundary::Every(bytes));
        }
        return (at, None);
    }
    let first_records = sent.partial.cut(&sent.batch.body, limit.bytes_in_doubt());
    // What follows would only be out of sequence.
    (at, first_records.inspect(|_| in_flight.stop_pipelining()))
}

/// Adds the attempt to a request. Gives the id that its answer will need, and its size.
fn write(
    cx: &mut ProduceContext,
    partition: &mut Partition,
    (at, first_records): (usize, Option<Body>),
    request: &mut ProduceWriter,
) -> (u32, usize) {
    let (node, in_flight) = (partition.leader(), &mut partition.in_flight);
    let span = first_records.as_ref().unwrap_or(&in_flight.at(at).batch.body).span;
    let is_old =
        cx.raises_epochs() && is_backdated(&cx.settings, cx.net.wall_ms - span.max_timestamp);
    partition.log_check = None;
    let largest_accepted = in_flight.largest_accepted;
    let sent = in_flight.mark_sent(at, node, is_old);
    (sent.partial.count, sent.partial.len) = (span.count, span.len);

    let compresses = cx.settings.compression != Compression::None;
    let mut compress = |body: &Body| Bytes::copy_from_slice(cx.compressor.compress(&body.parts));
    let payload = match &first_records {
        Some(records) if compresses => &[compress(records)],
        Some(records) => &records.parts[..],
        None => {
            if compresses && sent.batch.compressed.is_none() {
                sent.batch.compressed = Some(compress(&sent.batch.body));
            }
            sent.batch.payload()
        }
    };
    let transactional = if cx.txn.is_some() { header::TRANSACTIONAL } else { 0 };
    let attributes = cx.compressor.attribute() | transactional;
    let header = header::encode(&span, attributes, sent.sequence, payload);
    request.partition(partition.tp.index as i32, &header, payload);
    let wire_len = payload.iter().map(Bytes::len).sum();
    // With nothing behind it, a batch that is too large for the topic can be split in order.
    sent.goes_last |= cx.order == Order::ByNoResend && wire_len > largest_accepted;

    cx.measure(if sent.attempts == 1 {
        let [raw, wire] = [span.len, wire_len].map(|len| len + header::HEADER_LEN);
        let capacity = cx.settings.batch_size.max(partition.topic.batch_limit);
        let queued = cx.net.now - sent.batch.opened;
        Measurement::BatchSent { node, raw, wire, capacity, queued }
    } else {
        Measurement::BatchRetried(node)
    });
    (sent.id, span.len)
}

/// If the broker speaks no version of the request, the batch fails.
fn check_log(cx: &mut ProduceContext, partition: &mut Partition, to: &mut Broker) {
    let subject = partition.log_check_subject();
    let known = partition.log_check.take().filter(|known| known.subject == subject);
    let check = partition.log_check.insert(known.unwrap_or(LogCheck::new(subject)));
    let version = match check.version(to.connection.versions().expect("the connection is ready")) {
        Ok(version) => version,
        Err(cause) => return partition.give_up_log_check(cx, cause),
    };
    let (tp, id) = (partition.tp, partition.in_flight.mark_awaited(0).id);
    let timeout = cx.settings.request_timeout;
    let frame =
        check.request(&partition.topic.name, tp.index, to.connection.header(&cx.settings, version));
    let sent = SentRequest { version, at: cx.net.now, timeout, is_answered: true };
    to.connection.send(&mut cx.net, sent, vec![frame], InFlightRequest::LogCheck(tp, id));
}

/// The request's version is what tells a broker which transaction protocol is meant (KIP-890).
fn versions_for(mode: Mode) -> RangeInclusive<i16> {
    let (oldest, newest) = ProduceWriter::VERSIONS.into_inner();
    match mode {
        Mode::Plain | Mode::Idempotent => oldest..=newest,
        Mode::TransactionV1 => oldest..=11,
        Mode::TransactionV2 => 12..=newest,
    }
}
