//! A lane: open batches under one short lock, into which callers encode their records.

mod draft;
pub mod group;
mod table;

use std::sync::Arc;

pub use self::table::{Refusal, stopped};
use self::{draft::AppendRequest, group::Group, table::TopicAccumulator};
use super::failures::{FailureSum, Failures};
use super::flush::{Flush, Reporter};
use super::flush_tracker::{Barrier, Progress};
use super::hub::Hub;
use super::inbox::BatchOpened;
use super::receipt::{DeliveryError, Receipt};
use super::scope::Scope;
use super::sealed::Batch;
use super::sync::{LaneGuard, LaneLock, Wakeups};
use super::topic::{PartitionKey, Topic};
use super::waiters::{Place, Stream};
use crate::producer::partitioner::{self, Route};
use crate::record::buffer::Entry;
use crate::record::encoding::Content;
use crate::time::Time;
use crate::{Error, ErrorKind, Partitioner};

/// In place of a generation, from a flush until the next record.
const FLUSHED: u64 = 0;

#[derive(Clone)]
pub struct Record<'a> {
    pub topic: &'a Arc<Topic>,
    pub content: Content<'a>,
    pub partition: Option<u32>,
    pub timestamp: Option<i64>,
}

/// Aligned so that shards, which count references to it, do not share the lock's cache line.
#[repr(align(64))]
pub struct Lane {
    state: LaneLock<State>,
    pub hub: Arc<Hub>,
    /// The transaction that its records belong to.
    pub scope: Option<Arc<Scope>>,
    pub progress: Arc<Progress>,
    pub failures: Arc<Failures>,
    /// Below this encoded size, a record is within every limit.
    surely_fits: usize,
}

struct State {
    /// By the topic's index.
    tables: Vec<Option<TopicAccumulator>>,
    closed: Option<Error>,
    generation: u64,
    /// The wall clock as last read. It is read precisely only off the fast path.
    wall_ms: i64,
    seed: u64,
}

impl Lane {
    fn new(hub: Arc<Hub>, scope: Option<Arc<Scope>>, closed: Option<Error>) -> Self {
        Self {
            state: LaneLock::new(State {
                tables: Vec::new(),
                closed,
                generation: FLUSHED,
                wall_ms: 0,
                seed: hub.seed(),
            }),
            surely_fits: hub.settings.max_record_size.min(hub.budget.largest_record()),
            hub,
            scope,
            progress: Arc::default(),
            failures: Arc::default(),
        }
    }

    #[inline]
    pub fn try_send(self: &Arc<Self>, record: &Record<'_>) -> Result<Receipt, Error> {
        self.admit(record, None).map_err(|refusal| match refusal {
            Refusal::NoRoom(_) => self.hub.full.clone(),
            Refusal::NoMetadata => {
                let message = "the custom partitioner needs the topic's metadata: await ready()";
                Error::new(ErrorKind::Full, message).after(record.topic.trouble())
            }
            Refusal::Failed(error) => error,
        })
    }

    #[inline(always)]
    pub fn admit(
        self: &Arc<Self>,
        record: &Record<'_>,
        place: Option<Place>,
    ) -> Result<Receipt, Refusal> {
        let (hub, content) = (&*self.hub, &record.content);
        hub.process.check().map_err(Refusal::Failed)?;
        let content_len = content.encoded_len();
        if content_len > self.surely_fits || record.timestamp.is_some_and(i64::is_negative) {
            self.check(record, content_len).map_err(|error| Refusal::Failed(self.reject(error)))?;
        }
        let route = match (&hub.settings.partitioner, record.partition, content.key) {
            (Partitioner::Custom(choose), None, Some(key)) => {
                let count = self.count_for_custom(record.topic)?;
                let index = choose.0(&record.topic.name, key, count);
                if index >= count {
                    return Err(Refusal::Failed(
                        self.reject(record.topic.no_such_partition(index)),
                    ));
                }
                Route::Partition(index)
            }
            (partitioner, partition, key) => partitioner::route(partitioner, partition, key),
        };
        let coarse_ms = record.timestamp.unwrap_or_else(|| hub.clock.coarse_wall_ms());

        let mut state = self.state.lock();
        let timestamp = record.timestamp.unwrap_or(coarse_ms.max(state.wall_ms));
        let generation = state.generation;
        if !hub.budget.has_waiters()
            && state.closed.is_none()
            && let Some(Some(table)) = state.tables.get_mut(record.topic.index as usize)
            && Arc::ptr_eq(&table.topic, record.topic)
            && let Some(receipt) =
                table.try_append(route, Entry { content, content_len, timestamp }, generation)
        {
            return Ok(receipt);
        }
        self.admit_slowly(state, record, route, place)
    }

    #[inline(never)]
    fn admit_slowly(
        self: &Arc<Self>,
        mut state: LaneGuard<'_, State>,
        record: &Record<'_>,
        route: Route,
        place: Option<Place>,
    ) -> Result<Receipt, Refusal> {
        self.check_open(&state)?;
        let mut wakeups = Wakeups::default();
        state.wall_ms = self.hub.clock.wall_ms();
        let (content, timestamp) = (&record.content, record.timestamp.unwrap_or(state.wall_ms));
        let entry = Entry { content, content_len: content.encoded_len(), timestamp };
        if state.generation == FLUSHED {
            state.generation = self.group().start_generation();
        }
        let (stream, generation) = (self.stream(record), state.generation);
        let applicant = AppendRequest { entry, stream, place, generation };
        let table = self.table(&mut state, record.topic).map_err(Refusal::Failed);
        let admitted = table.and_then(|table| table.admit(self, route, applicant, &mut wakeups));
        match &admitted {
            Err(Refusal::NoRoom(_)) => self.hub.hurry(&mut wakeups),
            Err(Refusal::Failed(error)) => self.doom(error, &mut wakeups),
            _ => {}
        }
        drop(state);
        admitted
    }

    pub fn stream(&self, record: &Record<'_>) -> Stream {
        let partitioner = &self.hub.settings.partitioner;
        (record.topic.index, partitioner::route(partitioner, record.partition, record.content.key))
    }

    fn check_open(&self, state: &State) -> Result<(), Refusal> {
        let doom = || self.scope.as_ref()?.refusal();
        state.closed.clone().or_else(doom).map_or(Ok(()), |error| Err(Refusal::Failed(error)))
    }

    #[cold]
    fn check(&self, record: &Record<'_>, content_len: usize) -> Result<(), Error> {
        let (len, topic, settings) =
            (record.content.payload_len(), &record.topic.name, &self.hub.settings);
        let too_large = |limit: &str, bytes: usize| {
            let message = format!(
                "a record of {len} bytes for topic {topic} is too large for {limit}, {bytes} bytes"
            );
            Err(Error::new(ErrorKind::TooLarge, message))
        };
        if len > settings.max_record_size {
            too_large("max_record_size", settings.max_record_size)
        } else if content_len > self.hub.budget.largest_record() {
            too_large("memory_budget", settings.memory_budget)
        } else if let Some(timestamp @ ..0) = record.timestamp {
            let message = format!("the timestamp {timestamp} is negative: give ms since 1970");
            Err(Error::new(ErrorKind::InvalidRecord, message))
        } else {
            Ok(())
        }
    }

    fn count_for_custom(&self, topic: &Arc<Topic>) -> Result<u32, Refusal> {
        match topic.count() {
            0 => {
                self.check_open(&self.state.lock())?;
                self.hub.check_owns(topic).map_err(|error| Refusal::Failed(self.reject(error)))?;
                self.hub.ask_refresh(topic, &mut Wakeups::default());
                Err(Refusal::NoMetadata)
            }
            count => Ok(count),
        }
    }

    /// A record that fails rules out its transaction's commit, unless that has already begun.
    #[cold]
    pub fn reject(&self, error: Error) -> Error {
        let mut wakeups = Wakeups::default();
        let state = self.state.lock();
        if state.closed.is_none() {
            self.doom(&error, &mut wakeups);
        }
        state.closed.clone().unwrap_or(error)
    }

    fn doom(&self, cause: &Error, wakeups: &mut Wakeups) {
        if let Some(scope) = &self.scope {
            scope.doom(&self.hub, cause, wakeups);
        }
    }

    fn table<'a>(
        &self,
        state: &'a mut State,
        topic: &Arc<Topic>,
    ) -> Result<&'a mut TopicAccumulator, Error> {
        let index = topic.index as usize;
        let known = state.tables.get(index).and_then(Option::as_ref);
        if !known.is_some_and(|table| Arc::ptr_eq(&table.topic, topic)) {
            self.hub.check_owns(topic)?;
            state.tables.resize_with(state.tables.len().max(index + 1), || None);
        }
        let seed = state.seed.wrapping_add(index as u64);
        Ok(state.tables[index].get_or_insert_with(|| TopicAccumulator::new(topic.clone(), seed)))
    }

    fn group(&self) -> &Group {
        self.scope.as_ref().map_or(&self.hub.lanes, |scope| &scope.lanes)
    }

    /// The reporter must be one of this lane's failures.
    pub fn flush(&self, reporter: &Reporter) -> Flush {
        let barrier = |generation| Self::barrier(&self.hub, [self].into_iter(), generation);
        reporter.flush(self.hub.process, || self.group().newest_generation(), barrier)
    }

    /// Ends the generation in each lane, and the linger of its batches.
    fn barrier<'a>(hub: &Hub, lanes: impl Iterator<Item = &'a Self>, generation: u64) -> Barrier {
        let end = |lane: &Self| {
            lane.state.lock().generation = FLUSHED;
            lane.progress.clone()
        };
        let barrier = Barrier { lanes: lanes.map(end).collect(), generation };
        hub.hurry(&mut Wakeups::default());
        barrier
    }

    /// Takes the count of failed records in each generation.
    pub fn note_failure(
        &self,
        counts: impl Iterator<Item = (u64, u32)>,
        error: &DeliveryError,
        wakeups: &mut Wakeups,
    ) {
        for (generation, records) in counts {
            let failed = FailureSum::of(records, error);
            self.group().failures.add(generation, &failed);
            self.failures.add(generation, &failed);
            self.hub.exit.note_failure(&failed);
        }
        self.doom(&error.cause, wakeups);
    }

    /// Locks the lane for a shard, which may then take several batches.
    pub fn counter(&self) -> Counter<'_> {
        Counter(self.state.lock())
    }

    /// Sends on the parked records whose partitions exist, and tells when the next was parked.
    pub fn unpark(self: &Arc<Self>, topic: &Topic) -> Option<Time> {
        let mut wakeups = Wakeups::default();
        let mut state = self.state.lock();
        let table = state.tables.get_mut(topic.index as usize)?.as_mut()?;
        table.unpark(self, &mut wakeups);
        table.oldest_parked()
    }

    /// Fails the topic's records that were parked by this time.
    pub fn fail_parked(
        &self,
        topic: &Topic,
        parked_by: Time,
        cause: impl Fn(Time, Route) -> Error,
    ) {
        let stops = self.hub.settings.stop_on_failure;
        let failed = match self.state.lock().tables.get_mut(topic.index as usize) {
            Some(Some(table)) => table.take_parked(parked_by, cause, stops),
            _ => return,
        };
        let mut wakeups = Wakeups::default();
        failed.into_iter().for_each(|(draft, cause)| draft.fail(cause, &mut wakeups));
    }

    fn close(&self, reason: &Error) {
        self.state.lock().closed.get_or_insert_with(|| reason.clone());
    }

    /// Fails whatever is left, when no shard will come for it.
    fn sweep(&self, cause: &Error, wakeups: &mut Wakeups) {
        let tables = std::mem::take(&mut self.state.lock().tables);
        for draft in tables.into_iter().flatten().flat_map(TopicAccumulator::into_drafts) {
            draft.fail(cause.clone(), wakeups);
        }
    }
}

/// Where a shard trades tickets for batches.
pub struct Counter<'a>(LaneGuard<'a, State>);

impl Counter<'_> {
    /// Gives the lane's oldest batch for the ticket's partition, and whether it was full.
    pub fn take(&mut self, ticket: &BatchOpened) -> (Batch, bool) {
        let PartitionKey { topic, index } = ticket.key;
        let table = self.0.tables.get_mut(topic as usize).and_then(Option::as_mut);
        let taken = table.and_then(|table| table.take(index));
        let (draft, was_full) = taken.expect("there is a batch for each ticket");
        (draft.seal(), was_full)
    }
}
