//! A shard's thread, which does for its `Shard` only what `Machine` promises.

use std::sync::{Arc, Weak};
use std::task::Waker;
use std::time::Duration;

use kring_engine::io_event::{Action, ConnectionId, Event, Machine};
use kring_engine::runtime::{shard::Shard, threaded::ThreadedProducer};
use kring_engine::time::Time;

use super::network::{Network, OwnedEvent};
use super::scheduler::Scheduler;
use super::step::{Step, ThreadStep};

/// This many turns within [`SPIN_SPAN`], with no event or wake-up among them, are a spin.
const SPIN_TURNS: u32 = 500;
const SPIN_SPAN: Duration = Duration::from_millis(50);

pub struct Thread {
    producer: Weak<ThreadedProducer>,
    pub turns: u64,
    pub stalled_until: Duration,
    index: usize,
    shard: usize,
    pub machine: Option<Shard>,
    waker: Waker,
    inbox: Vec<(ConnectionId, OwnedEvent)>,
    is_asleep: bool,
    /// An event or a wake-up has come since the last turn began.
    has_input: bool,
    /// Turns that nothing from outside called for, and how long the thread slept among them.
    idle: (u32, Duration),
}

impl Thread {
    pub fn start(
        index: usize,
        producer: Arc<ThreadedProducer>,
        shard: usize,
        scheduler: &mut Scheduler,
    ) -> Self {
        scheduler.schedule_soon(Step::Thread(index, ThreadStep::Turn));
        Self {
            machine: Some(Shard::new(producer.clone(), shard)),
            waker: scheduler.waker(move || Step::Thread(index, ThreadStep::Woken)),
            producer: Arc::downgrade(&producer),
            turns: 0,
            stalled_until: Duration::ZERO,
            index,
            shard,
            inbox: Vec::new(),
            is_asleep: false,
            has_input: false,
            idle: Default::default(),
        }
    }

    pub fn serves(&self, producer: &Arc<ThreadedProducer>) -> bool {
        self.producer.as_ptr() == Arc::as_ptr(producer)
    }

    pub fn deliver(&mut self, id: ConnectionId, event: OwnedEvent, scheduler: &mut Scheduler) {
        self.inbox.push((id, event));
        self.has_input = true;
        self.wake(scheduler);
    }

    pub fn step(&mut self, step: ThreadStep, scheduler: &mut Scheduler, network: &mut Network) {
        match step {
            ThreadStep::Turn | ThreadStep::Park if scheduler.now() < self.stalled_until => {
                scheduler.schedule(self.stalled_until, Step::Thread(self.index, step));
            }
            ThreadStep::Turn => self.turn(scheduler, network),
            ThreadStep::Park => self.park(scheduler),
            ThreadStep::Woken => {
                self.has_input = true;
                self.wake(scheduler);
            }
            ThreadStep::Timer(turn) if turn == self.turns => self.wake(scheduler),
            ThreadStep::Timer(_) => {}
        }
    }

    pub fn kill(&mut self, scheduler: &mut Scheduler, network: &mut Network) {
        network.close_all(self.index, scheduler);
        self.machine = None;
    }

    fn wake(&mut self, scheduler: &mut Scheduler) {
        if std::mem::take(&mut self.is_asleep) {
            scheduler.schedule_soon(Step::Thread(self.index, ThreadStep::Turn));
        }
    }

    fn turn(&mut self, scheduler: &mut Scheduler, network: &mut Network) {
        let Some(machine) = &mut self.machine else { return };
        let now = Time::default() + scheduler.now();
        self.turns += 1;
        if std::mem::take(&mut self.has_input) || self.idle.1 > SPIN_SPAN {
            self.idle = Default::default();
        }
        self.idle.0 += 1;
        assert!(self.idle.0 < SPIN_TURNS, "shard {} spins at {:?}", self.shard, scheduler.now());

        for (id, event) in self.inbox.drain(..) {
            match event {
                OwnedEvent::Received(bytes) => machine.on_event(now, id, Event::Received(&bytes)),
                OwnedEvent::Other(event) => machine.on_event(now, id, event),
            }
        }
        machine.turn(now);
        while let Some(action) = machine.next_action() {
            match action {
                Action::Connect { id, address } => {
                    network.connect((self.index, id), address, scheduler)
                }
                Action::Write { id, parts, confirm } => {
                    network.write((self.index, id), parts, confirm, scheduler);
                }
                Action::Run { id, job } => {
                    self.inbox.push((id, OwnedEvent::Other(Event::JobDone(job()))));
                    self.has_input = true;
                }
                Action::Close { id } => network.close((self.index, id), scheduler),
            }
        }
        if machine.is_finished() {
            self.kill(scheduler, network);
            self.producer
                .upgrade()
                .expect("the simulation holds it")
                .on_shard_ended(self.shard, None);
        } else {
            scheduler.schedule_soon(Step::Thread(self.index, ThreadStep::Park));
        }
    }

    fn park(&mut self, scheduler: &mut Scheduler) {
        let Some(machine) = &mut self.machine else { return };
        match machine.park(&self.waker).filter(|_| !self.has_input) {
            None => scheduler.schedule_soon(Step::Thread(self.index, ThreadStep::Turn)),
            Some(deadline) => {
                self.is_asleep = true;
                if deadline < Time::NEVER {
                    let deadline = Duration::from_nanos(deadline.0);
                    self.idle.1 += deadline.saturating_sub(scheduler.now());
                    scheduler.schedule(
                        deadline,
                        Step::Thread(self.index, ThreadStep::Timer(self.turns)),
                    );
                }
            }
        }
    }
}
