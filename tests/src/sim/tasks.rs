//! Callers that run beside the test: an executor on virtual time.

use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use super::step::Step;
use super::world::Sim;

/// Resolves to what a spawned future gave. Dropping it stops nothing.
pub struct Task<T>(Rc<RefCell<(Option<T>, Option<Waker>)>>);

impl Sim {
    /// Runs a future as another thread of the application would.
    pub fn spawn<T: 'static>(&self, future: impl Future<Output = T> + 'static) -> Task<T> {
        let outcome = Rc::new(RefCell::new((None, None::<Waker>)));
        let task = Task(outcome.clone());
        let body = async move {
            let (_, joiner) = outcome.replace((Some(future.await), None));
            joiner.into_iter().for_each(Waker::wake);
        };
        let mut world = self.world.borrow_mut();
        let index = world.tasks.len();
        let waker = world.scheduler.waker(move || Step::Task(index));
        waker.wake_by_ref();
        world.tasks.push(Some((Box::pin(body), waker)));
        task
    }

    /// Resolves once the span has passed.
    pub async fn sleep(&self, span: Duration) {
        let (end, mut is_scheduled) = (self.now() + span, false);
        poll_fn(|cx| {
            if !std::mem::replace(&mut is_scheduled, true) {
                self.world.borrow_mut().scheduler.schedule(end, Step::Wake(cx.waker().clone()));
                return Poll::Pending;
            }
            if self.now() < end { Poll::Pending } else { Poll::Ready(()) }
        })
        .await;
    }

    /// Drops the future, and gives `None`, if it has not resolved within the span.
    pub async fn timeout<F: Future>(&self, span: Duration, future: F) -> Option<F::Output> {
        let (mut future, mut timer) = (std::pin::pin!(future), std::pin::pin!(self.sleep(span)));
        poll_fn(|cx| match future.as_mut().poll(cx) {
            Poll::Ready(value) => Poll::Ready(Some(value)),
            Poll::Pending => timer.as_mut().poll(cx).map(|()| None),
        })
        .await
    }
}

impl<T> Future for Task<T> {
    type Output = T;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        let (value, _) = self.0.replace((None, Some(cx.waker().clone())));
        value.map_or(Poll::Pending, Poll::Ready)
    }
}
