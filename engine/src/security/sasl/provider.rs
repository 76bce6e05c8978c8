//! The user's token provider: one call at a time, one token for all connections.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant, SystemTime};

use super::{Reason, Token};

type Call = Pin<Box<dyn Future<Output = Result<Token, Box<dyn std::error::Error + Send + Sync>>>>>;

pub(super) struct Provider {
    call: Box<dyn Fn() -> Call + Send + Sync>,
    /// Never held while the user's code runs: shards take it too.
    state: Mutex<State>,
    call_ended: Condvar,
}

#[derive(Default)]
struct State {
    held: Option<Held>,
    calling: bool,
    calls_ended: u64,
    last_failure: Option<Reason>,
}

struct Held {
    token: Arc<Token>,
    renew_at: SystemTime,
}

impl Provider {
    pub fn new(call: Box<dyn Fn() -> Call + Send + Sync>) -> Self {
        Self { call, state: Mutex::default(), call_ended: Condvar::new() }
    }

    /// Blocks for at most `timeout`, even if the provider blocks for longer.
    pub fn token(self: Arc<Self>, timeout: Duration) -> Result<Arc<Token>, Reason> {
        let mut state = self.state();
        if let Some(held) = state.held.as_ref().filter(|held| SystemTime::now() < held.renew_at) {
            return Ok(held.token.clone());
        }
        if !state.calling {
            let provider = self.clone();
            thread::Builder::new()
                .name("kring-token".into())
                .spawn(move || provider.renew(timeout))
                .map_err(|error| format!("no thread for the token provider: {error}"))?;
            state.calling = true;
        }
        let seen = state.calls_ended;
        let (state, wait) = self
            .call_ended
            .wait_timeout_while(state, timeout, |state| state.calls_ended == seen)
            .unwrap_or_else(PoisonError::into_inner);
        let failure = match &state.last_failure {
            _ if wait.timed_out() => too_slow(timeout),
            Some(failure) => failure.clone(),
            None => "gave a token that expired at once".into(),
        };
        let usable = state.held.as_ref().filter(|held| SystemTime::now() < held.token.expiry);
        usable.map(|held| held.token.clone()).ok_or(format!("the token provider {failure}"))
    }

    /// Makes the next login ask for a new token, unless this one is replaced already.
    pub fn doubt(&self, token: &Arc<Token>) {
        if let Some(held) = self.state().held.as_mut().filter(|h| Arc::ptr_eq(&h.token, token)) {
            held.renew_at = SystemTime::UNIX_EPOCH;
        }
    }

    fn renew(&self, timeout: Duration) {
        let outcome = catch_unwind(AssertUnwindSafe(|| finish((self.call)(), timeout)))
            .unwrap_or_else(|_| Err("panicked".into()))
            .and_then(|token| token.check().map(|()| token))
            .inspect_err(|failure| tracing::warn!("the token provider {failure}"));
        let mut state = self.state();
        state.last_failure = outcome.as_ref().err().cloned();
        if let Ok(token) = outcome {
            // Connections log in again after 70% of a session or more, so they get a new token.
            let life = token.expiry.duration_since(SystemTime::now()).unwrap_or_default();
            state.held = Some(Held { renew_at: token.expiry - life / 2, token: Arc::new(token) });
        }
        state.calling = false;
        state.calls_ended += 1;
        self.call_ended.notify_all();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Polls the call on this thread, and drops it at the deadline.
fn finish(mut call: Call, timeout: Duration) -> Result<Token, Reason> {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let (waker, start) = (Waker::from(Arc::new(Unpark(thread::current()))), Instant::now());
    loop {
        if let Poll::Ready(result) = call.as_mut().poll(&mut Context::from_waker(&waker)) {
            return result.map_err(|error| format!("failed: {error}"));
        }
        thread::park_timeout(timeout.checked_sub(start.elapsed()).ok_or(too_slow(timeout))?);
    }
}

fn too_slow(timeout: Duration) -> Reason {
    format!("gave no token within {timeout:?}; check that it can reach its server")
}

impl fmt::Debug for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}
