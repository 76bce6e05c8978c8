//! The coordinator task: the one owner of the transactional identity, with one request at a time.

mod backoff;
mod coordinator;
pub mod offsets;
mod request;
mod transaction;

use std::sync::Arc;
use std::task::Waker;

use self::backoff::ConcurrentTxnBackoff;
use self::coordinator::{CoordinatorClients, Outcome};
use self::request::{TxnRequest, Verdict};
use self::transaction::{Footprint, Next, Setback, Transaction, fenced, refuses_epoch};
use crate::network::control::{ControlConnection, RawReply};
use crate::network::{BrokerConnection, Context};
use crate::protocol::error_action::{ErrorAction, FEW_TIMES, Mode};
use crate::protocol::{CoordinatorKind, ProducerIdAndEpoch, Versions};
use crate::runtime::hub::Hub;
use crate::runtime::inbox::CoordinatorMail;
use crate::runtime::scope::{Scope, Session};
use crate::runtime::sync::{Ordering::Relaxed, Wakeups};
use crate::security::shown_id;
use crate::time::Time;
use crate::{Error, ErrorKind};

pub struct TransactionManager {
    hub: Arc<Hub>,
    /// Makes the first core turn.
    waker: Waker,
    state: State,
    calls: CoordinatorClients,
    /// The outstanding request, and when it was sent.
    asked: Option<(TxnRequest, Time)>,
    retry: Retry,
    pacer: ConcurrentTxnBackoff,
    /// Mail about this transaction or an earlier one is stale.
    last_ended: u64,
    /// Whether the coordinator's requests are new enough for protocol V2.
    speaks_v2: bool,
}

enum State {
    /// Only the first has a deadline: after it, `begin` keeps its own.
    Initialising {
        current: ProducerIdAndEpoch,
        deadline: Time,
    },
    /// The session is at the desk, or with a transaction that has sent nothing yet.
    Idle,
    Active(Box<Transaction>),
}

#[derive(Default)]
struct Retry {
    not_before: Time,
    failures: u32,
    last_error: Option<Error>,
}

impl TransactionManager {
    pub fn new(hub: Arc<Hub>, cx: &mut Context, waker: Waker) -> Self {
        let deadline = cx.now + hub.settings.connect_timeout.max(hub.settings.delivery_timeout);
        Self {
            hub,
            waker,
            state: State::Initialising { current: ProducerIdAndEpoch::NONE, deadline },
            calls: CoordinatorClients::new(cx),
            asked: None,
            retry: Retry::default(),
            pacer: ConcurrentTxnBackoff::default(),
            last_ended: 0,
            speaks_v2: false,
        }
    }

    pub fn links(&mut self) -> impl Iterator<Item = &mut BrokerConnection<()>> {
        [&mut self.calls.transaction.contact.link, &mut self.calls.group.contact.link].into_iter()
    }

    pub fn contact(&self) -> &ControlConnection {
        &self.calls.transaction.contact
    }

    pub fn on_mail(&mut self, cx: &mut Context, mail: CoordinatorMail) {
        let (CoordinatorMail::Enrol(scope, _) | CoordinatorMail::End(scope)) = &mail;
        if scope.serial <= self.last_ended {
            return;
        }
        if let State::Idle = self.state {
            self.state = State::Active(Box::new(Transaction::new(scope.clone())));
        }
        let State::Active(transaction) = &mut self.state else {
            unreachable!("nothing begins while the session is being renewed");
        };
        match mail {
            CoordinatorMail::Enrol(_, keys) => transaction.enrol(&self.hub, keys),
            CoordinatorMail::End(_) => transaction.end(cx, &self.hub),
        }
    }

    pub fn turn(&mut self, cx: &mut Context) {
        if let Err(cause) = self.listen(cx).and_then(|()| self.proceed(cx)) {
            let cause = match &self.state {
                State::Active(transaction) => {
                    transaction.explain(&self.hub, cause, ErrorKind::Fenced)
                }
                _ => cause,
            };
            tracing::error!(%cause, "the transactional producer is finished");
            self.hub.stop(&cause);
        }
    }

    /// Here and below, an error is the end of the producer.
    fn listen(&mut self, cx: &mut Context) -> Result<(), Error> {
        for kind in [CoordinatorKind::Transaction, CoordinatorKind::Group] {
            while let Some(outcome) = self.calls.to(kind).hear(cx, &self.hub) {
                self.on_outcome(cx, outcome)?;
            }
        }
        Ok(())
    }

    fn on_outcome(&mut self, cx: &mut Context, outcome: Outcome) -> Result<(), Error> {
        match outcome {
            Outcome::RawReply(answer) => self.on_answer(cx, &answer),
            Outcome::Lost(error) => self.on_refused(cx, ErrorAction::FindCoordinator, error),
            Outcome::Upheld(remedy, error) => self.on_refused(cx, remedy, error),
            Outcome::GroupDenied(error) => {
                // The look-up may have outlived its transaction.
                if let Some(transaction) = self.state.transaction() {
                    transaction.scope.doom(&self.hub, &error, &mut Wakeups::default());
                }
                Ok(())
            }
            Outcome::Unfindable(error) => Err(error),
        }
    }

    fn on_answer(&mut self, cx: &mut Context, answer: &RawReply) -> Result<(), Error> {
        let (ask, _) = self.asked.expect("a request was outstanding");
        let call = self.calls.to(ask.addressee());
        match ask.read(cx, &self.hub, (call, answer), self.state.transaction()) {
            Ok(Verdict::Accepted(identity)) => self.on_accepted(cx, identity),
            Ok(Verdict::Refused(remedy @ (ErrorAction::Abort | ErrorAction::Stop), error)) => {
                call.doubt(cx, &self.hub, remedy, error);
                Ok(())
            }
            Ok(Verdict::Refused(remedy, error)) => self.on_refused(cx, remedy, error),
            Err(error) => self.on_refused(cx, ErrorAction::FindCoordinator, error),
        }
    }

    fn proceed(&mut self, cx: &mut Context) -> Result<(), Error> {
        let trouble = || self.calls.trouble().or(self.retry.last_error.as_ref()).cloned();
        let (ask, paced_until) = match &mut self.state {
            State::Idle => return Ok(()),
            State::Initialising { deadline, .. } if cx.is_due(*deadline) => {
                let message = "the transaction coordinator gave no producer id in time";
                return Err(Error::new(ErrorKind::TimedOut, message).after(trouble()));
            }
            State::Initialising { .. } if self.asked.is_some() => return Ok(()),
            State::Initialising { current, .. } => {
                (TxnRequest::Init(*current), self.pacer.first_attempt())
            }
            State::Active(transaction) => {
                if !transaction.to_add.is_empty() {
                    *transaction.scope.add_trouble.lock() = trouble();
                }
                transaction.answer_if_overdue(cx, &self.hub, trouble);
                if self.asked.is_some() {
                    return Ok(());
                }
                match transaction.next(&self.hub, &self.waker) {
                    Next::Wait => return Ok(()),
                    Next::Done => {
                        self.finish(cx, None);
                        return self.proceed(cx);
                    }
                    Next::TxnRequest(ask) if transaction.footprint == Footprint::None => {
                        (ask, self.pacer.first_attempt())
                    }
                    Next::TxnRequest(ask) => (ask, Time(0)),
                }
            }
        };
        let (call, transaction) = (self.calls.to(ask.addressee()), self.state.transaction());
        if cx.is_due(self.retry.not_before.max(paced_until))
            && ask.send(cx, &self.hub, call, transaction)?
        {
            tracing::trace!(?ask, "asked the coordinator");
            self.asked = Some((ask, cx.now));
            if let State::Active(transaction) = &mut self.state {
                transaction.note_add(&self.hub);
                if ask == (TxnRequest::End { commit: true }) {
                    transaction.scope.commit_in_doubt.store(true, Relaxed);
                }
            }
        }
        Ok(())
    }

    fn on_accepted(&mut self, cx: &mut Context, identity: ProducerIdAndEpoch) -> Result<(), Error> {
        let (ask, sent) = self.asked.take().expect("a request was outstanding");
        self.retry = Retry::default();
        self.pacer.accepted(sent);
        self.speaks_v2 = self
            .calls
            .transaction
            .contact
            .link
            .versions()
            .map_or(self.speaks_v2, Versions::speaks_v2);
        match (ask, &mut self.state) {
            (TxnRequest::Init(current), _) => self.adopt(cx, current, identity.checked()?),
            (TxnRequest::End { .. }, State::Active(transaction)) => {
                let next = transaction.is_v2().then(|| identity.checked()).transpose()?;
                self.pacer.transaction_ended(cx.now);
                self.finish(cx, next);
            }
            (_, State::Active(transaction)) => transaction.on_accepted(&self.hub, ask),
            (_, State::Idle | State::Initialising { .. }) => {
                unreachable!("{ask:?} is a transaction's")
            }
        }
        Ok(())
    }

    fn on_refused(
        &mut self,
        cx: &mut Context,
        remedy: ErrorAction,
        error: Error,
    ) -> Result<(), Error> {
        let (ask, sent) = self.asked.take().expect("a request was outstanding");
        let remedy = match remedy {
            // The request may have taken effect, as if its answer had been lost.
            ErrorAction::RetryFewTimes if self.retry.failures < FEW_TIMES.into() => {
                ErrorAction::FindCoordinator
            }
            ErrorAction::RetryFewTimes => ErrorAction::Stop,
            other => other,
        };
        tracing::debug!(%error, ?remedy, "the coordinator did not agree");
        let setback = match &mut self.state {
            State::Active(transaction) => transaction.on_refused(&self.hub, ask, remedy, &error),
            // Fencing is an abort on the last owner's behalf, which that owner's own end can beat.
            _ if ask == TxnRequest::Init(ProducerIdAndEpoch::NONE)
                && refuses_epoch(&error).is_some() =>
            {
                Setback::Passing
            }
            _ if remedy >= ErrorAction::Abort => Setback::Fatal,
            _ => Setback::Passing,
        };
        match setback {
            Setback::Passing => self.back_off(cx, (ask, sent), remedy, error),
            Setback::Doomed => {}
            Setback::NeverOpened => self.finish(cx, None),
            Setback::Fenced => return Err(fenced(error)),
            Setback::Fatal => return Err(error),
        }
        Ok(())
    }

    fn back_off(
        &mut self,
        cx: &mut Context,
        (ask, sent): (TxnRequest, Time),
        remedy: ErrorAction,
        error: Error,
    ) {
        if remedy == ErrorAction::FindCoordinator {
            self.calls.to(ask.addressee()).forget(cx);
        }
        self.retry.not_before = if remedy == ErrorAction::RetrySoon {
            self.hub.transaction_recorder.lock().refused();
            cx.now + self.pacer.refused(sent)
        } else {
            self.retry.failures = self.retry.failures.saturating_add(1);
            cx.retry_at(self.retry.failures)
        };
        self.retry.last_error = Some(error);
    }

    fn mode(&self, cx: &Context) -> Mode {
        if self.speaks_v2 && cx.transaction_level() >= 2 {
            Mode::TransactionV2
        } else {
            Mode::TransactionV1
        }
    }

    fn adopt(&mut self, cx: &Context, old: ProducerIdAndEpoch, identity: ProducerIdAndEpoch) {
        let mode = self.mode(cx);
        let transactional_id = self.hub.transactional_id.as_deref().map(shown_id);
        let ProducerIdAndEpoch { producer_id, epoch } = identity;
        let protocol = if mode == Mode::TransactionV2 { "V2" } else { "V1" };
        if old == ProducerIdAndEpoch::NONE {
            tracing::info!(
                transactional_id,
                producer_id,
                epoch,
                protocol,
                "ready for transactions"
            );
        } else {
            tracing::info!(transactional_id, producer_id, epoch, protocol, "raised the epoch");
            self.hub.transaction_recorder.lock().epoch_bumped();
        }
        self.state = State::Idle;
        self.hub.desk.publish(None, Some(Session { identity, mode }));
        self.hub.life.start();
    }

    /// Publishes the result. `next` is the identity that ending the transaction gave, if it did.
    fn finish(&mut self, cx: &Context, next: Option<ProducerIdAndEpoch>) {
        let State::Active(transaction) = std::mem::replace(&mut self.state, State::Idle) else {
            return;
        };
        let Scope { serial, session, needs_new_epoch, .. } = &*transaction.scope;
        let result = transaction.result(&self.hub);
        tracing::debug!(serial, committed = result.is_ok(), "the transaction has ended");
        match result {
            Ok(()) => {
                self.hub.transaction_recorder.lock().committed(cx.now - transaction.end_asked)
            }
            Err(_) => self.hub.transaction_recorder.lock().aborted(),
        }
        (self.last_ended, self.retry) = (*serial, Retry::default());
        let (identity, mode) = (next.unwrap_or(session.identity), self.mode(cx));
        // V2 wants every partition to start again at zero, so a move to it needs a new epoch too.
        let is_upgrade = mode == Mode::TransactionV2 && session.mode != mode;
        let must_renew = is_upgrade || next.is_none() && needs_new_epoch.load(Relaxed);
        if must_renew {
            self.state = State::Initialising { current: identity, deadline: Time::NEVER };
        }
        self.hub.desk.publish(Some(result), (!must_renew).then_some(Session { identity, mode }));
    }
}

impl State {
    fn transaction(&self) -> Option<&Transaction> {
        match self {
            Self::Active(transaction) => Some(transaction),
            Self::Idle | Self::Initialising { .. } => None,
        }
    }
}
