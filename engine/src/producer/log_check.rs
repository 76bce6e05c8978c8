//! Asks a leader whether it has a backdated batch that is in doubt.
//!
//! A broker forgets a producer a day after the timestamp of its last batch (KIP-854), and then takes
//! a repeat for a new batch. With records dated that far back it may do so at its next sweep or
//! restart. So such a batch is repeated only if DescribeProducers (KIP-664) shows that the leader
//! lacks it. If the leader has it, it is written once the high watermark has passed the log's end.

use std::time::Duration;

use bytes::Bytes;

use self::LogCheckStep::*;
use super::in_flight::{Doubt, InFlightBatch};
use crate::protocol::error_action::{ErrorAction, ErrorAction::Done, Mode, error_action};
use crate::protocol::{
    self, ApiKey, Code, DescribeProducers, Header, ListOffsets, LogEnd, ProducerState, Request,
    Versions,
};
use crate::record::header::BatchSequence;
use crate::{Error, ErrorKind, Result, Settings};

/// The default of `producer.id.expiration.ms`, less an allowance for clocks that differ.
const REMEMBERED_FOR: Duration = Duration::from_secs(24 * 3600 - 600);

/// Whether the broker may forget us while a batch of this age is still being retried.
pub fn is_backdated(settings: &Settings, age_ms: i64) -> bool {
    let safe_age = REMEMBERED_FOR - settings.delivery_timeout.min(REMEMBERED_FOR / 2);
    age_ms > safe_age.as_millis() as i64
}

/// What has been learnt of one batch. It holds for one leader epoch, connection and attempt.
pub struct LogCheck {
    /// The batch's id, and the leader's epoch.
    pub subject: (u32, i32),
    step: LogCheckStep,
}

enum LogCheckStep {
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
    Resend,
}

/// What a reply comes to.
pub enum LogFinding {
    Continue,
    /// Start again, after a backoff.
    Refused(ErrorAction, Error),
    NotReplicatedYet,
    /// So many of the batch's first records are written.
    Written(u32),
    CannotTell(Error),
}

impl LogCheck {
    pub fn new(subject: (u32, i32)) -> Self {
        Self { subject, step: Describe }
    }

    pub fn allows_resend(&self, subject: (u32, i32)) -> bool {
        self.subject == subject && matches!(self.step, Resend)
    }

    /// That of the next request.
    pub fn version(&self, versions: &Versions) -> Result<i16> {
        if self.subject.1 < 0 {
            let message = "it gives no leader epochs that can be trusted, as Kafka does from 2.8";
            return Err(Error::new(ErrorKind::UnsupportedVersion, message));
        }
        match self.step {
            Describe => versions.pick(ApiKey::DescribeProducers, DescribeProducers::VERSIONS),
            _ => versions.pick(ApiKey::ListOffsets, ListOffsets::VERSIONS),
        }
    }

    pub fn request(&self, topic: &str, index: u32, header: Header<'_>) -> Bytes {
        let (partition, leader_epoch) = (index as i32, self.subject.1);
        let end = match self.step {
            Describe | Resend => {
                return protocol::frame(&DescribeProducers { topic, partition }, header);
            }
            FindEnd(_) | CompareEnd(_) => LogEnd::Appended,
            AwaitReplicas { .. } => LogEnd::Replicated,
        };
        protocol::frame(&ListOffsets { topic, partition, leader_epoch, end }, header)
    }

    /// `log_end` is where the log ended after our last batch. Gives the throttle time too. An error
    /// means that the reply could not be read.
    pub fn on_reply(
        &mut self,
        (sent, log_end): (&InFlightBatch, Option<i64>),
        (version, frame): (i16, &[u8]),
        refusal: impl Fn(Code) -> Error,
    ) -> Result<(LogFinding, Duration)> {
        let (code, producers, offset, throttle) = if let Describe = self.step {
            let (reply, throttle) = protocol::decode::<DescribeProducers>(version, frame)?;
            (reply.code, reply.producers, -1, throttle)
        } else {
            let (reply, throttle) = protocol::decode::<ListOffsets>(version, frame)?;
            (reply.code, Vec::new(), reply.offset, throttle)
        };
        let next = match (&self.step, error_action(ApiKey::ListOffsets, code, Mode::Idempotent)) {
            (_, action @ (ErrorAction::Retry | ErrorAction::FindLeader)) => {
                self.step = Describe;
                Err(LogFinding::Refused(action, refusal(code)))
            }
            (Describe, Done) => compare_sequences(sent, &producers),
            (Describe, _) => compare_end_instead(sent, refusal(code)),
            (&FindEnd(count), Done) => Ok(AwaitReplicas { count, end: offset }),
            (&AwaitReplicas { count, end }, Done) if offset >= end => {
                Err(LogFinding::Written(count))
            }
            (AwaitReplicas { .. }, Done) => Err(LogFinding::NotReplicatedYet),
            (CompareEnd(_), Done) if Some(offset) == log_end => Ok(Resend),
            (CompareEnd(cause), _) => Err(LogFinding::CannotTell(cause.clone())),
            _ => Err(LogFinding::CannotTell(refusal(code))),
        };
        Ok((next.map(|step| self.step = step).err().unwrap_or(LogFinding::Continue), throttle))
    }
}

/// An attempt that was never answered may be written after any look at the log's end.
fn compare_end_instead(sent: &InFlightBatch, cause: Error) -> Result<LogCheckStep, LogFinding> {
    match sent.doubt {
        Doubt::Unanswered => Err(LogFinding::CannotTell(cause)),
        _ => Ok(CompareEnd(cause)),
    }
}

fn compare_sequences(
    sent: &InFlightBatch,
    producers: &[ProducerState],
) -> Result<LogCheckStep, LogFinding> {
    let BatchSequence { identity, sequence } = sent.sequence.expect("the producer is idempotent");
    match producers.iter().find(|known| known.identity.producer_id == identity.producer_id) {
        Some(known) if known.identity.epoch < identity.epoch => Ok(Resend),
        Some(known) if known.identity == identity => {
            // Sequences wrap, so the upper half of the range counts as lying behind.
            Ok(match known.last_sequence.wrapping_add(1).wrapping_sub(sequence.0) & i32::MAX {
                has @ 1..0x4000_0000 => FindEnd(sent.batch.count().min(has as u32)),
                _ => Resend,
            })
        }
        _ => {
            let unknown = Error::new(ErrorKind::OutOfSequence, "it does not know this producer");
            compare_end_instead(sent, unknown)
        }
    }
}
