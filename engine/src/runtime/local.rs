//! A producer whose one shard runs on its caller's thread, whenever that polls it.

use std::cell::Cell;
use std::fmt::Display;
use std::io::{self, Write};
use std::mem;
use std::panic::catch_unwind;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use super::exit;
use super::inbox::Mail;
use super::lifecycle::{Stage, closed};
use super::shard::Shard;
use super::shared::SharedProducer;
use crate::io::catch;
use crate::io::local::{LocalWaker, PolledIo};
use crate::io_event::Machine;
use crate::producer::message::ProduceMessage;
use crate::sender::Message;
use crate::time::Time;
use crate::{Error, ErrorKind, Result};

/// How often a poll goes on to a further turn, for events that came as it submitted.
const FURTHER_TURNS: usize = 2;

/// This soon after a look for events, a poll writes first and saves epoll a system call.
const RECENT: Duration = Duration::from_micros(100);

const WHO: &str = "a local producer";

/// Dropping it ends the producer, with no wait.
pub struct LocalProducer {
    pub shared: Arc<SharedProducer>,
    /// Until it has ended.
    running: Option<Running>,
    pub waker: Arc<LocalWaker>,
    /// When the next turn is due, with no event or wake-up.
    deadline: Time,
    /// When it last asked the kernel for events.
    looked_at: Time,
    /// Whether the caller waits for edges of the descriptor, which costs a system call in each poll.
    pub is_watched: Cell<bool>,
}

struct Running {
    shard: Box<Shard>,
    io: Box<dyn PolledIo<Shard>>,
}

impl LocalProducer {
    /// The I/O must give its machine this waker.
    pub fn new(
        shared: Arc<SharedProducer>,
        io: Box<dyn PolledIo<Shard>>,
        waker: Arc<LocalWaker>,
    ) -> Self {
        let running = Some(Running { shard: Box::new(Shard::new(shared.clone(), 0)), io });
        let (looked_at, is_watched) = Default::default();
        Self { shared, running, waker, deadline: Time::AT_ONCE, looked_at, is_watched }
    }

    /// Does what is due, waits for an event for up to the timeout, and deals with that.
    pub fn poll(&mut self, timeout: Duration) -> Result<()> {
        self.shared.admission.process.check()?;
        let now = self.now();
        let was_due = self.deadline <= now;
        let has_looked = self.catch_up(now);
        // The caller could not see a result until the wait is over.
        let has_results = was_due || self.shard().is_none_or(Shard::take_has_results);
        let until = if has_results { now } else { now + timeout };
        if until > now || !has_looked {
            self.wait_and_turn(now, until);
        }
        self.submit();
        self.check_running()
    }

    /// Polls until `poll` is ready, or the timeout has passed.
    pub fn poll_until<T>(
        &mut self,
        timeout: Duration,
        mut poll: impl FnMut(&Waker) -> Poll<T>,
    ) -> Result<T> {
        self.shared.admission.process.check()?;
        let (waker, mut now) = (Waker::from(self.waker.clone()), self.now());
        let end = now + timeout;
        self.catch_up(now);
        let result = loop {
            match poll(&waker) {
                Poll::Ready(value) => break Ok(value),
                Poll::Pending => self.check_running()?,
            }
            if self.looked_at >= end {
                let message = format!("there was no result within {timeout:?}");
                break Err(Error::new(ErrorKind::TimedOut, message));
            }
            now = self.wait_and_turn(now, end);
        };
        self.submit();
        result
    }

    /// By when it must be polled, if its descriptor stays unreadable.
    pub fn deadline(&self) -> Time {
        if self.waker.is_woken() { Time::AT_ONCE } else { self.deadline }
    }

    /// Unless it has ended.
    pub fn shard(&mut self) -> Option<&mut Shard> {
        self.running.as_mut().map(|it| &mut *it.shard)
    }

    fn now(&self) -> Time {
        self.shared.admission.clock.now()
    }

    /// Does what is due, but only after what came while the caller was away. Otherwise a reply could
    /// count as late, or a record go to a connection that has closed. Tells whether it has asked
    /// the kernel.
    fn catch_up(&mut self, now: Time) -> bool {
        let looks = now - self.looked_at > RECENT;
        if looks {
            self.look_for_events(|io| io.wait(None));
            self.looked_at = now;
        } else {
            self.look_for_events(|io| io.submit());
        }
        self.turn_if_due(now);
        looks
    }

    /// Gives the time after the wait.
    fn wait_and_turn(&mut self, now: Time, until: Time) -> Time {
        let until = Some(until.min(self.deadline())).filter(|until| *until > now);
        self.look_for_events(|io| io.wait(until));
        self.looked_at = self.now();
        self.turn_if_due(self.looked_at);
        self.looked_at
    }

    /// Starts what the last turn queued, since the caller may not poll again for a while.
    fn submit(&mut self) {
        let mut turns = 0;
        while self.look_for_events(|io| io.submit()) && turns < FURTHER_TURNS {
            self.turn();
            turns += 1;
        }
        if self.is_watched.get() {
            self.look_for_events(|io| io.is_behind());
        }
        // The caller is about to see them.
        self.shard().map(Shard::take_has_results);
    }

    #[inline]
    fn turn_if_due(&mut self, now: Time) {
        if self.deadline() <= now {
            self.turn();
        }
    }

    fn turn(&mut self) {
        let Some(Running { shard, io }) = &mut self.running else { return };
        self.waker.arm();
        self.shared.admission.refill_spares();
        match catch(WHO, || io.pass(shard)) {
            Ok(_) if shard.is_finished() => self.end(None),
            Ok(deadline) => self.deadline = deadline.unwrap_or(Time::AT_ONCE),
            Err(panic) => self.end(Some(panic)),
        }
    }

    /// Tells whether there are any. If so, a turn is due.
    fn look_for_events(
        &mut self,
        look: impl FnOnce(&mut dyn PolledIo<Shard>) -> Result<bool>,
    ) -> bool {
        match self.running.as_mut().map(|it| look(&mut *it.io)) {
            Some(Ok(true)) => self.deadline = Time::AT_ONCE,
            Some(Ok(false)) | None => return false,
            Some(Err(cause)) => {
                self.shared.fail(&cause);
                self.turn();
            }
        }
        true
    }

    fn check_running(&self) -> Result<()> {
        if self.running.is_some() {
            return Ok(());
        }
        match self.shared.lifecycle.stage() {
            Stage::Stopping(cause) => Err(cause),
            Stage::Running | Stage::Draining(_) => Err(closed()),
        }
    }

    fn end(&mut self, panic: Option<Error>) {
        let Some(Running { shard, mut io }) = self.running.take() else { return };
        let dropped = catch(WHO, move || {
            io.close();
            drop((io, shard));
        });
        self.deadline = Time::AT_ONCE;
        exit::unregister(&self.shared);
        self.shared.on_shard_ended(0, panic.or(dropped.err()));
    }
}

impl Drop for LocalProducer {
    fn drop(&mut self) {
        if !self.shared.admission.process.is_current() {
            // A forked child shares the ring and the sockets with its parent, which still uses them.
            return mem::forget(self.running.take());
        }
        self.waker.set_task(None);
        if self.running.is_none() {
            return;
        }
        let shared = self.shared.clone();
        // The exit may have begun the report on another thread, and be yet to read it.
        shared.settlement.unread.last_report.lock().get_or_insert_default();
        let last_turn = Message::Produce(ProduceMessage::LastTurn);
        shared.admission.inboxes.post_to_first(Mail::ForSender(last_turn));
        shared.close(Duration::MAX);
        let _ = self.poll(Duration::ZERO);
        let message = "the local producer was dropped without a close";
        shared.stop(&Error::new(ErrorKind::Closed, message));
        self.turn();
        let failed = shared.settlement.unread.last_report.lock().clone();
        failed.and_then(|sum| sum.0).inspect(warn);
        shared.transactions.report().err().inspect(warn);
    }
}

/// No caller is left to tell, so this does not count on a subscriber.
fn warn(loss: &impl Display) {
    let loss = loss.to_string();
    // A subscriber that panics must not abort a thread that is unwinding.
    let _ = catch_unwind(|| match tracing::enabled!(tracing::Level::WARN) {
        true => tracing::warn!("{loss}"),
        false => _ = writeln!(io::stderr(), "kring: {loss}"),
    });
}
