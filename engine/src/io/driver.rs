//! The loop that connects a machine to its sockets, timer and jobs.
//!
//! It is one task that polls every socket itself, so nothing is handed from task to task between
//! a wake-up and the write, or between a reply and its receipts.

use std::future::poll_fn;
use std::net::TcpStream;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use tokio::task::coop::unconstrained;

use super::backend::{Backend, Socket};
use super::clock::Clock;
use super::connection::Connection;
use super::descriptors;
use super::dial::dial;
use super::offload::offload;
use super::timer::Timer;
use super::tls::TlsSession;
use super::waker::DriverWaker;
use crate::io_event::{Action, ConnectionId, Event, JobResult, Machine};
use crate::time::Time;
use crate::{Address, Result, Settings};

/// Writes on the ring cost about two system calls in all, and direct ones cost one each.
const BATCH_SUBMIT_FROM: usize = 3;

type Task<T> = Pin<Box<dyn Future<Output = T> + Send>>;

struct Dial {
    id: ConnectionId,
    address: Address,
    task: Task<Result<(TcpStream, Option<TlsSession>)>>,
}

/// Used only on the runtime that made it. On io_uring, it leaks its sockets unless it is closed.
pub struct Driver<B: Backend> {
    settings: Arc<Settings>,
    pub driver_waker: Arc<DriverWaker>,
    /// `driver_waker`, as a `Waker`.
    waker: Waker,
    timer: Timer,
    dials: Vec<Dial>,
    connections: Vec<Connection<B::Socket>>,
    /// Shut down, but with buffers that the kernel may still use.
    closing: Vec<B::Socket>,
    jobs: Vec<(ConnectionId, Task<JobResult>)>,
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

impl<B: Backend> Driver<B> {
    pub fn new(settings: Arc<Settings>) -> Result<Self> {
        let timer =
            Timer::new().map_err(|cause| descriptors::failure("cannot make a timer", &cause))?;
        let driver_waker = Arc::<DriverWaker>::default();
        Ok(Self {
            settings,
            waker: driver_waker.clone().into(),
            driver_waker,
            timer,
            dials: Vec::new(),
            connections: Vec::new(),
            closing: Vec::new(),
            jobs: Vec::new(),
            spin_until: Time::default(),
        })
    }

    /// Drives the machine until it is finished.
    pub async fn run(&mut self, machine: &mut impl Machine) {
        self.driver_waker.set_task(Some(poll_fn(|cx| Poll::Ready(cx.waker().clone())).await));
        loop {
            // A pass is bounded already, and tokio's budget would hide the last sockets from it.
            unconstrained(poll_fn(|cx| self.pass(cx, machine))).await;
            if machine.is_finished() {
                return;
            }
            B::yield_to_reactor().await;
        }
    }

    /// Closes every connection, and waits for the kernel to release their buffers.
    pub async fn close(mut self) {
        self.driver_waker.set_task(None);
        self.closing.extend(self.connections.drain(..).map(Connection::close));
        poll_fn(|cx| {
            self.release_closed(cx);
            if self.closing.is_empty() { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }

    /// Does one round of work. `Pending` means that the thread may sleep.
    fn pass(&mut self, cx: &mut Context<'_>, machine: &mut impl Machine) -> Poll<()> {
        self.driver_waker.arm();
        self.timer.has_expired(cx);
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
        self.release_closed(cx);

        if may_spin && was_active {
            self.spin_until = Clock::System.now() + self.settings.spin;
        }
        if pass.needs_turn || now < self.spin_until || machine.is_finished() {
            return Poll::Ready(());
        }
        match machine.park(&self.waker) {
            Some(deadline) if deadline > now => {
                self.timer.arm_by(deadline);
                Poll::Pending
            }
            _ => Poll::Ready(()),
        }
    }

    fn poll_tasks(&mut self, pass: &mut Pass<'_, impl Machine>) {
        // Their threads can outlive this one, so they must not hold the task's own waker.
        let cx = &mut Context::from_waker(&self.waker);
        self.jobs.retain_mut(|(id, job)| {
            job.as_mut().poll(cx).map(|done| pass.emitter(*id)(Event::JobDone(done))).is_pending()
        });
        self.dials.retain_mut(|Dial { id, address, task }| {
            let Poll::Ready(dialled) = task.as_mut().poll(cx) else { return true };
            let mut emit = pass.emitter(*id);
            match dialled.and_then(|dialled| Connection::open(*id, address.clone(), dialled)) {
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
                let task = Box::pin(dial(self.settings.clone(), address.clone()));
                self.dials.push(Dial { id, address, task });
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

    fn release_closed(&mut self, cx: &mut Context<'_>) {
        self.closing.retain_mut(|socket| socket.poll_released(cx).is_pending());
    }
}
