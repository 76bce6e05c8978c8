//! Admits a caller's record to a lane, or refuses it.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use super::budget::Budget;
use super::budget_waiters::{Caller, Line, NEWCOMER, Wait};
use super::flush_tracker::Generations;
use super::inbox::{Inboxes, Mail};
use super::lane::{FLUSHED, Lane, LaneState, PendingBatch, last_receipt};
use super::lifecycle::Lifecycle;
use super::producer_record::ProducerRecord;
use super::receipt::{Completion, Receipt, prefetch_count};
use super::recorders::Recorders;
use super::shares::Charge;
use super::spares::Spares;
use super::sync::{Mutex, MutexGuard, Ordering::Relaxed, Wakeups};
use super::topic::Topic;
use super::topics::Topics;
use crate::io::clock::Clock;
use crate::io::local::LocalThread;
use crate::metadata::NO_LEADER;
use crate::producer::accumulator::{Appended, HeldBack, TopicAccumulator};
use crate::producer::partitioner::{self, KeylessPartitioner, Route};
use crate::record::buffer::{Buffer, EarlierParts, Entry, FreshMemory};
use crate::record::encoding::Value;
use crate::security::fork::Process;
use crate::{Error, ErrorKind, Partitioner, Result, Settings};

/// Why a record was not admitted.
pub enum Refusal {
    /// It may be later.
    NoRoom,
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
    pub local_thread: LocalThread,
    pub budget: Arc<Budget>,
    pub inboxes: Arc<Inboxes>,
    pub topics: Arc<Topics>,
    pub recorders: Arc<Recorders>,
    /// Below this encoded size, a record is within every limit.
    pub(super) surely_fits: usize,
    /// Only a local producer has them.
    spares: Option<Mutex<Spares>>,
    /// Made once, since a caller may get it for every record.
    full: Error,
}

impl Admission {
    pub fn new(
        settings: Arc<Settings>,
        clock: Clock,
        local_thread: LocalThread,
        lifecycle: &Arc<Lifecycle>,
    ) -> Self {
        let budget = Arc::new(Budget::new(settings.memory_budget));
        let inboxes = Arc::new(Inboxes::new(&settings));
        let full = "the memory budget has no room for the record now: try again, or use send";
        Self {
            surely_fits: settings.max_record_size.min(budget.largest_record),
            full: Error::new(ErrorKind::Full, full),
            topics: Arc::new(Topics::new(settings.batch_size, inboxes.clone(), lifecycle.clone())),
            recorders: Arc::new(Recorders::new(
                settings.clone(),
                budget.clone(),
                lifecycle.clone(),
            )),
            budget,
            spares: local_thread.is_some().then(Mutex::default),
            process: Process::current(),
            local_thread,
            inboxes,
            settings,
            clock,
        }
    }

    #[inline(always)]
    pub fn try_send(&self, lane: &Arc<Lane>, record: &ProducerRecord<'_>) -> Result<Receipt> {
        self.admit(lane, record, Caller::TrySend).map_err(|refusal| match refusal {
            Refusal::NoRoom => self.full.clone(),
            Refusal::NoMetadata => {
                let message = "the custom partitioner needs the topic's metadata: await ready()";
                Error::new(ErrorKind::Full, message).after(record.topic.snapshot().error.clone())
            }
            Refusal::Failed(error) => error,
        })
    }

    /// Finds what would rule the record out, for a caller that must know before a transaction does.
    pub fn check_alone(&self, record: &ProducerRecord<'_>) -> Result<()> {
        self.topics.check_owns(record.topic)?;
        record.check(&self.settings, self.budget.largest_record)?;
        record.check_partition(&self.settings, record.partition)
    }

    /// Likewise runs a custom partitioner, if the record needs it. The topic's metadata must have come.
    pub fn custom_partition(&self, record: &ProducerRecord<'_>) -> Result<Option<u32>> {
        let (Partitioner::Custom(choose), None, Some(key)) =
            (&self.settings.partitioner, record.partition, record.content.key)
        else {
            return Ok(None);
        };
        let (topic, count) = (record.topic, record.topic.count());
        match choose.0(&topic.name, key, count) {
            index if index < count => Ok(Some(index)),
            index => Err(topic.snapshot().no_such_partition(index)),
        }
    }

    pub(super) fn refill_spares(&self) {
        if let Some(Spares { completions, parts }) =
            self.spares.as_ref().map(Mutex::lock).as_deref_mut()
        {
            completions.refill(|| self.new_completion());
            parts.refill(EarlierParts::for_whole_batch);
        }
    }

    fn new_completion(&self) -> Arc<Completion> {
        Arc::new(Completion::new(self.settings.spin, self.process, self.local_thread))
    }

    #[inline]
    fn spare<T>(&self, take: impl FnOnce(&mut Spares) -> Option<T>) -> Option<T> {
        take(&mut self.spares.as_ref()?.lock())
    }

    /// A caller that is `Waiting` has its place in line if it is refused for now.
    #[inline(always)]
    pub(super) fn admit(
        &self,
        lane: &Arc<Lane>,
        record: &ProducerRecord<'_>,
        mut caller: Caller<'_>,
    ) -> Result<Receipt, Refusal> {
        self.process.check()?;
        if let Value::Encoded(encoder) = record.content.value {
            return self.admit_encoded(lane, (record, encoder), caller);
        }
        let content_len = record.content.encoded_len();
        self.check(lane, record, content_len)?;
        let route = self.route(lane, record, &mut caller)?;
        self.admit_routed(lane, (record, content_len), route, caller)
    }

    #[inline(always)]
    pub(super) fn admit_routed(
        &self,
        lane: &Arc<Lane>,
        (record, content_len): (&ProducerRecord<'_>, usize),
        route: Route,
        caller: Caller<'_>,
    ) -> Result<Receipt, Refusal> {
        let (mut state, timestamp) = self.lock_and_date(lane, record);
        let entry = Entry { content: &record.content, content_len, timestamp };
        if let Some(receipt) = try_append(
            &mut state,
            (record, entry),
            (route, &caller),
            #[inline(always)]
            |buffer, limit| buffer.try_append(entry, limit).then_some(content_len),
        ) {
            return Ok(receipt);
        }
        self.admit_slowly(lane, state, record, route, caller)
    }

    /// Gives the lane's state, and the record's timestamp if it joins an open batch.
    #[inline(always)]
    pub(super) fn lock_and_date<'a>(
        &self,
        lane: &'a Lane,
        record: &ProducerRecord<'_>,
    ) -> (MutexGuard<'a, LaneState>, i64) {
        let coarse_ms = record.timestamp.unwrap_or_else(|| self.clock.coarse_wall_ms());
        let state = lane.state.lock_to_send();
        let timestamp = record.timestamp.unwrap_or(coarse_ms.max(state.wall_ms));
        (state, timestamp)
    }

    #[inline(always)]
    pub(super) fn check(
        &self,
        lane: &Lane,
        record: &ProducerRecord<'_>,
        content_len: usize,
    ) -> Result<()> {
        if content_len > self.surely_fits || record.timestamp.is_some_and(i64::is_negative) {
            let checked = record.check(&self.settings, self.budget.largest_record);
            return checked.map_err(|error| self.reject(lane, error));
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn route(
        &self,
        lane: &Arc<Lane>,
        record: &ProducerRecord<'_>,
        caller: &mut Caller<'_>,
    ) -> Result<Route, Refusal> {
        match (&self.settings.partitioner, record.partition, record.content.key) {
            (Partitioner::Custom(choose), None, Some(key)) => {
                self.custom_route(lane, record.topic, caller, |count| {
                    choose.0(&record.topic.name, key, count)
                })
            }
            (partitioner, partition, key) => Ok(partitioner::route(partitioner, partition, key)),
        }
    }

    #[inline(never)]
    fn admit_slowly(
        &self,
        lane: &Arc<Lane>,
        mut state: MutexGuard<'_, LaneState>,
        record: &ProducerRecord<'_>,
        route: Route,
        mut caller: Caller<'_>,
    ) -> Result<Receipt, Refusal> {
        check_open(lane, &state)?;
        let mut wakeups = Wakeups::default();
        let admitted = self.append((lane, &mut state), record, (route, &mut caller), &mut wakeups);
        match &admitted {
            Err(Refusal::NoRoom) => self.inboxes.send_now(&mut wakeups),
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
        (route, caller): (Route, &mut Caller<'_>),
        wakeups: &mut Wakeups,
    ) -> Result<Receipt, Refusal> {
        let now = self.clock.now();
        state.wall_ms = self.clock.wall_ms();
        if state.generation == FLUSHED {
            state.generation = lane.group.newest_generation.fetch_add(1, Relaxed) + 1;
        }
        let (&ProducerRecord { topic, ref content, .. }, generation) = (record, state.generation);
        let timestamp = record.timestamp.unwrap_or(state.wall_ms);
        let entry = Entry { content, content_len: content.encoded_len(), timestamp };
        let line = state.line(topic);
        let accumulator = self.accumulator((lane, state), topic, wakeups)?;
        let mut is_leader_down = false;
        let (placement, granted, held_back) = self.budget.change(wakeups, |budget, wakeups| {
            let mut attempt = budget.attempt(caller, line, wakeups);
            let placement = accumulator.place(
                (route, entry, now),
                |index, leader| {
                    budget.rank(&mut attempt, (index, leader), (entry.content_len, now))
                },
                |parked| parked.generations.first == generation,
            );
            let checked =
                record.check_partition(&self.settings, placement.target.or(route.partition()));
            let granted = checked.map(|()| budget.take(attempt, &placement, wakeups));
            let lines = [None, placement.target].map(|partition| Line { partition, ..line });
            let [any, this] = lines.map(|line| budget.waiters.holds_back(line, NEWCOMER));
            let pass =
                caller.new_task().filter(|it| (any || this) && budget.waiters.has_pass(line, *it));
            let held_back = HeldBack { any, this, pass };
            self.inboxes.reconnect(budget.health.to_reconnect.drain(..), wakeups);
            is_leader_down =
                !matches!(granted, Ok(Some(_))) && budget.health.is_down(placement.broker);
            (placement, granted, held_back)
        });
        let Ok(Some((chunks, bytes))) = granted else {
            accumulator.cancel(&placement);
            accumulator.hold_back(placement.target, held_back);
            // The topic may have no batch, for which a shard would look for another leader.
            if is_leader_down || placement.broker == NO_LEADER {
                self.topics.refresh(topic, caller.waker().is_some(), wakeups);
            }
            // It may have joined a queue just after those in it were told of new leaders.
            let is_stale = !topic.is_current(&accumulator.metadata);
            wakeups.add(caller.waker().filter(|_| is_stale).cloned());
            return Err(granted.map_or_else(Refusal::Failed, |_| Refusal::NoRoom));
        };
        let parts = placement.needs_parts.then(|| self.spare(|it| it.parts.take())).flatten();
        let fresh = FreshMemory { chunks, parts };
        let (appended, batch) = accumulator.append(&placement, (entry, fresh, now), || {
            topic.mark_used();
            lane.flush_tracker.open(generation);
            PendingBatch {
                completion: self
                    .spare(|it| it.completions.take())
                    .unwrap_or_else(|| self.new_completion()),
                lane: lane.clone(),
                charge: Charge { topic: topic.index, broker: placement.broker, bytes: 0 },
                generations: Generations::new(generation),
            }
        });
        batch.pending.charge.bytes += bytes;
        let receipt = last_receipt(batch, generation, timestamp);
        accumulator.hold_back(placement.target, held_back);
        match appended {
            Appended::ToOpenBatch | Appended::Parked { is_first: false } => {}
            Appended::OpenedBatch(opened) => self.inboxes.post_opened(lane, opened, wakeups),
            Appended::Parked { is_first: true } => {
                self.inboxes.first().post(Mail::Parked(topic.clone(), lane.clone()), wakeups);
            }
        }
        Ok(receipt)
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
            let (snapshot, line) = (topic.snapshot(), state.line(topic));
            match state.topics.slot(topic.index) {
                Some(known) => {
                    if known.set_metadata(snapshot) {
                        self.on_new_partitions((lane, line), known, wakeups);
                    }
                }
                unknown => {
                    let seed = line.lane.wrapping_add(topic.index.into());
                    let keyless = KeylessPartitioner::new(seed, self.settings.sticky_partitioning);
                    *unknown = Some(TopicAccumulator::new(snapshot, keyless));
                }
            }
        }
        Ok(state.topic(topic.index).expect("added above"))
    }

    /// Parked records get their partitions, and sends that wait may now be for others.
    #[cold]
    fn on_new_partitions(
        &self,
        (lane, line): (&Arc<Lane>, Line),
        accumulator: &mut TopicAccumulator<PendingBatch>,
        wakeups: &mut Wakeups,
    ) {
        self.budget.change(wakeups, |it, wakeups| it.waiters.forget_partitions(line, wakeups));
        accumulator.hold_back(None, HeldBack { any: true, this: true, pass: None });
        let now = self.clock.now();
        let rank = |index, leader| self.budget.rank(line, (index, leader), now);
        let divide = |batch: PendingBatch, pieces: &[_], places| {
            self.budget.change(wakeups, |budget, _| budget.batches += pieces.len() - 1);
            batch.divide(pieces, places, wakeups)
        };
        for opened in accumulator.place_parked(rank, divide) {
            self.inboxes.post_opened(lane, opened, wakeups);
        }
    }

    fn custom_route(
        &self,
        lane: &Arc<Lane>,
        topic: &Arc<Topic>,
        caller: &mut Caller<'_>,
        choose: impl FnOnce(u32) -> u32,
    ) -> Result<Route, Refusal> {
        let reject = |error| Refusal::Failed(self.reject(lane, error));
        let count = match topic.count() {
            0 => self.wait_for_count(lane, topic, caller).map_err(reject)?,
            count => Some(count),
        };
        let count = count.ok_or(Refusal::NoMetadata)?;
        match self.rejecting_panics(lane, "the custom partitioner", || choose(count)) {
            index if index < count => Ok(Route::Partition(index)),
            index => Err(reject(topic.snapshot().no_such_partition(index))),
        }
    }

    /// Gives the count of partitions if it has just come. If not, the send takes its place in line.
    #[cold]
    fn wait_for_count(
        &self,
        lane: &Arc<Lane>,
        topic: &Arc<Topic>,
        caller: &mut Caller<'_>,
    ) -> Result<Option<u32>> {
        let mut wakeups = Wakeups::default();
        let state = &mut *lane.state.lock();
        check_open(lane, state)?;
        let line = state.line(topic);
        let metadata = &self.accumulator((lane, state), topic, &mut wakeups)?.metadata;
        if metadata.count() > 0 {
            return Ok(Some(metadata.count()));
        }
        self.topics.refresh(topic, false, &mut wakeups);
        self.budget.change(&mut wakeups, |budget, wakeups| {
            let attempt = budget.attempt(caller, line, wakeups);
            budget.wait(attempt, None, Wait::METADATA, wakeups);
        });
        wakeups.add(caller.waker().filter(|_| !topic.is_current(metadata)).cloned());
        Ok(None)
    }

    /// So that a caller that catches a panic in its own code cannot commit without the record.
    #[inline(always)]
    pub(super) fn rejecting_panics<T>(&self, lane: &Lane, who: &str, run: impl FnOnce() -> T) -> T {
        catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|panic| {
            self.reject(lane, Error::new(ErrorKind::InvalidRecord, format!("{who} panicked")));
            resume_unwind(panic)
        })
    }

    /// A record that fails rules out its transaction's commit, unless that has already begun.
    #[cold]
    pub fn reject(&self, lane: &Lane, error: Error) -> Error {
        let mut wakeups = Wakeups::default();
        let state = lane.state.lock();
        if state.closed.is_none() {
            self.inboxes.fail_txn(lane.txn(), &error, &mut wakeups);
        }
        state.closed.clone().unwrap_or(error)
    }
}

/// The path of almost every record: into an open batch, with nobody to tell. `append` is as for
/// `TopicAccumulator::try_append`.
#[inline(always)]
pub(super) fn try_append(
    state: &mut LaneState,
    (record, entry): (&ProducerRecord<'_>, Entry<'_>),
    (route, caller): (Route, &Caller<'_>),
    append: impl FnOnce(&mut Buffer, usize) -> Option<usize>,
) -> Option<Receipt> {
    let generation = state.generation;
    if generation == FLUSHED || caller.number() != NEWCOMER {
        return None;
    }
    let topic =
        state.topic(record.topic_index).filter(|it| record.topic.is_current(&it.metadata))?;
    let batch = topic.try_append(
        (route, caller.new_task()),
        entry.content_len,
        #[inline(always)]
        |buffer, pending, limit| {
            prefetch_count(&pending.completion);
            append(buffer, limit)
        },
    )?;
    Some(last_receipt(batch, generation, entry.timestamp))
}

fn check_open(lane: &Lane, state: &LaneState) -> Result<()> {
    state.closed.clone().or_else(|| lane.txn_refusal()).map_or(Ok(()), Err)
}
