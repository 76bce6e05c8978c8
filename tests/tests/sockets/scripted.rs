//! A machine that does as a test tells it, to try the I/O layer alone.

use std::collections::VecDeque;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::task::Waker;

use bytes::Bytes;
use kring_engine::io_event::{Action, ConnectionId, Event, JobResult, Machine};
use kring_engine::time::Time;
use kring_engine::{Address, Error, Io, Settings, io};

use crate::support::{PATIENCE, accept};

pub enum Instruction {
    Act(Action),
    /// Report an `Alarm` once this time has come.
    Alarm(Time),
    /// Do this on the shard, in the middle of its turn.
    Call(Box<dyn FnOnce() + Send>),
    /// Never agree to park.
    StayBusy,
    Panic,
    Finish,
}

#[derive(Debug)]
pub enum Report {
    Connected(u64),
    Received(u64, Vec<u8>),
    Written(u64),
    JobDone(JobResult),
    Closed(Error),
    Alarm(Time),
    Exited(Option<Error>),
}

#[derive(Default)]
struct Mailbox {
    instructions: Vec<Instruction>,
    /// Kept even after a wake, as a careless machine might.
    waker: Option<Waker>,
}

struct ScriptedMachine {
    mailbox: Arc<Mutex<Mailbox>>,
    reports: Sender<Report>,
    actions: VecDeque<Action>,
    alarm: Time,
    busy: bool,
    finished: bool,
}

impl ScriptedMachine {
    fn new(mailbox: Arc<Mutex<Mailbox>>, reports: Sender<Report>) -> Self {
        let actions = VecDeque::new();
        Self { mailbox, reports, actions, alarm: Time::NEVER, busy: false, finished: false }
    }
}

/// A machine that ends at once.
pub fn finished() -> impl Machine {
    ScriptedMachine { finished: true, ..ScriptedMachine::new(Arc::default(), channel().0) }
}

impl Machine for ScriptedMachine {
    fn on_event(&mut self, _: Time, ConnectionId(id): ConnectionId, event: Event<'_>) {
        let _ = self.reports.send(match event {
            Event::Connected => Report::Connected(id),
            Event::Received(bytes) => Report::Received(id, bytes.to_vec()),
            Event::Written => Report::Written(id),
            Event::JobDone(result) => Report::JobDone(result),
            Event::Closed(cause) => Report::Closed(cause),
        });
    }

    fn turn(&mut self, now: Time) {
        let instructions = std::mem::take(&mut self.mailbox.lock().unwrap().instructions);
        for instruction in instructions {
            match instruction {
                Instruction::Act(action) => self.actions.push_back(action),
                Instruction::Alarm(time) => self.alarm = time,
                Instruction::Call(function) => function(),
                Instruction::StayBusy => self.busy = true,
                Instruction::Panic => panic!("as instructed"),
                Instruction::Finish => self.finished = true,
            }
        }
        if now >= self.alarm {
            self.alarm = Time::NEVER;
            let _ = self.reports.send(Report::Alarm(now));
        }
    }

    fn next_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    fn park(&mut self, waker: &Waker) -> Option<Time> {
        let mut mailbox = self.mailbox.lock().unwrap();
        mailbox.waker = Some(waker.clone());
        (mailbox.instructions.is_empty() && !self.busy).then_some(self.alarm)
    }

    fn has_mail(&self) -> bool {
        !self.mailbox.lock().unwrap().instructions.is_empty()
    }

    fn is_finished(&self) -> bool {
        self.finished
    }
}

/// The test's end of a scripted machine on a shard of its own.
pub struct ScriptedShard {
    mailbox: Arc<Mutex<Mailbox>>,
    reports: Receiver<Report>,
}

impl ScriptedShard {
    pub fn on(io: Io) -> Self {
        Self::with(Settings { io, ..Settings::default() })
    }

    pub fn with(settings: Settings) -> Self {
        Self::try_with(settings).unwrap()
    }

    pub fn try_with(settings: Settings) -> Result<Self, Error> {
        let mailbox = Arc::<Mutex<Mailbox>>::default();
        let (sender, reports) = channel();
        let (shared, last_report) = (mailbox.clone(), sender.clone());
        let make = move |_| ScriptedMachine::new(shared.clone(), sender.clone());
        let on_exit = move |_, panic| drop(last_report.send(Report::Exited(panic)));
        let wanted = settings.io;
        assert_eq!(io::start(&Arc::new(settings), make, on_exit)?, wanted);
        Ok(Self { mailbox, reports })
    }

    /// The machine gets all of the instructions in one turn.
    pub fn instruct(&self, instructions: impl IntoIterator<Item = Instruction>) {
        let mut mailbox = self.mailbox.lock().unwrap();
        mailbox.instructions.extend(instructions);
        mailbox.waker.iter().for_each(Waker::wake_by_ref);
    }

    #[track_caller]
    pub fn next(&self) -> Report {
        self.reports.recv_timeout(PATIENCE).expect("a report")
    }

    /// Opens a plain connection, and gives its far end.
    pub fn connect(&self, id: u64, listener: &TcpListener) -> TcpStream {
        self.instruct([connect(id, listener.local_addr().unwrap())]);
        let peer = accept(listener);
        next_is!(self, Report::Connected(connected) if connected == id => peer)
    }
}

impl Drop for ScriptedShard {
    fn drop(&mut self) {
        self.instruct([Instruction::Finish]);
    }
}

/// Takes the next report, which must match.
macro_rules! next_is {
    ($shard:expr, $pattern:pat $(if $guard:expr)? => $value:expr) => {
        match $shard.next() {
            $pattern $(if $guard)? => $value,
            other => panic!("expected {}, got {other:?}", stringify!($pattern)),
        }
    };
}
pub(crate) use next_is;

pub fn connect(id: u64, address: SocketAddr) -> Instruction {
    connect_to_name(id, &address.ip().to_string(), address.port())
}

pub fn connect_to_name(id: u64, host: &str, port: u16) -> Instruction {
    let address = Address { host: host.into(), port };
    Instruction::Act(Action::Connect { id: ConnectionId(id), address })
}

pub fn write(id: u64, parts: impl IntoIterator<Item = impl Into<Bytes>>) -> Instruction {
    let parts = parts.into_iter().map(Into::into).collect();
    Instruction::Act(Action::Write { id: ConnectionId(id), parts, confirm: true })
}

pub fn close(id: u64) -> Instruction {
    Instruction::Act(Action::Close { id: ConnectionId(id) })
}
