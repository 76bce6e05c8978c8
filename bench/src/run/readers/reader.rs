//! One reader: it fetches its own partitions from their leaders, and follows them when they move.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use kring_engine::Error;
use kring_engine::io_event::{ConnectionId, Event};
use kring_engine::network::{ConnectionEvent, Context, is_lasting};
use kring_engine::protocol::{self, Code};

use super::fetcher::Fetcher;
use super::shared::{SharedReading, Stage};
use super::stats::ReaderStats;
use crate::admin::{ClusterMetadata, FETCH, Fetched, decode_fetch, is_retriable, scan};

const RETRY_PAUSE: Duration = Duration::from_millis(20);
/// Before the load, a leader that fails so many times without answering a Fetch ends it.
const CONNECT_ATTEMPTS: usize = 4;

pub struct Reader<'a> {
    shared: &'a SharedReading<'a>,
    /// In the order of their topics and numbers.
    cursors: Vec<Cursor>,
    fetchers: Vec<Fetcher>,
    /// Some partition waits for the next metadata to give it a leader.
    lacks_leader: bool,
}

struct Cursor {
    topic: usize,
    partition: u32,
    offset: i64,
    lag: i64,
    state: CursorState,
    drain: DrainState,
}

#[derive(Clone, Copy, PartialEq)]
enum CursorState {
    /// By this one of the reader's fetchers.
    Fetched(usize),
    Leaderless,
    Failed,
}

#[derive(Clone, Copy)]
enum DrainState {
    NotBegun,
    Until { lag: i64 },
    Drained,
}

impl<'a> Reader<'a> {
    /// Each partition is its topic's place and its number, with the offset to start from.
    pub fn new(shared: &'a SharedReading<'a>, partitions: &[((usize, u32), i64)]) -> Self {
        let cursors = partitions.iter().map(|&((topic, partition), offset)| Cursor {
            topic,
            partition,
            offset,
            lag: 0,
            state: CursorState::Leaderless,
            drain: DrainState::NotBegun,
        });
        Self { shared, cursors: cursors.collect(), fetchers: Vec::new(), lacks_leader: true }
    }

    /// Gives each partition to the fetcher for its leader.
    pub fn assign(&mut self, metadata: &ClusterMetadata) {
        let mut lists = BTreeMap::<usize, Vec<usize>>::new();
        self.lacks_leader = false;
        let cursors = self.cursors.iter_mut().enumerate();
        for (place, cursor) in cursors.filter(|(_, cursor)| cursor.state != CursorState::Failed) {
            let Some(leader) = metadata.leader(cursor.topic, cursor.partition) else {
                (cursor.state, self.lacks_leader) = (CursorState::Leaderless, true);
                continue;
            };
            let known = self.fetchers.iter().position(|fetcher| fetcher.address == *leader);
            let fetcher = known.unwrap_or(self.fetchers.len());
            self.fetchers.extend(known.is_none().then(|| Fetcher::new(leader.clone())));
            cursor.state = CursorState::Fetched(fetcher);
            lists.entry(fetcher).or_default().push(place);
        }
        for (index, fetcher) in self.fetchers.iter_mut().enumerate() {
            let partitions = lists.remove(&index).unwrap_or_default();
            fetcher.is_session_stale |= partitions != fetcher.partitions;
            fetcher.partitions = partitions;
        }
    }

    pub fn owns(&self, id: ConnectionId) -> bool {
        self.fetchers.iter().any(|fetcher| fetcher.connection.owns(id))
    }

    pub fn on_event(&mut self, cx: &mut Context, id: ConnectionId, event: Event<'_>) {
        if let Some(fetcher) = self.fetchers.iter_mut().find(|it| it.connection.owns(id)) {
            fetcher.connection.on_event(cx, event);
        }
    }

    pub fn is_done(&self, stage: Stage) -> bool {
        self.fetchers.iter().all(|fetcher| fetcher.is_done(stage))
    }

    pub fn turn(&mut self, cx: &mut Context, stage: Stage, stats: &mut ReaderStats<'_>) {
        let shared = self.shared;
        for index in 0..self.fetchers.len() {
            self.fetchers[index].connection.tick(cx);
            while let Some(event) = self.fetchers[index].connection.next_event() {
                let fetcher = &mut self.fetchers[index];
                match event {
                    ConnectionEvent::Reply(sent_in, sent, frame) => {
                        let reply = (sent_in, sent.version, frame);
                        if let Err(error) = self.on_reply(cx, index, reply, stats) {
                            self.fetchers[index].connection.fail(cx, error);
                        }
                    }
                    ConnectionEvent::Down(error) => {
                        fetcher.is_session_stale = true;
                        shared.leaders.refresh();
                        fetcher.failures += 1;
                        let is_hopeless =
                            stage == Stage::Connecting && fetcher.failures >= CONNECT_ATTEMPTS;
                        if is_lasting(&error) || is_hopeless {
                            stats.note_error(error);
                        }
                    }
                    _ => {}
                }
            }
            let (fetcher, cursors) = (&mut self.fetchers[index], &self.cursors);
            let position = |place: usize| {
                let Cursor { topic, partition, offset, .. } = cursors[place];
                (shared.metadata.topics[topic].name.as_str(), (partition, offset))
            };
            if fetcher.is_overdue(cx.now) {
                shared.leaders.refresh();
            }
            if let Err(error) = fetcher.send(cx, (stage, shared.reading), position) {
                fetcher.connection.fail(cx, error);
            }
        }
        if self.lacks_leader {
            shared.leaders.refresh();
        }
    }

    fn on_reply(
        &mut self,
        cx: &Context,
        index: usize,
        (sent_in, version, frame): (Stage, i16, Bytes),
        stats: &mut ReaderStats<'_>,
    ) -> Result<(), Error> {
        let body = &mut protocol::Reader::reply(&frame, version >= FETCH.flexible_from)?;
        let (reply, fetcher) = (decode_fetch(version, &frame, body)?, &mut self.fetchers[index]);
        let throttle = Duration::from_millis(reply.throttle_ms.max(0) as u64);
        stats.throttled += throttle;
        fetcher.connection.throttle(cx, throttle);
        fetcher.session = fetcher.session.next(reply.session_id);
        fetcher.has_replied = true;
        if sent_in == Stage::Closing || reply.code != Code::NONE {
            (fetcher.session.id, fetcher.held_until) = (0, cx.now + RETRY_PAUSE);
            return Ok(());
        }
        let mut has_lost_some = false;
        for (name, partition, fetched) in reply.partitions {
            let topic = self.shared.topics.get(name).copied();
            let place = self
                .cursors
                .binary_search_by_key(&(topic, partition), |it| (Some(it.topic), it.partition));
            // It may have moved since the request.
            let is_ours = |&place: &usize| self.cursors[place].state == CursorState::Fetched(index);
            let Some(place) = place.ok().filter(is_ours) else { continue };
            let cursor = &mut self.cursors[place];
            match cursor.read(name, fetched, (sent_in, self.shared), stats) {
                Ok(()) => {
                    self.fetchers[index].changed.push(place);
                    continue;
                }
                Err(error) if is_retriable(&error) => {
                    (cursor.state, self.lacks_leader) = (CursorState::Leaderless, true);
                }
                Err(error) => {
                    cursor.state = CursorState::Failed;
                    stats.failed_partitions += 1;
                    stats.note_error(error);
                }
            }
            has_lost_some = true;
        }
        if has_lost_some {
            let fetcher = &mut self.fetchers[index];
            fetcher.partitions.retain(|&it| self.cursors[it].state == CursorState::Fetched(index));
            fetcher.is_session_stale = true;
        }
        Ok(())
    }
}

impl Cursor {
    fn read(
        &mut self,
        topic: &str,
        fetched: Fetched,
        (sent_in, shared): (Stage, &SharedReading<'_>),
        stats: &mut ReaderStats<'_>,
    ) -> Result<(), Error> {
        fetched.check(topic, self.partition, self.offset)?;
        if sent_in == Stage::Connecting {
            return Ok(());
        }
        let end = fetched.visible_end(shared.reading.fetch.isolation);
        let lag_before = end.saturating_sub(self.offset).max(0);
        stats.read_clock();
        self.offset = scan(fetched, self.offset, |record| {
            stats.count(&record);
            Ok(())
        })?;
        let lag = end.saturating_sub(self.offset).max(0);
        shared.lag.fetch_add(lag - std::mem::replace(&mut self.lag, lag), Relaxed);

        let Some(backlog) = shared.reading.backlog.filter(|_| sent_in == Stage::Resumed) else {
            return Ok(());
        };
        let allowed = match self.drain {
            DrainState::NotBegun => (lag_before as f64 * (1.0 - backlog.drain_share)) as i64,
            DrainState::Until { lag } => lag,
            DrainState::Drained => return Ok(()),
        };
        self.drain =
            if lag > allowed { DrainState::Until { lag: allowed } } else { DrainState::Drained };
        if lag <= allowed && shared.undrained.fetch_sub(1, Relaxed) == 1 {
            stats.note_drained();
        }
        Ok(())
    }
}
