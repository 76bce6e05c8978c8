//! What a handler knows of a request beside its body, and how a fault changes the result.

use std::time::Duration;

use bytes::{BufMut, Bytes, BytesMut};
use kafka_protocol::protocol::{Encodable, HeaderVersion};

use super::wait::Wait;
use crate::wire::Code;
use crate::{Api, Effect, Fault};

pub(super) struct RequestContext {
    pub broker: i32,
    pub api: Api,
    pub version: i16,
    pub correlation_id: i32,
    pub received: Duration,
    pub fault: Option<Fault>,
    /// For how long after the reply the connection is not read.
    pub throttle: Duration,
    /// The reply leaves no earlier than this.
    pub done: Duration,
}

/// What a handler decided.
pub(super) enum HandlerOutcome {
    Reply(Bytes),
    ReplyAndClose(Bytes),
    /// A Produce with acks=0.
    NoReply,
    Close,
    /// Nothing has changed; run the request again at this time.
    RetryAt(Duration),
}

impl RequestContext {
    pub fn effect(&self) -> Option<Effect> {
        self.fault.as_ref().map(|fault| fault.effect)
    }

    pub fn effect_on(&self, topic: &str, partition: Option<i32>) -> Option<Effect> {
        self.effect().filter(|_| self.fault.as_ref().is_some_and(|it| it.covers(topic, partition)))
    }

    /// The hold that this request's fault asks for, if it starts now.
    pub fn hold(&self, now: Duration) -> Wait {
        let time = self.fault.as_ref().map_or(Duration::ZERO, |fault| fault.hold);
        Wait { until: now.saturating_add(time), is_hold: true }
    }

    pub fn throttle_ms(&self) -> i32 {
        i32::try_from(self.throttle.as_millis()).unwrap_or(i32::MAX)
    }

    pub fn reply<R: Encodable + HeaderVersion>(&self, response: R) -> HandlerOutcome {
        let mut frame = BytesMut::with_capacity(256);
        frame.put_u32(0);
        frame.put_i32(self.correlation_id);
        if R::header_version(self.version) > 0 {
            frame.put_u8(0);
        }
        // It can fail only on a string that is too long for this version.
        if response.encode(&mut frame, self.version).is_err() {
            return HandlerOutcome::Close;
        }
        let size = frame.len() as u32 - 4;
        frame[..4].copy_from_slice(&size.to_be_bytes());
        HandlerOutcome::Reply(frame.freeze())
    }
}

/// The error that `effect` puts in place of running.
pub(super) fn injected_error(effect: Option<Effect>) -> Result<(), Code> {
    match effect {
        Some(Effect::Error(code)) => Err(Code::Unknown(code)),
        _ => Ok(()),
    }
}

/// The result, or the error that `effect` puts in its place.
pub(super) fn override_result<T>(
    effect: Option<Effect>,
    result: Result<T, Code>,
) -> Result<T, Code> {
    match effect {
        Some(Effect::RunThenError(code)) => Err(Code::Unknown(code)),
        _ => result,
    }
}

/// Runs one part of a request under an effect.
pub(super) fn with_fault<T>(
    effect: Option<Effect>,
    run: impl FnOnce() -> Result<T, Code>,
) -> Result<T, Code> {
    override_result(effect, injected_error(effect).and_then(|()| run()))
}
