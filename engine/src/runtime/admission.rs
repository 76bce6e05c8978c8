//! Admits a caller's record to a lane, or refuses it.

use std::sync::Arc;

use super::budget::{Budget, Charge};
use super::budget_waiters::{OrderKey, QueuePosition};
use super::flush_tracker::Generations;
use super::inbox::{Inboxes, Mail};
use super::lane::{FLUSHED, Lane, LaneState, PendingBatch, last_receipt};
use super::receipt::{Completion, Receipt};
use super::sync::{MutexGuard, Ordering::Relaxed, Wakeups};
use super::topic::{Topic, Topics};
use crate::io::clock::Clock;
use crate::producer::accumulator::{Appended, TopicAccumulator};
use crate::producer::delivery::stopped;
use crate::producer::partition_map::grow_to;
use crate::producer::partitioner::{self, Route};
use crate::record::buffer::Entry;
use crate::record::encoding::Content;
use crate::security::fork::Process;
use crate::{Error, ErrorKind, Partitioner, Result, Settings};

#[derive(Clone)]
pub struct ProducerRecord<'a> {
    pub topic: &'a Arc<Topic>,
    pub content: Content<'a>,
    pub partition: Option<u32>,
    pub timestamp: Option<i64>,
}

/// Why a record was not admitted.
pub enum Refusal {
    /// It may be later: the send can wait in this broker's queue.
    NoRoom(i32),
    /// A custom partitioner needs the partition count.
    NoMetadata,
    Failed(Error),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub struct Admission {
    pub settings: Arc<Settings>,
    pub clock: Clock,
    pub process: Process,
    pub budget: Arc<Budget>,
    pub inboxes: Arc<Inboxes>,
    pub topics: Arc<Topics>,
    /// Below this encoded size, a record is within every limit.
    surely_fits: usize,
    /// Made once, since a caller may get it for every record.
    full: Error,
}

impl Admission {
    pub fn new(settings: Arc<Settings>, clock: Clock) -> Self {
        let budget = Budget::new(settings.memory_budget);
        let inboxes = Arc::new(Inboxes::new(&settings));
        let full = "the memory budget has no room for the record now: try again, or use send";
        Self {
            surely_fits: settings.max_record_size.min(budget.largest_record()),
            full: Error::new(ErrorKind::Full, full),
            topics: Arc::new(Topics::new(settings.batch_size, inboxes.clone())),
            budget: Arc::new(budget),
            process: Process::current(),
            inboxes,
            settings,
            clock,
        }
    }

    #[inline(always)]
    pub fn try_send(&self, lane: &Arc<Lane>, record: &ProducerRecord<'_>) -> Result<Receipt> {
        self.admit(lane, record, None).map_err(|refusal| match refusal {
            Refusal::NoRoom(_) => self.full.clone(),
            Refusal::NoMetadata => {
                let message = "the custom partitioner needs the topic's metadata: await ready()";
                Error::new(ErrorKind::Full, message).after(record.topic.snapshot().error.clone())
            }
            Refusal::Failed(error) => error,
        })
    }

    /// `position` is where the send stands, if it already waits for room.
    #[inline(always)]
    pub(super) fn admit(
        &self,
        lane: &Arc<Lane>,
        record: &ProducerRecord<'_>,
        position: Option<QueuePosition>,
    ) -> Result<Receipt, Refusal> {
        self.process.check()?;
        let (content, content_len) = (&record.content, record.content.encoded_len());
        if content_len > self.surely_fits || record.timestamp.is_some_and(i64::is_negative) {
            self.check(record, content_len).map_err(|error| self.reject(lane, error))?;
        }
        let route = match (&self.settings.partitioner, record.partition, content.key) {
            (Partitioner::Custom(choose), None, Some(key)) => {
                self.custom_route(lane, record.topic, |count| {
                    choose.0(&record.topic.name, key, count)
                })?
            }
            (partitioner, partition, key) => partitioner::route(partitioner, partition, key),
        };
        let coarse_ms = record.timestamp.unwrap_or_else(|| self.clock.coarse_wall_ms());

        let mut state = lane.state.lock();
        let timestamp = record.timestamp.unwrap_or(coarse_ms.max(state.wall_ms));
        let generation = state.generation;
        if generation != FLUSHED
            && !self.budget.has_waiters()
            && let Some(topic) = state.topic(record.topic.index)
            && record.topic.is_current(&topic.metadata)
            && let Some(batch) = topic.try_append(route, Entry { content, content_len, timestamp })
        {
            return Ok(last_receipt(batch, generation, timestamp));
        }
        self.admit_slowly(lane, state, record, route, position)
    }

    #[inline(never)]
    fn admit_slowly(
        &self,
        lane: &Arc<Lane>,
        mut state: MutexGuard<'_, LaneState>,
        record: &ProducerRecord<'_>,
        route: Route,
        position: Option<QueuePosition>,
    ) -> Result<Receipt, Refusal> {
        check_open(lane, &state)?;
        let mut wakeups = Wakeups::default();
        let admitted = self.append((lane, &mut state), record, (route, position), &mut wakeups);
        match &admitted {
            Err(Refusal::NoRoom(_)) => self.inboxes.send_now(&mut wakeups),
            Err(Refusal::Failed(it)) => self.inboxes.fail_txn(lane.txn(), it, &mut wakeups),
            _ => {}
        }
        drop(state);
        admitted
    }

    /// Asks the accumulator what the record needs, gets that from the budget, and tells a shard.
    #[inline]
    fn append(
        &self,
        (lane, state): (&Arc<Lane>, &mut LaneState),
        record: &ProducerRecord<'_>,
        (route, position): (Route, Option<QueuePosition>),
        wakeups: &mut Wakeups,
    ) -> Result<Receipt, Refusal> {
        state.wall_ms = self.clock.wall_ms();
        if state.generation == FLUSHED {
            state.generation = lane.group.newest_generation.fetch_add(1, Relaxed) + 1;
        }
        let (&ProducerRecord { topic, ref content, .. }, generation) = (record, state.generation);
        let timestamp = record.timestamp.unwrap_or(state.wall_ms);
        let entry = Entry { content, content_len: content.encoded_len(), timestamp };
        let accumulator = self.accumulator((lane, state), topic, wakeups)?;
        let placement = accumulator.place(route, entry, self.topics.backlog(topic.index));
        let checked = self.check_partition(topic, placement.partition.or(route.partition()));
        checked.inspect_err(|_| accumulator.cancel(&placement))?;

        let is_custom = matches!(self.settings.partitioner, Partitioner::Custom(_));
        let key = if is_custom { self.order_key(record) } else { (topic.index, route) };
        let Some((chunks, bytes)) = self.budget.take(&placement, key, position) else {
            accumulator.cancel(&placement);
            return Err(Refusal::NoRoom(placement.broker));
        };
        let (appended, batch) = accumulator.append(&placement, (entry, chunks), || {
            lane.flush_tracker.open(generation);
            let pending = PendingBatch {
                completion: Arc::new(Completion::new(self.settings.spin, self.process)),
                lane: lane.clone(),
                charge: Charge { broker: placement.broker, bytes: 0 },
                generations: Generations::new(generation),
            };
            (self.clock.now(), pending)
        });
        batch.pending.charge.bytes += bytes;
        match appended {
            Appended::ToOpenBatch | Appended::Parked { is_first: false } => {}
            Appended::OpenedBatch(opened) => self.inboxes.post_opened(lane, opened, wakeups),
            Appended::Parked { is_first: true } => {
                self.inboxes.first().post(Mail::Parked(topic.index, lane.clone()), wakeups);
            }
        }
        Ok(last_receipt(batch, generation, timestamp))
    }

    /// Gives the lane's accumulator for the topic, brought up to the last snapshot.
    #[inline]
    pub(super) fn accumulator<'a>(
        &self,
        (lane, state): (&Arc<Lane>, &'a mut LaneState),
        topic: &Arc<Topic>,
        wakeups: &mut Wakeups,
    ) -> Result<&'a mut TopicAccumulator<PendingBatch>> {
        if !state.topic(topic.index).is_some_and(|known| topic.is_current(&known.metadata)) {
            self.topics.check_owns(topic)?;
            let (snapshot, seed) = (topic.snapshot(), state.seed.wrapping_add(topic.index.into()));
            let on_opened = |opened| self.inboxes.post_opened(lane, opened, wakeups);
            match grow_to(&mut state.topics, topic.index) {
                Some(known) => {
                    known.set_metadata(snapshot, self.topics.backlog(topic.index), on_opened)
                }
                unknown => *unknown = Some(TopicAccumulator::new(snapshot, seed)),
            }
        }
        Ok(state.topic(topic.index).expect("added above"))
    }

    pub(super) fn order_key(&self, record: &ProducerRecord<'_>) -> OrderKey {
        let partitioner = &self.settings.partitioner;
        (record.topic.index, partitioner::route(partitioner, record.partition, record.content.key))
    }

    #[cold]
    fn check(&self, record: &ProducerRecord<'_>, content_len: usize) -> Result<()> {
        let (len, topic, settings) =
            (record.content.payload_len(), &record.topic.name, &self.settings);
        let too_large = |limit: &str, bytes: usize| {
            let message = format!(
                "a record of {len} bytes for topic {topic} is too large for {limit}, {bytes} bytes"
            );
            Err(Error::new(ErrorKind::TooLarge, message))
        };
        if len > settings.max_record_size {
            too_large("max_record_size", settings.max_record_size)
        } else if content_len > self.budget.largest_record() {
            too_large("memory_budget", settings.memory_budget)
        } else if let Some(timestamp @ ..0) = record.timestamp {
            let message = format!("the timestamp {timestamp} is negative: give ms since 1970");
            Err(Error::new(ErrorKind::InvalidRecord, message))
        } else {
            Ok(())
        }
    }

    #[inline]
    fn check_partition(&self, topic: &Topic, partition: Option<u32>) -> Result<()> {
        if self.settings.stop_on_failure
            && let Some(cause) = topic.stopped_by(partition)
        {
            return Err(stopped(&cause));
        }
        match partition.filter(|index| i32::try_from(*index).is_err()) {
            Some(index) => Err(topic.snapshot().no_such_partition(index)),
            None => Ok(()),
        }
    }

    fn custom_route(
        &self,
        lane: &Lane,
        topic: &Arc<Topic>,
        choose: impl FnOnce(u32) -> u32,
    ) -> Result<Route, Refusal> {
        let (count, reject) = (topic.count(), |error| Refusal::Failed(self.reject(lane, error)));
        if count == 0 {
            check_open(lane, &lane.state.lock())?;
            self.topics.check_owns(topic).map_err(reject)?;
            self.topics.refresh(topic);
            return Err(Refusal::NoMetadata);
        }
        match choose(count) {
            index if index < count => Ok(Route::Partition(index)),
            index => Err(reject(topic.snapshot().no_such_partition(index))),
        }
    }

    /// A record that fails rules out its transaction's commit, unless that has already begun.
    #[cold]
    pub(super) fn reject(&self, lane: &Lane, error: Error) -> Error {
        let mut wakeups = Wakeups::default();
        let state = lane.state.lock();
        if state.closed.is_none() {
            self.inboxes.fail_txn(lane.txn(), &error, &mut wakeups);
        }
        state.closed.clone().unwrap_or(error)
    }
}

fn check_open(lane: &Lane, state: &LaneState) -> Result<()> {
    state.closed.clone().or_else(|| lane.txn_refusal()).map_or(Ok(()), Err)
}
