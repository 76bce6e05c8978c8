//! Puts a producer's parts together, and closes them in the right order.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use super::admission::Admission;
use super::begin::BeginQueue;
use super::inbox::Mail;
use super::lane_group::LaneGroup;
use super::lifecycle::{Lifecycle, Stage, closed};
use super::reply::ShardReply;
use super::settlement::Settlement;
use super::shard_task::{ShardTask, TaskFuture};
use super::sync::Wakeups;
use super::unread::UnreadFailures;
use crate::io::clock::Clock;
use crate::io::local::LocalThread;
use crate::metrics::Stats;
use crate::security::holds_secret;
use crate::time::Time;
use crate::{Error, ErrorKind, Ownership, ProducerState, Result, Settings};

const LONGEST_TRANSACTIONAL_ID: usize = i16::MAX as usize;

/// It has no state of its own, and none of its parts knows it.
pub struct SharedProducer {
    /// Every random source descends from it, so that a simulation replays.
    pub seed: u64,
    pub admission: Arc<Admission>,
    pub settlement: Arc<Settlement>,
    /// The lanes outside transactions.
    pub lanes: LaneGroup,
    pub transactions: Arc<BeginQueue>,
    pub lifecycle: Arc<Lifecycle>,
    pub task: ShardTask,
}

impl SharedProducer {
    pub fn new(
        settings: Settings,
        transactional_id: Option<&str>,
        clock: Clock,
        seed: u64,
    ) -> Result<Arc<Self>> {
        Self::with(settings, transactional_id, clock, seed, LocalThread::NONE)
    }

    /// For a shard that runs on this thread.
    pub fn local(
        settings: Settings,
        transactional_id: Option<&str>,
        clock: Clock,
        seed: u64,
    ) -> Result<Arc<Self>> {
        if settings.shards > 1 || !settings.cores.is_empty() {
            let message = "a local producer starts no thread, so `shards` and `cores` cannot be \
                           set: make one on each core, and pin its thread yourself";
            return Err(Error::new(ErrorKind::Config, message));
        }
        Self::with(settings, transactional_id, clock, seed, LocalThread::current())
    }

    fn with(
        mut settings: Settings,
        transactional_id: Option<&str>,
        clock: Clock,
        seed: u64,
        local_thread: LocalThread,
    ) -> Result<Arc<Self>> {
        if let Some(id) = transactional_id {
            check_transactional(id, &settings)?;
            settings.transactional_id = Some(id.into());
            settings.delivery_timeout = settings.delivery_timeout.min(settings.transaction_timeout);
            // A transaction stops at its first failure anyway, and the next must be free to go on.
            settings.stop_on_failure = false;
        }
        settings.batch_size = settings.batch_size.min(settings.batch_room());
        let mut seeds = fastrand::Rng::with_seed(seed);
        let (lifecycle, settings) = (Arc::new(Lifecycle::new(&settings)), Arc::new(settings));
        let admission = Arc::new(Admission::new(settings, clock.clone(), local_thread, &lifecycle));
        let settlement = Settlement {
            budget: admission.budget.clone(),
            inboxes: admission.inboxes.clone(),
            unread: Arc::new(UnreadFailures::new(clock)),
            recorders: admission.recorders.clone(),
        };
        Ok(Arc::new(Self {
            seed: seeds.u64(..),
            settlement: Arc::new(settlement),
            lanes: LaneGroup::new(admission.clone(), None, seeds.u64(..)),
            transactions: Arc::new(BeginQueue::new(admission.clone(), seeds.u64(..))),
            task: ShardTask::new(&admission.inboxes),
            lifecycle,
            admission,
        }))
    }

    pub fn stats(&self) -> Stats {
        self.admission.recorders.stats()
    }

    /// Asks the cluster, and the coordinator if there is a transactional id.
    pub fn check(&self) -> ShardReply<Ownership> {
        ShardReply::new(&self.lifecycle, |sender| {
            if !matches!(self.lifecycle.state(), ProducerState::Finished { .. }) {
                self.admission.inboxes.post_to_first(Mail::Check(sender));
            }
        })
    }

    /// Has the first shard run the future. It is polled a last time when the producer has ended.
    pub fn spawn(&self, future: TaskFuture) {
        self.task.start(future);
        if self.lifecycle.has_no_shards() {
            self.task.finish();
        }
    }

    /// Refuses new records, aborts an open transaction, and delivers the rest within the timeout.
    pub fn close(&self, timeout: Duration) {
        self.advance(&closed(), Stage::Draining(self.admission.clock.now() + timeout));
    }

    /// For when the last handle is dropped. A close that is under way keeps its own deadline.
    pub fn close_in_background(&self) {
        if self.admission.process.is_current() && matches!(self.lifecycle.stage(), Stage::Running) {
            self.close(self.admission.settings.delivery_timeout);
        }
    }

    /// Ends the producer at once.
    pub fn stop(&self, cause: &Error) {
        self.advance(cause, Stage::Stopping(cause.clone()));
    }

    /// As `stop`, for an end that nobody asked for.
    pub fn fail(&self, cause: &Error) {
        let is_news = !matches!(self.lifecycle.stage(), Stage::Stopping(_));
        self.stop(cause);
        if is_news && self.lifecycle.poll_started(None) == Poll::Ready(Ok(())) {
            let transactional_id = self.admission.settings.shown_id();
            let log = || tracing::error!(transactional_id, %cause, "the producer is finished");
            let _ = catch_unwind(AssertUnwindSafe(log));
        }
    }

    /// Lanes are closed first, so that a shard that sees the new stage has had mail of every batch.
    fn advance(&self, refusal: &Error, stage: Stage) {
        if !self.admission.process.is_current() {
            return;
        }
        self.lanes.close(refusal);
        self.transactions.close(refusal);
        self.lifecycle.finish(refusal);
        if self.lifecycle.advance(stage) {
            self.admission.inboxes.post_to_all(|| Mail::Wake);
        }
    }

    /// The last call for each shard, however it ended.
    pub fn on_shard_ended(&self, shard: usize, panic: Option<Error>) {
        match panic {
            Some(cause) => self.fail(&cause),
            None => self.stop(&closed()),
        }
        // Dropped last: that wakes callers, whose wakers may panic.
        let _unread = self.admission.inboxes.of(shard).close();
        let Some(cause) = self.lifecycle.on_shard_ended() else { return };
        let mut wakeups = Wakeups::default();
        self.settlement.fail_all(&self.lanes, &cause, &mut wakeups);
        self.transactions.fail_last(&self.settlement, &cause, &mut wakeups);
        let _ = catch_unwind(AssertUnwindSafe(|| self.task.finish()));
        self.admission.budget.free_pool();
        self.admission.recorders.publish(Time::NEVER);
        self.settlement.unread.log_the_rest();
        self.lifecycle.terminate(&mut wakeups);
    }
}

fn check_transactional(id: &str, settings: &Settings) -> Result<()> {
    let fault = if id.trim().is_empty() {
        "the transactional id is empty: choose one that this instance keeps across restarts"
    } else if id.len() > LONGEST_TRANSACTIONAL_ID {
        "the transactional id is longer than 32,767 bytes"
    } else if holds_secret(id) {
        "the transactional id runs on into a secret property: give each on a line of its own"
    } else if settings.linger >= settings.transaction_timeout {
        "linger must be shorter than transaction_timeout, or records expire unsent"
    } else if !settings.idempotence {
        "transactions need idempotence: leave it on, with acks=all"
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorKind::Config, fault))
}
