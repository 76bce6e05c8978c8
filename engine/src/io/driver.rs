//! Connects a machine to its sockets and jobs, one pass at a time. Whoever owns it does the waiting.
//!
//! A pass polls every socket itself, so nothing is handed from task to task between a wake-up and
//! the write, or between a reply and its receipts.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use super::backend::Socket;
use super::clock::Clock;
use super::connection::Connection;
use super::dial::Dial;
use super::offload::offload;
use crate::Settings;
use crate::io_event::{Action, ConnectionId, Event, JobResult, Machine};
use crate::time::Time;

/// Writes through tokio-uring cost about two system calls in all, and direct ones cost one each.
const BATCH_SUBMIT_FROM: usize = 3;

type RunningJob = Pin<Box<dyn Future<Output = JobResult>>>;

/// On tokio-uring, it leaks its sockets unless they are closed.
pub struct Driver<S: Socket> {
    settings: Arc<Settings>,
    reactor: S::Reactor,
    /// For the machine, dials and jobs. Other threads get it, and may keep it for long.
    waker: Waker,
    dials: Vec<Dial<S>>,
    connections: Vec<Connection<S>>,
    /// Shut down, but with buffers that the kernel may still use.
    closing: Vec<S>,
    jobs: Vec<(ConnectionId, RunningJob)>,
    spin_until: Time,
}

/// The machine during one pass.
struct Pass<'a, M> {
    machine: &'a mut M,
    now: Time,
    needs_turn: bool,
}

impl<M: Machine> Pass<'_, M> {
    fn emitter(&mut self, id: ConnectionId) -> impl FnMut(Event<'_>) {
        move |event| {
            self.needs_turn = true;
            self.machine.on_event(self.now, id, event);
        }
    }
}

impl<S: Socket> Driver<S> {
    pub fn new(settings: Arc<Settings>, reactor: S::Reactor, waker: Waker) -> Self {
        let (dials, connections, closing, jobs, spin_until) = Default::default();
        Self { settings, reactor, waker, dials, connections, closing, jobs, spin_until }
    }

    /// Does one round of work. Gives the time until which the thread may sleep, if it may.
    pub fn pass(&mut self, cx: &mut Context<'_>, machine: &mut impl Machine) -> Option<Time> {
        let now = Clock::System.now();
        let may_spin = !self.settings.spin.is_zero();
        let mut pass = Pass { needs_turn: may_spin && machine.has_mail(), machine, now };
        self.poll_tasks(&mut pass);
        self.poll_connections(cx, &mut pass);
        let was_active = std::mem::take(&mut pass.needs_turn);

        pass.machine.turn(now);
        while let Some(action) = pass.machine.next_action() {
            pass.needs_turn |= matches!(action, Action::Connect { .. } | Action::Run { .. });
            self.carry_out(action);
        }
        self.flush(cx, &mut pass);
        let _ = self.poll_released(cx);

        if may_spin && was_active {
            self.spin_until = Clock::System.now() + self.settings.spin;
        }
        if pass.needs_turn || now < self.spin_until || machine.is_finished() {
            return None;
        }
        let of_dials = self.dials.iter().map(|dial| dial.deadline.get());
        Some(of_dials.fold(machine.park(&self.waker)?, Time::min)).filter(|until| *until > now)
    }

    /// Whether the end of a send that a socket was given calls for another pass.
    pub fn awaits_send(&self) -> bool {
        self.connections.iter().any(Connection::awaits_send)
    }

    /// Gives up every dial and job, and shuts every connection down.
    pub fn close(&mut self) {
        self.dials.clear();
        self.jobs.clear();
        self.closing.extend(self.connections.drain(..).map(Connection::close));
    }

    /// Drops the sockets that are shut down, and is ready when none is left.
    pub fn poll_released(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        self.closing.retain_mut(|socket| socket.poll_released(cx).is_pending());
        if self.closing.is_empty() { Poll::Ready(()) } else { Poll::Pending }
    }

    fn poll_tasks(&mut self, pass: &mut Pass<'_, impl Machine>) {
        let cx = &mut Context::from_waker(&self.waker);
        self.jobs.retain_mut(|(id, job)| {
            job.as_mut().poll(cx).map(|done| pass.emitter(*id)(Event::JobDone(done))).is_pending()
        });
        self.dials.retain_mut(|Dial { id, task, .. }| {
            let Poll::Ready(dialled) = task.as_mut().poll(cx) else { return true };
            let mut emit = pass.emitter(*id);
            match dialled {
                Ok(connection) => {
                    let is_plain = connection.is_plain();
                    // It is kept first, so that it is closed even if the machine panics.
                    self.connections.push(connection);
                    if is_plain {
                        emit(Event::Connected);
                    }
                }
                Err(cause) => emit(Event::Closed(cause)),
            }
            false
        });
    }

    fn poll_connections(&mut self, cx: &mut Context<'_>, pass: &mut Pass<'_, impl Machine>) {
        for index in (0..self.connections.len()).rev() {
            let id = self.connections[index].id;
            let mut emit = pass.emitter(id);
            if let Err(cause) = self.connections[index].poll(cx, &mut emit) {
                self.forget(id);
                emit(Event::Closed(cause));
            }
        }
    }

    fn carry_out(&mut self, action: Action) {
        match action {
            Action::Connect { id, address } => {
                self.dials.push(Dial::new(
                    self.settings.clone(),
                    self.reactor.clone(),
                    id,
                    address,
                ));
            }
            Action::Write { id, parts, confirm } => {
                if let Some(connection) = self.connections.iter_mut().find(|open| open.id == id) {
                    connection.write(parts, confirm);
                }
            }
            Action::Run { id, job } => {
                let what = match self.connections.iter().find(|open| open.id == id) {
                    Some(connection) => format!("a login step for {}", connection.address),
                    None => "a login step".into(),
                };
                self.jobs.push((id, Box::pin(offload(what, job))));
            }
            Action::Close { id } => self.forget(id),
        }
    }

    fn forget(&mut self, id: ConnectionId) {
        self.dials.retain(|dial| dial.id != id);
        self.jobs.retain(|(owner, _)| *owner != id);
        if let Some(index) = self.connections.iter().position(|open| open.id == id) {
            self.closing.push(self.connections.swap_remove(index).close());
        }
    }

    fn flush(&mut self, cx: &mut Context<'_>, pass: &mut Pass<'_, impl Machine>) {
        let writers = self.connections.iter().filter(|open| open.needs_flush()).count();
        for connection in self.connections.iter_mut().filter(|open| open.needs_flush()) {
            connection.flush(cx, writers >= BATCH_SUBMIT_FROM, &mut pass.emitter(connection.id));
        }
    }
}
