//! Tries for a token again while the failure may pass and the login still waits.

use std::thread;
use std::time::Duration;

use crate::security::sasl::oauth::Token;
use crate::security::sasl::provider::TokenRequest;

/// Java's defaults.
pub(super) const BACKOFF: (Duration, Duration) =
    (Duration::from_millis(100), Duration::from_secs(10));

pub(super) enum Failure {
    Passing(String),
    Lasting(String),
}

/// `attempt` gets the time that it may take.
pub(super) fn with_retries(
    request: &TokenRequest,
    (first, longest): (Duration, Duration),
    mut attempt: impl FnMut(Duration) -> Result<Token, Failure>,
) -> Result<Token, String> {
    // The last failure must reach the login before that gives up.
    let allowed = request.timeout / 10 * 9;
    let time_left = || allowed.saturating_sub(request.start.elapsed());
    let mut pause = first.max(Duration::from_millis(10));
    loop {
        // So that a server that never answers is tried a second time.
        match attempt(time_left().min(allowed / 3 * 2)) {
            Ok(token) => return Ok(token),
            Err(Failure::Passing(cause)) if pause.saturating_add(allowed / 20) < time_left() => {
                tracing::debug!(cause, "asking for a token again");
                thread::sleep(pause);
                pause = pause.saturating_mul(2).min(longest.max(pause));
            }
            Err(Failure::Passing(cause) | Failure::Lasting(cause)) => return Err(cause),
        }
    }
}
