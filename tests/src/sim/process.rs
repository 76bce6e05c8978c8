//! A shard's thread, which drives its core exactly as `Machine` allows and no more kindly.

use std::sync::{Arc, Weak};
use std::task::Waker;
use std::time::Duration;

use kring_engine::io_event::{Action, ConnectionId, Event, Machine};
use kring_engine::runtime::hub::Hub;
use kring_engine::sender::Sender;
use kring_engine::time::Time;

use super::agenda::{Agenda, Step};
use super::network::{Network, News};

/// This many turns within [`SPIN_SPAN`], with no event or wake-up among them, are a spin.
const SPIN_TURNS: u32 = 500;
const SPIN_SPAN: Duration = Duration::from_millis(50);

pub enum Cue {
    Turn,
    /// Apart from the turn, so that callers and other shards can act in between.
    Park,
    Woken,
    /// The deadline of the sleep that followed this turn.
    Alarm(u64),
}

pub struct Thread {
    hub: Weak<Hub>,
    pub turns: u64,
    pub stalled_until: Duration,
    index: usize,
    shard: usize,
    core: Option<Sender>,
    waker: Waker,
    inbox: Vec<(ConnectionId, News)>,
    is_asleep: bool,
    /// An event or a wake-up has come since the last turn began.
    has_news: bool,
    /// Turns that nothing from outside called for, and how long the thread slept among them.
    idle: (u32, Duration),
}

impl Thread {
    pub fn start(index: usize, hub: Arc<Hub>, shard: usize, agenda: &mut Agenda) -> Self {
        agenda.plan_soon(Step::Thread(index, Cue::Turn));
        Self {
            core: Some(Sender::new(hub.clone(), shard)),
            waker: agenda.waker(move || Step::Thread(index, Cue::Woken)),
            hub: Arc::downgrade(&hub),
            turns: 0,
            stalled_until: Duration::ZERO,
            index,
            shard,
            inbox: Vec::new(),
            is_asleep: false,
            has_news: false,
            idle: Default::default(),
        }
    }

    pub fn serves(&self, hub: &Arc<Hub>) -> bool {
        self.hub.as_ptr() == Arc::as_ptr(hub)
    }

    pub fn tell(&mut self, id: ConnectionId, news: News, agenda: &mut Agenda) {
        self.inbox.push((id, news));
        self.has_news = true;
        self.rouse(agenda);
    }

    pub fn follow(&mut self, cue: Cue, agenda: &mut Agenda, network: &mut Network) {
        match cue {
            Cue::Turn | Cue::Park if agenda.now() < self.stalled_until => {
                agenda.plan(self.stalled_until, Step::Thread(self.index, cue));
            }
            Cue::Turn => self.turn(agenda, network),
            Cue::Park => self.park(agenda),
            Cue::Woken => {
                self.has_news = true;
                self.rouse(agenda);
            }
            Cue::Alarm(turn) if turn == self.turns => self.rouse(agenda),
            Cue::Alarm(_) => {}
        }
    }

    pub fn kill(&mut self, agenda: &mut Agenda, network: &mut Network) {
        network.close_all(self.index, agenda);
        self.core = None;
    }

    fn rouse(&mut self, agenda: &mut Agenda) {
        if std::mem::take(&mut self.is_asleep) {
            agenda.plan_soon(Step::Thread(self.index, Cue::Turn));
        }
    }

    fn turn(&mut self, agenda: &mut Agenda, network: &mut Network) {
        let Some(core) = &mut self.core else { return };
        let now = Time::default() + agenda.now();
        self.turns += 1;
        if std::mem::take(&mut self.has_news) || self.idle.1 > SPIN_SPAN {
            self.idle = Default::default();
        }
        self.idle.0 += 1;
        assert!(self.idle.0 < SPIN_TURNS, "shard {} spins at {:?}", self.shard, agenda.now());

        for (id, news) in self.inbox.drain(..) {
            match news {
                News::Received(bytes) => core.on_event(now, id, Event::Received(&bytes)),
                News::Other(event) => core.on_event(now, id, event),
            }
        }
        core.turn(now);
        while let Some(action) = core.next_action() {
            match action {
                Action::Connect { id, address } => network.dial((self.index, id), address, agenda),
                Action::Write { id, parts, confirm } => {
                    network.write((self.index, id), parts, confirm, agenda);
                }
                Action::Run { id, job } => {
                    self.inbox.push((id, News::Other(Event::JobDone(job()))));
                    self.has_news = true;
                }
                Action::Close { id } => network.close((self.index, id), agenda),
            }
        }
        if core.is_finished() {
            self.kill(agenda, network);
            self.hub.upgrade().expect("the simulation holds it").core_ended(self.shard, None);
        } else {
            agenda.plan_soon(Step::Thread(self.index, Cue::Park));
        }
    }

    fn park(&mut self, agenda: &mut Agenda) {
        let Some(core) = &mut self.core else { return };
        match core.park(&self.waker).filter(|_| !self.has_news) {
            None => agenda.plan_soon(Step::Thread(self.index, Cue::Turn)),
            Some(deadline) => {
                self.is_asleep = true;
                if deadline < Time::NEVER {
                    let deadline = Duration::from_nanos(deadline.0);
                    self.idle.1 += deadline.saturating_sub(agenda.now());
                    agenda.plan(deadline, Step::Thread(self.index, Cue::Alarm(self.turns)));
                }
            }
        }
    }
}
