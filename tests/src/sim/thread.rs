//! A thread that does for its `Shard` only what `Machine` promises, or that polls a local producer.

use std::iter;
use std::sync::{Arc, Weak};
use std::task::Waker;
use std::time::Duration;

use kring_engine::io_event::{Action, ConnectionId, Event, Machine};
use kring_engine::runtime::{shard::Shard, shared::SharedProducer};
use kring_engine::time::Time;

use super::local::{Local, LocalIo};
use super::network::{Network, OwnedEvent};
use super::scheduler::Scheduler;
use super::step::{NetworkStep, Step, ThreadStep};

/// This many turns within [`SPIN_SPAN`], with no event or wake-up among them, are a spin.
const SPIN_TURNS: u32 = 500;
const SPIN_SPAN: Duration = Duration::from_millis(50);

pub struct Thread {
    producer: Weak<SharedProducer>,
    pub turns: u64,
    pub stalled_until: Duration,
    index: usize,
    shard: usize,
    work: Option<Work>,
    waker: Waker,
    inbox: Vec<(ConnectionId, OwnedEvent)>,
    is_asleep: bool,
    /// An event or a wake-up has come since the last turn began.
    has_input: bool,
    /// Turns that nothing from outside called for, and how long the thread slept among them.
    idle: (u32, Duration),
}

enum Work {
    Shard(Box<Shard>),
    Local(Local),
}

impl Thread {
    pub fn start(
        index: usize,
        producer: Arc<SharedProducer>,
        (shard, local): (usize, Option<LocalIo>),
        scheduler: &mut Scheduler,
    ) -> Self {
        scheduler.schedule_soon(Step::Thread(index, ThreadStep::Turn));
        let waker = scheduler.waker(move || Step::Thread(index, ThreadStep::Woken));
        Self {
            work: Some(match local {
                Some(manner) => Work::Local(Local::new(producer.clone(), manner, waker.clone())),
                None => Work::Shard(Box::new(Shard::new(producer.clone(), shard))),
            }),
            waker,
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

    pub fn serves(&self, producer: &Arc<SharedProducer>) -> bool {
        self.producer.as_ptr() == Arc::as_ptr(producer)
    }

    /// Unless it has ended.
    pub fn shard(&mut self) -> Option<&mut Shard> {
        match self.work.as_mut()? {
            Work::Shard(shard) => Some(shard),
            Work::Local(local) => local.producer.shard(),
        }
    }

    pub fn deliver(&mut self, id: ConnectionId, event: OwnedEvent, scheduler: &mut Scheduler) {
        match &self.work {
            Some(Work::Local(local)) => local.deliver(id, event),
            _ => self.inbox.push((id, event)),
        }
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
        self.work = None;
    }

    pub fn drop_local(&mut self, scheduler: &mut Scheduler, network: &mut Network) {
        match self.work.take() {
            Some(Work::Local(local)) => self.start_actions(local.end(), scheduler, network),
            Some(Work::Shard(_)) => panic!("the producer is not local"),
            None => {}
        }
        self.kill(scheduler, network);
    }

    fn wake(&mut self, scheduler: &mut Scheduler) {
        if std::mem::take(&mut self.is_asleep) {
            scheduler.schedule_soon(Step::Thread(self.index, ThreadStep::Turn));
        }
    }

    fn turn(&mut self, scheduler: &mut Scheduler, network: &mut Network) {
        let Some(work) = &mut self.work else { return };
        let now = Time::default() + scheduler.now();
        self.turns += 1;
        if std::mem::take(&mut self.has_input) || self.idle.1 > SPIN_SPAN {
            self.idle = Default::default();
        }
        self.idle.0 += 1;
        assert!(self.idle.0 < SPIN_TURNS, "shard {} spins at {:?}", self.shard, scheduler.now());

        let (actions, is_running) = match work {
            Work::Local(local) => local.poll(),
            Work::Shard(shard) => {
                self.inbox.drain(..).for_each(|(id, event)| event.give_to(&mut **shard, now, id));
                shard.turn(now);
                (iter::from_fn(|| shard.next_action()).collect(), !shard.is_finished())
            }
        };
        self.start_actions(actions, scheduler, network);
        if is_running {
            return scheduler.schedule_soon(Step::Thread(self.index, ThreadStep::Park));
        }
        let is_own_thread = self.is_own_thread();
        self.kill(scheduler, network);
        if is_own_thread {
            let producer = self.producer.upgrade().expect("the simulation holds it");
            producer.on_shard_ended(self.shard, None);
        }
    }

    /// Whether the thread is the producer's, and not its caller's.
    fn is_own_thread(&self) -> bool {
        matches!(self.work, Some(Work::Shard(_)))
    }

    fn start_actions(
        &mut self,
        actions: Vec<Action>,
        scheduler: &mut Scheduler,
        network: &mut Network,
    ) {
        for action in actions {
            match action {
                Action::Connect { id, address } => {
                    network.connect((self.index, id), address, scheduler)
                }
                Action::Write { id, parts, confirm } if self.is_own_thread() => {
                    network.write((self.index, id), parts, confirm, scheduler);
                }
                // The kernel took it during the poll, so a close that follows does not stop it.
                Action::Write { id, parts, confirm } => {
                    let send = NetworkStep::Send((self.index, id), parts, confirm);
                    if let Some((_, id, event)) = network.step(send, scheduler) {
                        self.deliver(id, event, scheduler);
                    }
                }
                Action::Run { id, job } => {
                    self.deliver(id, OwnedEvent::Other(Event::JobDone(job())), scheduler);
                }
                Action::Close { id } => network.close((self.index, id), scheduler),
            }
        }
    }

    fn park(&mut self, scheduler: &mut Scheduler) {
        let until = match &mut self.work {
            Some(Work::Shard(shard)) => shard.park(&self.waker),
            Some(Work::Local(local)) => local.park(Time::default() + scheduler.now()),
            None => return,
        };
        match until.filter(|_| !self.has_input) {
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
