//! How much a request to one broker may carry.
//!
//! A broker's `socket.request.max.bytes`, a proxy's limit and a slow network show only as a
//! disconnect or a timeout, as does any other trouble. So after a large request is lost, requests
//! start again at the size of a Java client's batch, and double as they are answered. A size that
//! is lost a second time is avoided for a while.
//!
//! One record cannot be made smaller. It fails once the broker has hung up on it several times in a
//! row, each time just after it had answered a smaller request.

use std::time::Duration;

use crate::record::header::HEADER_LEN;
use crate::time::Time;
use crate::{Error, ErrorKind};

/// The records of a full batch of the Java client's default size.
const SMALLEST: usize = (16 << 10) - HEADER_LEN;
const SHORTEST_HOLD: Duration = Duration::from_secs(5);
/// The default of `socket.request.max.bytes`.
const USUAL_LIMIT: usize = 100 << 20;
/// How long an answer shows that a size gets through. A broker may restart with another limit.
const PROOF_LASTS: Duration = Duration::from_secs(60);
/// How long batches do not grow after the first that had grown was lost.
const NO_GROWTH_FOR: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct RequestLimit {
    lowered: Option<Lowered>,
    /// The largest request that has been answered lately, and when.
    largest: (usize, Time),
    /// Whether any has been since the last connection ended.
    pub has_answered: bool,
    /// Until then, its link does not make batches grow.
    pub growth_from: Time,
}

struct Lowered {
    /// Of records, before compression.
    bytes: usize,
    /// The size of the last request that was lost.
    lost: usize,
    /// Whether there is enough evidence to split batches that are in doubt.
    is_firm: bool,
    grows_from: Time,
    ends: Time,
}

impl RequestLimit {
    pub fn bytes(&self) -> usize {
        self.lowered.as_ref().map_or(usize::MAX, |lowered| lowered.bytes)
    }

    /// Most losses are not for their size, and a batch in doubt is best repeated whole.
    pub fn bytes_in_doubt(&self) -> usize {
        self.lowered.as_ref().filter(|it| it.is_firm).map_or(usize::MAX, |lowered| lowered.bytes)
    }

    /// A record up to this size is not over the broker's limit.
    pub fn proven(&self) -> usize {
        self.largest.0.max(SMALLEST)
    }

    pub fn on_down(&mut self, now: Time) {
        self.has_answered = false;
        if now >= self.largest.1 + PROOF_LASTS {
            self.largest = (0, now);
        }
    }

    /// Takes the largest request that a connection lost, and how long that had been out.
    pub fn on_lost(&mut self, now: Time, len: usize, took: Duration, timeout: Duration) {
        if len <= SMALLEST {
            return;
        }
        // Trying a larger size again may cost as much as this did, so it gets a tenth of the time.
        let hold = SHORTEST_HOLD.max(took.min(timeout) * 10);
        let earlier = self.lowered.take().filter(|earlier| now < earlier.ends);
        self.lowered = Some(Lowered {
            bytes: earlier.as_ref().map_or(SMALLEST, |it| it.bytes.min(len / 2).max(SMALLEST)),
            lost: len,
            // There is no time for a second timeout.
            is_firm: earlier.is_some() || took >= timeout,
            grows_from: if earlier.is_some() { now + hold } else { now },
            ends: now + hold * 2,
        });
    }

    /// In place of that, for a size that only growth has led to. The batch size has got through.
    pub fn on_grown_lost(&mut self, now: Time, lost: usize, batch_size: usize) {
        let ends = now + PROOF_LASTS;
        self.lowered =
            Some(Lowered { bytes: batch_size, lost, is_firm: true, grows_from: ends, ends });
        self.growth_from = now + NO_GROWTH_FOR;
    }

    /// With acks=0 no answer shows what gets through, so only time lifts the limit.
    pub fn on_written(&mut self, now: Time) {
        self.has_answered = true;
        self.lowered.take_if(|lowered| now >= lowered.ends);
    }

    pub fn on_answered(&mut self, now: Time, len: usize, took: Duration, timeout: Duration) {
        self.on_written(now);
        self.largest = self.largest.max((len, now));
        let Some(lowered) = &mut self.lowered else { return };
        if len >= lowered.lost {
            self.lowered = None;
        } else if now >= lowered.grows_from && took < timeout / 4 {
            lowered.bytes = lowered.bytes.max(len * 2);
        }
    }
}

/// What a record fails with, if so many hang-ups show that it is too large.
pub fn too_large(len: usize, hang_ups: u8, last_cause: &Error) -> Option<Error> {
    let message = format!(
        "the broker hung up {hang_ups} times on a record of {len} bytes, and answered smaller \
         requests: it is likely over the broker's socket.request.max.bytes"
    );
    let enough = if len > USUAL_LIMIT { 2 } else { 8 };
    (hang_ups >= enough)
        .then(|| Error::new(ErrorKind::TooLarge, message).after(Some(last_cause.clone())))
}

/// Names the size of a lost request, if that may be the cause.
pub fn explain(len: usize, error: Error) -> Error {
    if len <= SMALLEST {
        return error;
    }
    let message = format!(
        "a request with {len} bytes of records had no answer, as when it is over a broker's \
         socket.request.max.bytes"
    );
    Error::new(error.kind(), message).after(Some(error))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_ends_though_nothing_is_answered() {
        let (mut limit, timeout) = (RequestLimit::default(), Duration::from_secs(30));
        limit.on_lost(Time(0), 1 << 20, Duration::ZERO, timeout);
        limit.on_written(Time(0) + SHORTEST_HOLD);
        assert_eq!(limit.bytes(), SMALLEST);
        limit.on_written(Time(0) + SHORTEST_HOLD * 2);
        assert_eq!(limit.bytes(), usize::MAX);
    }
}
