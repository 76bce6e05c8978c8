//! Learns whether the transactional id is still ours, with DescribeTransactions (KIP-664).
//!
//! That only reads: any write could take the id from a successor. It has a connection of its own, so
//! a check never holds up a transaction.

use super::coordinator::{CoordinatorClient, CoordinatorEvent};
use crate::network::{Context, RawReply};
use crate::protocol::error_action::{ErrorAction, Mode, error_action};
use crate::protocol::{
    ApiKey, Code, CoordinatorKind, DescribeTransactions, DescribedTransaction, ProducerIdAndEpoch,
    Request,
};
use crate::time::Time;
use crate::{Error, ErrorKind, Ownership, Result};

/// Whether the coordinator can have a later epoch than ours with no successor.
#[derive(Clone, Copy, PartialEq)]
pub enum OwnEpoch {
    Settled,
    /// An EndTxn or an InitProducerId of ours has yet to be answered.
    Changing,
    MayHaveTimedOut,
}

pub struct OwnershipCheck {
    pub client: CoordinatorClient,
    /// When the latest check was called, until that has its answer.
    called: Option<Time>,
    question: Option<Question>,
    not_before: Time,
    failures: u32,
    last_error: Option<Error>,
    /// The last, with when its request was sent.
    pub answer: Option<(Time, Result<Ownership>)>,
}

struct Question {
    sent: Time,
    identity: ProducerIdAndEpoch,
    /// A reply that can be judged only once our own epoch is settled.
    reply: Option<DescribedTransaction>,
}

impl OwnershipCheck {
    pub fn new(cx: &mut Context) -> Self {
        let (called, question, not_before, failures, last_error, answer) = Default::default();
        let client = CoordinatorClient::new(cx, CoordinatorKind::Transaction);
        Self { client, called, question, not_before, failures, last_error, answer }
    }

    pub fn want(&mut self, now: Time) {
        self.called = Some(now);
    }

    pub fn last_error(&self) -> Option<&Error> {
        self.client.last_error().or(self.last_error.as_ref())
    }

    /// An error means that the id is not ours, which ends the producer.
    pub fn turn(&mut self, cx: &mut Context, own: (ProducerIdAndEpoch, OwnEpoch)) -> Result<()> {
        while let Some(event) = self.client.next_event(cx) {
            match event {
                CoordinatorEvent::Reply(raw) => self.on_reply(cx, &raw),
                CoordinatorEvent::Failed(ErrorAction::Stop, error) => {
                    // Confirming took time, in which we may have raised the epoch ourselves.
                    if self
                        .question
                        .take()
                        .is_some_and(|it| own == (it.identity, OwnEpoch::Settled))
                    {
                        return Err(error);
                    }
                    self.retry(cx, error);
                }
                CoordinatorEvent::Failed(_, error) => self.retry(cx, error),
                CoordinatorEvent::GroupDenied(error) | CoordinatorEvent::Unfindable(error) => {
                    self.finish(cx.now, Err(error));
                }
            }
        }
        if self.judge(cx, own) {
            // The next event starts the look-up that confirms it.
            cx.wake_by(cx.now);
        }
        self.called.take_if(|called| *called + cx.settings.request_timeout <= cx.now);
        if self.called.is_some() && self.question.is_none() && cx.is_due(self.not_before) {
            self.send(cx, own.0);
        }
        Ok(())
    }

    fn send(&mut self, cx: &mut Context, identity: ProducerIdAndEpoch) {
        let settings = cx.settings.clone();
        let transactional_id = settings.transactional_id.as_deref().unwrap_or_default();
        let request = DescribeTransactions { transactional_id };
        match self.client.send(cx, transactional_id, &request, DescribeTransactions::VERSIONS) {
            Ok(true) => self.question = Some(Question { sent: cx.now, identity, reply: None }),
            Ok(false) => {}
            // Kafka before 3.0, and some other servers.
            Err(_) => self.finish(cx.now, Ok(Ownership::Unknown)),
        }
    }

    fn on_reply(&mut self, cx: &mut Context, raw: &RawReply) {
        let reply = match self.client.control.decode::<DescribeTransactions>(cx, raw) {
            Ok(reply) => reply,
            Err(error) => return self.retry(cx, error),
        };
        let question = self.question.as_mut().expect("a request was outstanding");
        let (sent, id) = (question.sent, cx.settings.shown_id().unwrap_or_default().to_owned());
        let error = || reply.code.error(format_args!("checking transactional id {id:?}"));
        match error_action(ApiKey::DescribeTransactions, reply.code, Mode::TransactionV1) {
            ErrorAction::Done => question.reply = Some(reply),
            ErrorAction::Retry | ErrorAction::FindCoordinator => self.retry(cx, error()),
            ErrorAction::Stop => self.client.confirm(cx, ErrorAction::Stop, error()),
            _ if reply.code == Code::UNSUPPORTED_VERSION => {
                self.finish(sent, Ok(Ownership::Unknown))
            }
            _ => self.finish(sent, Err(error())),
        }
    }

    /// Tells whether the reply shows a successor, which another broker must now confirm.
    fn judge(&mut self, cx: &mut Context, (ours, epoch): (ProducerIdAndEpoch, OwnEpoch)) -> bool {
        let Some(Question { sent, identity: ours_then, reply: reply @ Some(_) }) =
            &mut self.question
        else {
            return false;
        };
        let DescribedTransaction { identity: theirs, is_ending, .. } = reply.expect("matched");
        let (sent, ours_then) = (*sent, *ours_then);
        // Whatever lies between two that we were given was ours too.
        if theirs == ours || theirs == ours_then || (ours_then..ours).contains(&theirs) {
            self.finish(sent, Ok(Ownership::Ours));
        } else if epoch == OwnEpoch::MayHaveTimedOut {
            self.finish(sent, Ok(Ownership::Unknown));
        } else if epoch == OwnEpoch::Changing {
            // The reply is kept until our own request has its answer.
        } else if self.client.control.target().is_none() {
            self.retry(cx, Error::new(ErrorKind::Connection, "the coordinator hung up"));
        } else if ours != ours_then || is_ending && theirs.producer_id != ours.producer_id {
            // After the last epoch, it shows our former id until the markers are written (KIP-890).
            self.retry(cx, Error::new(ErrorKind::Broker, "the producer id is being replaced"));
        } else {
            *reply = None;
            self.client.confirm(cx, ErrorAction::Stop, taken_over(cx, ours, theirs));
            return true;
        }
        false
    }

    fn retry(&mut self, cx: &mut Context, error: Error) {
        self.client.forget(cx);
        self.failures = self.failures.saturating_add(1);
        (self.question, self.not_before) = (None, cx.retry_at(self.failures));
        self.last_error = Some(error);
    }

    fn finish(&mut self, asked: Time, result: Result<Ownership>) {
        self.called.take_if(|called| *called <= asked);
        (self.question, self.failures, self.last_error) = (None, 0, None);
        self.answer = Some((asked, result));
    }
}

fn taken_over(cx: &Context, ours: ProducerIdAndEpoch, theirs: ProducerIdAndEpoch) -> Error {
    let show = |it: ProducerIdAndEpoch| format!("id {}, epoch {}", it.producer_id, it.epoch);
    let (id, ours, theirs) = (cx.settings.shown_id().unwrap_or_default(), show(ours), show(theirs));
    let message = format!(
        "another producer has taken over transactional id {id:?}: the coordinator has producer \
         {theirs}, and this is {ours}"
    );
    Error::new(ErrorKind::Fenced, message)
}
