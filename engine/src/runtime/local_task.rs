//! The task that polls a local producer, inside a tokio `LocalSet`.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::mem;
use std::os::fd::OwnedFd;
use std::pin::Pin;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::task::coop::unconstrained;
use tokio::task::{AbortHandle, spawn_local};

use super::lane_lock::runs_callers_code;
use super::local::LocalProducer;
use crate::io::catch;
use crate::io::clock::Clock;
use crate::io::local::TaskEvents;
use crate::security::fork::Process;
use crate::time::Time;
use crate::{Error, ErrorKind, Result};

const SENDS_PER_POLL: u32 = 512;

thread_local! {
    static TASKS: RefCell<Vec<Weak<LocalTask>>> = const { RefCell::new(Vec::new()) };
    /// Since one of them ran: how many sends, and the tick of the kernel's clock at the last.
    static SENDS: Cell<(u32, Time)> = const { Cell::new((0, Time(0))) };
}

/// A caller that sends many records, or sends in two ticks, and lets no task run, polls for them.
#[inline]
pub fn before_send() {
    let ((sends, last), tick) = (SENDS.get(), Clock::coarse_now());
    let is_starved = sends > 0 && (sends >= SENDS_PER_POLL || tick != last);
    SENDS.set((if is_starved { 1 } else { sends + 1 }, tick));
    if is_starved {
        poll_for_caller();
    }
}

/// Polls this thread's producers, for a caller that keeps their tasks from running.
#[cold]
pub fn poll_for_caller() {
    // An encoder that sends on another producer holds a lane that a poll would need.
    if !runs_callers_code() {
        let at = |index| TASKS.try_with(|tasks| tasks.borrow().get(index).cloned()).ok().flatten();
        (0..).map_while(at).filter_map(|task| task.upgrade()).for_each(|it| it.poll_for_caller());
    }
}

/// The producer ends when this is dropped, or the task is.
pub struct LocalTask {
    /// Until the producer has ended.
    state: RefCell<Option<(LocalProducer, TaskEvents)>>,
    task: AbortHandle,
    process: Process,
}

impl LocalTask {
    pub fn spawn(producer: LocalProducer, descriptor: Arc<OwnedFd>) -> Result<Rc<Self>> {
        let misuse = |cause: &dyn std::fmt::Display| {
            let message = "an async local producer needs tokio-uring, or a tokio LocalSet on a \
                           runtime with I/O enabled; with no runtime, use Polled";
            Error::new(ErrorKind::Misuse, format!("{message}: {cause}"))
        };
        Handle::try_current().map_err(|cause| misuse(&cause))?;
        // tokio has no other way to tell of a runtime with no I/O, or of the lack of a LocalSet.
        catch("tokio", || {
            let state = RefCell::new(Some((producer, TaskEvents::new(descriptor)?)));
            Ok(Rc::new_cyclic(|this| {
                let task = spawn_local(run(Polling(this.clone()))).abort_handle();
                TASKS.with_borrow_mut(|tasks| {
                    tasks.retain(|task| task.strong_count() > 0);
                    tasks.push(this.clone());
                });
                Self { state, task, process: Process::current() }
            }))
        })
        .map_err(|panic| misuse(&panic))?
    }

    /// Polls the producer until its close has a result. So that needs no help from the task, whose
    /// `LocalSet` may have stopped running, and goes on if every handle is dropped.
    pub async fn run_to_end<F: Future + Unpin>(self: Rc<Self>, mut closing: F) -> F::Output {
        let _if_dropped = WakeTask(&self);
        unconstrained(poll_fn(|cx| {
            if self.poll(cx).is_ready() {
                self.end();
            }
            Pin::new(&mut closing).poll(cx)
        }))
        .await
    }

    fn poll_for_caller(&self) {
        // A waker or a value's drop may send in the middle of a poll.
        if let Ok(mut state) = self.state.try_borrow_mut()
            && let Some((producer, _)) = state.as_mut().filter(|_| self.process.is_current())
        {
            let _ = producer.poll(Duration::ZERO);
            // The task has yet to learn the new deadline.
            producer.waker.wake_task();
        }
    }

    fn poll(&self, cx: &mut Context<'_>) -> Poll<()> {
        SENDS.take();
        let mut state = self.state.borrow_mut();
        let Some((producer, events)) = state.as_mut().filter(|_| self.process.is_current()) else {
            return Poll::Ready(());
        };
        events.watch(cx);
        producer.is_watched.set(events.was_readable);
        if producer.poll(Duration::ZERO).is_err() {
            return Poll::Ready(());
        }
        match producer.deadline() {
            Time::AT_ONCE => cx.waker().wake_by_ref(),
            deadline => events.sleep_until(deadline),
        }
        Poll::Pending
    }

    fn end(&self) {
        let state = self.state.take();
        if !self.process.is_current() {
            // The parent's runtime shares what its descriptors are registered with.
            mem::forget(state);
        }
    }
}

impl Drop for LocalTask {
    fn drop(&mut self) {
        self.end();
        if self.process.is_current() {
            self.task.abort();
        }
    }
}

/// Has the task ask for its wake-ups again, after another future has had them.
struct WakeTask<'a>(&'a LocalTask);

impl Drop for WakeTask<'_> {
    fn drop(&mut self) {
        if let Ok(Some((producer, _))) = self.0.state.try_borrow().as_deref() {
            producer.waker.wake_task();
        }
    }
}

/// Ends the producer if the task is dropped, since nothing else would settle its receipts.
struct Polling(Weak<LocalTask>);

impl Drop for Polling {
    fn drop(&mut self) {
        self.0.upgrade().inspect(|task| task.end());
    }
}

async fn run(polling: Polling) {
    let waker = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
    if let Some(task) = polling.0.upgrade()
        && let Some((producer, _)) = &*task.state.borrow()
    {
        producer.waker.set_task(Some(waker));
    }
    // A poll is bounded already, and tokio's budget would hide events from it.
    unconstrained(poll_fn(|cx| polling.0.upgrade().map_or(Poll::Ready(()), |it| it.poll(cx))))
        .await;
}
