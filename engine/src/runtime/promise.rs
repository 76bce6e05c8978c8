//! A value that one thread supplies and another awaits.

use std::sync::Arc;
use std::task::{Poll, Waker};

use super::sync::Mutex;

struct Shared<T> {
    value: Option<T>,
    waker: Option<Waker>,
}

/// The supplying end. If it is dropped, as when its thread dies, it supplies its fallback.
pub struct Promise<T> {
    shared: Arc<Mutex<Shared<T>>>,
    fallback: Option<fn() -> T>,
}

/// The awaiting end.
pub struct Awaited<T>(Arc<Mutex<Shared<T>>>);

pub fn promise<T>(fallback: fn() -> T) -> (Promise<T>, Awaited<T>) {
    let shared = Arc::new(Mutex::new(Shared { value: None, waker: None }));
    (Promise { shared: shared.clone(), fallback: Some(fallback) }, Awaited(shared))
}

impl<T> Promise<T> {
    pub fn keep(mut self, value: T) {
        self.fallback = None;
        self.supply(value);
    }

    pub fn is_awaited(&self) -> bool {
        Arc::strong_count(&self.shared) > 1
    }

    fn supply(&self, value: T) {
        let waker = {
            let mut shared = self.shared.lock();
            shared.value = Some(value);
            shared.waker.take()
        };
        waker.into_iter().for_each(Waker::wake);
    }
}

impl<T> Drop for Promise<T> {
    fn drop(&mut self) {
        if let Some(fallback) = self.fallback {
            self.supply(fallback());
        }
    }
}

impl<T> Awaited<T> {
    /// Gives the value once. With no waker, it only looks.
    pub fn poll(&mut self, waker: Option<&Waker>) -> Poll<T> {
        let mut shared = self.0.lock();
        if let Some(value) = shared.value.take() {
            return Poll::Ready(value);
        }
        if let Some(waker) = waker {
            shared.waker = Some(waker.clone());
        }
        Poll::Pending
    }
}
