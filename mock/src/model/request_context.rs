//! What a handler knows of a request beside its body, and how a fault changes the result.

use std::time::Duration;

use bytes::{BufMut, Bytes, BytesMut};
use kafka_protocol::protocol::{Encodable, HeaderVersion};

use super::Model;
use crate::wire::{Code, RequestBody};
use crate::{Api, Effect, Fault};

pub(super) struct RequestContext {
    pub broker: i32,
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

impl Model {
    /// Fires the oldest fault that matches this request.
    pub(super) fn take_fault(
        &mut self,
        broker: i32,
        api: Api,
        version: i16,
        body: &RequestBody,
    ) -> Option<Fault> {
        let mut fired = None;
        for index in 0..self.faults.len() {
            let fault = &self.faults[index];
            let anywhere = fault.topic.is_none() && fault.partition.is_none();
            if fault.api != api
                || fault.broker.is_some_and(|wanted| wanted != broker)
                || !(anywhere || self.targets(version, body, fault))
            {
                continue;
            }
            let fault = &mut self.faults[index];
            if fault.skip > 0 {
                fault.skip -= 1;
            } else if fired.is_none() {
                fault.times -= 1;
                fired = Some(fault.clone());
            }
        }
        self.faults.retain(|fault| fault.times > 0);
        self.history.counters.faults_fired += u64::from(fired.is_some());
        fired
    }

    /// Whether the request names the fault's topic and partition.
    fn targets(&self, version: i16, body: &RequestBody, fault: &Fault) -> bool {
        let hit = |topic: &str, partition: i32| fault.covers(topic, Some(partition));
        let hit_resolved = |name: &str, id, partition| {
            hit(self.topics.resolve(version, name, id).map_or(name, |topic| &topic.name), partition)
        };
        let hit_topic = |topic: &str| fault.topic.as_deref().is_none_or(|wanted| wanted == topic);
        match body {
            RequestBody::Produce(request) => request.topic_data.iter().any(|t| {
                t.partition_data.iter().any(|p| hit_resolved(&t.name, t.topic_id, p.index))
            }),
            RequestBody::Fetch(request) => request.topics.iter().any(|t| {
                t.partitions.iter().any(|p| hit_resolved(&t.topic, t.topic_id, p.partition))
            }),
            RequestBody::ListOffsets(request) => request
                .topics
                .iter()
                .any(|t| t.partitions.iter().any(|p| hit(&t.name, p.partition_index))),
            RequestBody::TxnOffsetCommit(request) => request
                .topics
                .iter()
                .any(|t| t.partitions.iter().any(|p| hit(&t.name, p.partition_index))),
            RequestBody::AddPartitionsToTxn(request) => request
                .v3_and_below_topics
                .iter()
                .any(|t| t.partitions.iter().any(|p| hit(&t.name, *p))),
            RequestBody::DescribeProducers(request) => {
                request.topics.iter().any(|t| t.partition_indexes.iter().any(|p| hit(&t.name, *p)))
            }
            RequestBody::Metadata(request) => request.topics.as_ref().is_none_or(|topics| {
                topics.iter().filter_map(|t| t.name.as_ref()).any(|name| hit_topic(name))
            }),
            RequestBody::CreateTopics(request) => {
                request.topics.iter().any(|t| fault.covers(&t.name, None))
            }
            _ => false,
        }
    }
}
