//! A token provider: one call and one token for all connections.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::{Arc, Condvar, PoisonError};
use std::task::{Context, Poll, Waker};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use super::oauth::Token;
use crate::security::fork::PerProcess;

type TokenFuture =
    Pin<Box<dyn Future<Output = Result<Token, Box<dyn std::error::Error + Send + Sync>>>>>;

/// A thread cannot be stopped, so this bounds those that a provider blocks for good.
const MAX_CALLS: usize = 8;

/// What a built-in provider knows of the login that calls it.
#[cfg_attr(not(all(feature = "aws", feature = "oidc")), allow(dead_code))]
pub(super) struct TokenRequest {
    pub broker: String,
    pub start: Instant,
    pub timeout: Duration,
}

type Call = Box<dyn Fn(TokenRequest) -> TokenFuture + Send + Sync>;

pub(super) struct TokenProvider {
    call: Call,
    /// Never held while the user's code runs: shards take it too.
    state: PerProcess<ProviderState>,
    call_ended: Condvar,
}

#[derive(Default)]
struct ProviderState {
    cached: Option<CachedToken>,
    /// The call that logins wait for, until it is overdue.
    current: Option<ProviderCall>,
    calls_started: u64,
    /// Includes the calls that timed out.
    calls_running: usize,
    /// The last call that ended while it was current, and why a login that has no token fails.
    last_failure: Option<(u64, String)>,
}

#[derive(Clone, Copy)]
struct ProviderCall {
    number: u64,
    start: Instant,
    timeout: Duration,
}

struct CachedToken {
    token: Arc<Token>,
    renew_at: SystemTime,
    from_call: u64,
}

impl TokenProvider {
    pub fn new(call: Call) -> Self {
        Self { call, state: PerProcess::default(), call_ended: Condvar::new() }
    }

    /// Blocks for at most `timeout`, even if the provider blocks for longer.
    pub fn token(self: Arc<Self>, broker: String, timeout: Duration) -> Result<Arc<Token>, String> {
        let mut state = self.state.lock();
        if let Some(cached) = state.cached.as_ref().filter(|it| SystemTime::now() < it.renew_at) {
            return Ok(cached.token.clone());
        }
        let failure = match self.join_or_start(&mut state, broker, timeout) {
            Ok(call) => {
                let is_awaited = |state: &mut ProviderState| state.is_current(call.number);
                (state, _) = self
                    .call_ended
                    .wait_timeout_while(state, call.time_left().min(timeout), is_awaited)
                    .unwrap_or_else(PoisonError::into_inner);
                match &state.last_failure {
                    Some((number, reason)) if *number >= call.number => reason.clone(),
                    _ => too_slow(call.timeout.min(timeout)),
                }
            }
            Err(failure) => failure,
        };
        let usable = state.cached.as_ref().filter(|cached| SystemTime::now() < cached.token.expiry);
        usable.map(|cached| cached.token.clone()).ok_or(format!("the token provider {failure}"))
    }

    /// Makes the next login ask for a new token, unless this one is replaced already.
    pub fn invalidate(&self, token: &Arc<Token>) {
        let mut state = self.state.lock();
        if let Some(cached) = state.cached.as_mut().filter(|it| Arc::ptr_eq(&it.token, token)) {
            cached.renew_at = SystemTime::UNIX_EPOCH;
        }
    }

    fn join_or_start(
        self: &Arc<Self>,
        state: &mut ProviderState,
        broker: String,
        timeout: Duration,
    ) -> Result<ProviderCall, String> {
        if let Some(call) = state.current.filter(|call| !call.time_left().is_zero()) {
            return Ok(call);
        }
        if state.calls_running >= MAX_CALLS {
            return Err(format!(
                "has not returned from {MAX_CALLS} calls, and gets no more until it does; \
                 give whatever it blocks on a timeout"
            ));
        }
        let call = ProviderCall { number: state.calls_started, start: Instant::now(), timeout };
        let provider = self.clone();
        thread::Builder::new()
            .name("kring-token".into())
            .spawn(move || provider.renew(call, broker))
            .map_err(|error| format!("got no thread: {error}"))?;
        state.current = Some(call);
        state.calls_started += 1;
        state.calls_running += 1;
        Ok(call)
    }

    fn renew(&self, call: ProviderCall, broker: String) {
        let outcome = catch_unwind(AssertUnwindSafe(|| self.block_on(call, broker)))
            .unwrap_or_else(|_| Err("panicked".into()))
            .and_then(|token| token.check().map(|()| Arc::new(token)))
            .inspect_err(|failure| tracing::warn!("the token provider {failure}"));
        let mut state = self.state.lock();
        state.calls_running -= 1;
        if state.is_current(call.number) {
            let reason =
                outcome.as_ref().err().map_or("gave a token that expired at once", |it| it);
            (state.current, state.last_failure) = (None, Some((call.number, reason.into())));
        }
        let is_newest = state.cached.as_ref().is_none_or(|cached| cached.from_call < call.number);
        if let (Ok(token), true) = (outcome, is_newest) {
            // Connections log in again after 70% of a session or more, so they get a new token.
            let life = token.expiry.duration_since(SystemTime::now()).unwrap_or_default();
            let renew_at = token.expiry - life / 2;
            state.cached = Some(CachedToken { token, renew_at, from_call: call.number });
        }
        self.call_ended.notify_all();
    }

    /// Polls the provider's future on this thread, and drops it at the deadline.
    fn block_on(&self, call: ProviderCall, broker: String) -> Result<Token, String> {
        let (parker, unparker) = parking::pair();
        let request = TokenRequest { broker, start: call.start, timeout: call.timeout };
        let (mut future, waker) = ((self.call)(request), Waker::from(unparker));
        loop {
            match future.as_mut().poll(&mut Context::from_waker(&waker)) {
                Poll::Ready(result) => {
                    return result.map_err(|error| self.failed(error.to_string()));
                }
                Poll::Pending if call.time_left().is_zero() => return Err(too_slow(call.timeout)),
                Poll::Pending => _ = parker.park_timeout(call.time_left()),
            }
        }
    }

    /// A provider that trades its last token for the next may quote it in an error.
    fn failed(&self, message: String) -> String {
        let hidden = self.state.lock().cached.as_ref().map(|cached| cached.token.hide_in(&message));
        format!("failed: {}", hidden.unwrap_or(message))
    }
}

impl ProviderState {
    fn is_current(&self, number: u64) -> bool {
        self.current.is_some_and(|call| call.number == number)
    }
}

impl ProviderCall {
    fn time_left(&self) -> Duration {
        self.timeout.saturating_sub(self.start.elapsed())
    }
}

fn too_slow(timeout: Duration) -> String {
    format!("gave no token within {timeout:?}; check that it can reach its server")
}

impl fmt::Debug for TokenProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}
