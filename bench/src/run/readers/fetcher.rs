//! One reader's connection to one leader, with one Fetch in flight, as a consumer has.

use std::time::Duration;

use kring_engine::network::{BrokerConnection, Context};
use kring_engine::time::Time;
use kring_engine::{Address, Error};

use super::shared::Stage;
use crate::admin::{FETCH, FetchRequest, FetchSettings, Session};
use crate::load::Reading;

/// A Fetch that is this late may have gone to a broker that hangs, and no longer leads.
const OVERDUE: Duration = Duration::from_secs(1);

pub struct Fetcher {
    pub address: Address,
    /// Each request carries the stage in which it was sent.
    pub connection: BrokerConnection<Stage>,
    /// Its partitions, as places among the reader's.
    pub partitions: Vec<usize>,
    /// Those that the last reply had. Within a session, the next request lists no others.
    pub changed: Vec<usize>,
    pub session: Session,
    /// The next request must list every partition, and start a session.
    pub is_session_stale: bool,
    pub has_replied: bool,
    /// How many of its connections have ended.
    pub failures: usize,
    /// After an error, or for a quota.
    pub held_until: Time,
    overdue_at: Time,
    last_stage: Stage,
    requests: usize,
}

impl Fetcher {
    pub fn new(address: Address) -> Self {
        Self {
            address,
            connection: BrokerConnection::new(Time::AT_ONCE),
            partitions: Vec::new(),
            changed: Vec::new(),
            session: Session::default(),
            is_session_stale: false,
            has_replied: false,
            failures: 0,
            held_until: Time::AT_ONCE,
            overdue_at: Time::NEVER,
            last_stage: Stage::Connecting,
            requests: 0,
        }
    }

    /// Whether it has nothing left to do in this stage.
    pub fn is_done(&self, stage: Stage) -> bool {
        match stage {
            Stage::Connecting => self.has_replied || self.partitions.is_empty(),
            Stage::Reading | Stage::Resumed => self.partitions.is_empty(),
            Stage::Paused => true,
            Stage::Closing => self.session.id == 0 || !self.connection.is_up(),
        }
    }

    pub fn is_overdue(&self, now: Time) -> bool {
        self.connection.in_flight() > 0 && !self.partitions.is_empty() && now > self.overdue_at
    }

    /// Sends the next Fetch, if it is time. `position` gives a partition's topic, number and offset.
    pub fn send<'a>(
        &mut self,
        cx: &mut Context,
        (stage, reading): (Stage, &Reading),
        position: impl Fn(usize) -> (&'a str, (u32, i64)),
    ) -> Result<(), Error> {
        if self.is_done(stage) || self.connection.in_flight() > 0 || !cx.is_due(self.held_until) {
            return Ok(());
        }
        let Some(versions) = self.connection.ready(cx, |_| self.address.clone()) else {
            return Ok(());
        };
        let version = FETCH.require(versions, &self.address)?;
        // After a pause, only a full reply tells how far behind each partition is.
        let has_resumed = stage == Stage::Resumed && self.last_stage != stage;
        let mut listed = std::mem::take(&mut self.changed);
        if stage == Stage::Closing {
            self.session = self.session.closed();
            listed.clear();
        } else if self.session.id == 0 || self.is_session_stale || has_resumed {
            (self.session.epoch, self.is_session_stale) = (0, false);
            listed.clone_from(&self.partitions);
            // A reply may be full before its last partitions, so they take turns to be first.
            listed.rotate_left(self.requests % self.partitions.len());
        }
        // A leader with nothing new must not keep a drain from being seen to end.
        let pause_ms = reading.backlog.map_or(u128::MAX, |backlog| backlog.build.as_millis());
        let max_wait_ms = match stage {
            Stage::Reading => pause_ms.min(reading.fetch.max_wait_ms as u128) as i32,
            Stage::Resumed if !has_resumed => reading.fetch.max_wait_ms,
            _ => 0,
        };
        let request = FetchRequest {
            settings: &FetchSettings { max_wait_ms, ..reading.fetch },
            session: self.session,
            partitions: &Vec::from_iter(listed.into_iter().map(position)),
        };
        let request = FETCH.encode(version, |version, w| request.encode(version, w));
        let wait = Duration::from_millis(max_wait_ms as u64);
        request.send(cx, &mut self.connection, wait, stage);
        (self.overdue_at, self.last_stage) = (cx.now + wait + OVERDUE, stage);
        self.requests += 1;
        Ok(())
    }
}
