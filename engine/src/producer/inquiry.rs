//! Asks a leader whether it has a backdated batch that is in doubt.
//!
//! A broker forgets a producer a day after the timestamp of its last batch, and then takes a repeat
//! for a new batch. With records dated that far back it may do so at its next sweep or restart. So
//! such a batch is repeated only if the leader shows that it lacks it. If the leader has it, it is
//! written once the high watermark has passed the end of the leader's log.

use std::time::Duration;

use bytes::Bytes;

use super::common::Common;
use super::in_flight::Doubt;
use super::partition::Partition;
use crate::network::Context;
use crate::protocol::error_action::{ErrorAction, Mode, error_action};
use crate::protocol::{
    self, ApiKey, Code, DescribeProducers, Header, ListOffsets, LogEnd, ProducerState, Request,
    Versions,
};
use crate::record::header::BatchSequence;
use crate::runtime::hub::Hub;
use crate::{Error, ErrorKind};

/// The default of `producer.id.expiration.ms`, less an allowance for clocks that differ.
const REMEMBERED_FOR: Duration = Duration::from_secs(24 * 3600 - 600);

/// Whether the broker may forget us while a batch with this timestamp is still being retried.
pub fn is_backdated(hub: &Hub, timestamp: i64) -> bool {
    let safe_age =
        REMEMBERED_FOR.saturating_sub(hub.settings.delivery_timeout.min(REMEMBERED_FOR / 2));
    hub.clock.coarse_wall_ms() - timestamp > safe_age.as_millis() as i64
}

/// What has been learnt of one batch. It holds for one leader epoch, connection and attempt.
pub struct Inquiry {
    batch: u32,
    leader_epoch: i32,
    step: Step,
}

impl Inquiry {
    fn is_about(&self, batch: u32, leader_epoch: i32) -> bool {
        (self.batch, self.leader_epoch) == (batch, leader_epoch)
    }
}

enum Step {
    Describe,
    /// The leader has this many of the batch's records.
    FindEnd(u32),
    AwaitReplicas {
        count: u32,
        end: i64,
    },
    /// The leader cannot tell, for this reason. But its log may not have grown.
    CompareEnd(Error),
    /// The leader lacks the batch.
    Repeat,
}

impl Partition {
    /// Whether the oldest batch must not simply be repeated.
    pub fn needs_inquiry(&self) -> bool {
        let epoch = || self.shared.leader_with_epoch().epoch;
        let may_repeat = |inquiry: &Inquiry| {
            matches!(inquiry.step, Step::Repeat) && inquiry.is_about(self.window.at(0).id, epoch())
        };
        self.window.is_backdated()
            && self.window.at(0).is_in_doubt()
            && !self.inquiry.as_ref().is_some_and(may_repeat)
    }

    /// Gives the version of the next request, unless the leader has just changed. If the broker
    /// speaks none, the batch fails.
    pub fn prepare_inquiry(
        &mut self,
        common: &mut Common,
        node: i32,
        versions: &Versions,
    ) -> Option<i16> {
        // Another shard may change the leader at any time, so it is read once.
        let leader = Some(self.shared.leader_with_epoch()).filter(|leader| leader.node == node)?;
        let (batch, leader_epoch) = (self.window.at(0).id, leader.epoch);
        let known = self.inquiry.take().filter(|known| known.is_about(batch, leader_epoch));
        let inquiry = known.unwrap_or(Inquiry { batch, leader_epoch, step: Step::Describe });
        let version = match self.inquiry.insert(inquiry).step {
            Step::Repeat => return None,
            Step::Describe => versions.pick(ApiKey::DescribeProducers, DescribeProducers::VERSIONS),
            _ => versions.pick(ApiKey::ListOffsets, ListOffsets::VERSIONS),
        };
        version.map_err(|cause| self.give_up_asking(common, cause)).ok()
    }

    /// Gives the request, and the id that its answer will need.
    pub fn inquire(&mut self, header: Header<'_>) -> (Bytes, u32) {
        let Inquiry { leader_epoch, ref step, .. } =
            *self.inquiry.as_ref().expect("the inquiry was prepared");
        let (topic, partition) = (&*self.topic.name, self.key.index as i32);
        let list =
            |end| protocol::frame(&ListOffsets { topic, partition, leader_epoch, end }, header);
        let frame = match step {
            Step::Describe | Step::Repeat => {
                protocol::frame(&DescribeProducers { topic, partition }, header)
            }
            Step::FindEnd(_) | Step::CompareEnd(_) => list(LogEnd::Appended),
            Step::AwaitReplicas { .. } => list(LogEnd::Replicated),
        };
        (frame, self.window.occupy(0).id)
    }

    /// Gives the throttle time. An error means that the reply could not be read.
    pub fn on_inquiry_answer(
        &mut self,
        cx: &mut Context,
        common: &mut Common,
        (id, version): (u32, i16),
        frame: &[u8],
    ) -> Result<Duration, Error> {
        let inquiry = self.inquiry.take();
        let (Some(_), Some(inquiry)) = (self.window.mark_answered(id, Doubt::None), inquiry) else {
            return Ok(Duration::ZERO);
        };
        let (code, producers, offset, throttle) = if let Step::Describe = inquiry.step {
            let reply = protocol::decode::<DescribeProducers>(version, frame)?;
            (reply.code, reply.producers, -1, reply.throttle)
        } else {
            let reply = protocol::decode::<ListOffsets>(version, frame)?;
            (reply.code, Vec::new(), reply.offset, reply.throttle)
        };
        let refusal = code.error(format_args!("asking what {self} has"));
        let remedy = error_action(ApiKey::ListOffsets, code, Mode::Idempotent);
        let step = match (inquiry.step, remedy) {
            (_, ErrorAction::Retry | ErrorAction::FindLeader) => {
                common.hub.ask_refresh(&self.topic, &mut common.wakeups);
                self.rest(cx, remedy, refusal);
                Ok(Step::Describe)
            }
            (Step::Describe, ErrorAction::Done) => self.compare_sequences(&producers),
            (Step::Describe, _) => self.compare_end_instead(refusal),
            (Step::FindEnd(count), ErrorAction::Done) => {
                Ok(Step::AwaitReplicas { count, end: offset })
            }
            (Step::AwaitReplicas { count, end }, ErrorAction::Done) if offset >= end => {
                self.accept(cx, common, (0, count), None, None);
                return Ok(throttle);
            }
            (step @ Step::AwaitReplicas { .. }, ErrorAction::Done) => {
                self.rest(
                    cx,
                    ErrorAction::Retry,
                    Code::NOT_ENOUGH_REPLICAS_AFTER_APPEND.error(&*self),
                );
                Ok(step)
            }
            (Step::CompareEnd(_), ErrorAction::Done) if Some(offset) == self.log_end => {
                Ok(Step::Repeat)
            }
            (Step::CompareEnd(cause), _) => Err(cause),
            _ => Err(refusal),
        };
        match step {
            Ok(step) => self.inquiry = Some(Inquiry { step, ..inquiry }),
            Err(cause) => self.give_up_asking(common, cause),
        }
        Ok(throttle)
    }

    /// An attempt that was never answered may land after any look at the log's end.
    fn compare_end_instead(&self, cause: Error) -> Result<Step, Error> {
        match self.window.at(0).doubt {
            Doubt::Unanswered => Err(cause),
            _ => Ok(Step::CompareEnd(cause)),
        }
    }

    fn compare_sequences(&self, producers: &[ProducerState]) -> Result<Step, Error> {
        let sent = self.window.at(0);
        let BatchSequence { identity, sequence } = sent.stamp.expect("the producer is idempotent");
        match producers.iter().find(|known| known.identity.producer_id == identity.producer_id) {
            Some(known) if known.identity.epoch < identity.epoch => Ok(Step::Repeat),
            Some(known) if known.identity == identity => {
                // Sequences wrap, so the upper half of the range counts as lying behind.
                Ok(match known.last_sequence.wrapping_add(1).wrapping_sub(sequence.0) & i32::MAX {
                    landed @ 1..0x4000_0000 => Step::FindEnd(sent.batch.count().min(landed as u32)),
                    _ => Step::Repeat,
                })
            }
            _ => {
                let unknown =
                    Error::new(ErrorKind::OutOfSequence, "it does not know this producer");
                self.compare_end_instead(unknown)
            }
        }
    }

    fn give_up_asking(&mut self, common: &mut Common, cause: Error) {
        let message = format!(
            "a batch for {self} is dated too far back to be repeated safely, and the leader cannot \
             tell whether it has it"
        );
        let sent = self.window.remove(0);
        self.give_up(common, sent, Error::new(cause.kind(), message).after(Some(cause)));
    }
}
