//! The coordinator task: the one owner of the transactional identity, with one request at a time.

mod call;
mod pacer;
mod request;
mod transaction;

use std::sync::Arc;
use std::task::Waker;

use self::call::{Call, Outcome};
use self::pacer::Pacer;
use self::request::{Ask, Verdict, speaks_v2};
use self::transaction::{Footprint, Next, Transaction};
use crate::intake::hub::Hub;
use crate::intake::mailbox::CoordinatorMail;
use crate::intake::scope::{Scope, Session};
use crate::intake::sync::{Ordering::Relaxed, Wakeups};
use crate::link::{Context, Link};
use crate::remedy::{Mode, Remedy, may_have_written};
use crate::time::Time;
use crate::wire::{Code, CoordinatorKind, Identity};
use crate::{Error, ErrorKind};

pub struct Coordinator {
    hub: Arc<Hub>,
    /// Makes the first core turn.
    waker: Waker,
    state: State,
    /// To the transaction's coordinator, and to the consumer group's.
    calls: [Call; 2],
    /// The outstanding request, and when it was sent.
    asked: Option<(Ask, Time)>,
    retry: Retry,
    pacer: Pacer,
    /// Mail about this transaction or an earlier one is stale.
    last_ended: u64,
    /// Whether the coordinator's requests are new enough for protocol V2.
    speaks_v2: bool,
}

enum State {
    /// Only the first has a deadline: after it, `begin` keeps its own.
    Initialising {
        current: Identity,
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

impl Coordinator {
    pub fn new(hub: Arc<Hub>, cx: &mut Context, waker: Waker) -> Self {
        let deadline = cx.now + hub.settings.connect_timeout.max(hub.settings.delivery_timeout);
        Self {
            hub,
            waker,
            state: State::Initialising { current: Identity::NONE, deadline },
            calls: [CoordinatorKind::Transaction, CoordinatorKind::Group]
                .map(|kind| Call::new(cx, kind)),
            asked: None,
            retry: Retry::default(),
            pacer: Pacer::default(),
            last_ended: 0,
            speaks_v2: false,
        }
    }

    pub fn links(&mut self) -> impl Iterator<Item = &mut Link<()>> {
        self.calls.iter_mut().map(|call| &mut call.contact.link)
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
                State::Active(transaction) => transaction.explain(cx, cause, ErrorKind::Fenced),
                _ => cause,
            };
            tracing::error!(%cause, "the transactional producer is finished");
            self.hub.stop(&cause);
        }
    }

    /// Here and below, an error is the end of the producer.
    fn listen(&mut self, cx: &mut Context) -> Result<(), Error> {
        for line in 0..self.calls.len() {
            while let Some(outcome) = self.calls[line].hear(cx) {
                let answer = match outcome {
                    Outcome::Refused(Remedy::Abort, error) if line == 1 => {
                        self.state.transaction().inspect(|txn| {
                            txn.scope.doom(&self.hub, &error, &mut Wakeups::default());
                        });
                        continue;
                    }
                    Outcome::Refused(_, error) => return Err(error),
                    Outcome::Answer(answer) => Ok(answer),
                    Outcome::Lost(error) => Err(error),
                };
                let (ask, sent) = self.asked.take().expect("a request was outstanding");
                let (call, transaction) = (&mut self.calls[line], self.state.transaction());
                match answer
                    .and_then(|answer| ask.read(cx, &self.hub, (call, &answer), transaction))
                {
                    Ok(Verdict::Accepted(identity)) => {
                        self.on_accepted(cx, (ask, sent), identity)?
                    }
                    Ok(Verdict::Refused(remedy, error)) => {
                        self.on_refused(cx, (ask, sent), remedy, error)?
                    }
                    Err(error) => {
                        self.on_refused(cx, (ask, sent), Remedy::FindCoordinator, error)?
                    }
                }
            }
        }
        Ok(())
    }

    fn proceed(&mut self, cx: &mut Context) -> Result<(), Error> {
        let trouble = || {
            self.calls.iter().find_map(Call::trouble).or(self.retry.last_error.as_ref()).cloned()
        };
        let (ask, paced_until) = match &mut self.state {
            State::Idle => return Ok(()),
            State::Initialising { deadline, .. } if cx.is_due(*deadline) => {
                let message = "the transaction coordinator gave no producer id in time";
                return Err(Error::new(ErrorKind::TimedOut, message).after(trouble()));
            }
            State::Initialising { .. } if self.asked.is_some() => return Ok(()),
            State::Initialising { current, .. } => {
                (Ask::Init(*current), self.pacer.first_attempt())
            }
            State::Active(transaction) => {
                if !transaction.to_add.is_empty() {
                    *transaction.scope.add_trouble.lock() = trouble();
                }
                if let Some(answer) = transaction.overdue(cx, &self.hub, trouble) {
                    tracing::warn!(%answer, "a transaction is overdue");
                    self.hub.desk.publish_overdue(answer);
                }
                if self.asked.is_some() {
                    return Ok(());
                }
                match transaction.next(&self.waker) {
                    Next::Wait => return Ok(()),
                    Next::Done => {
                        self.finish(cx, None);
                        return self.proceed(cx);
                    }
                    Next::Ask(ask) if transaction.footprint == Footprint::None => {
                        (ask, self.pacer.first_attempt())
                    }
                    Next::Ask(ask) => (ask, Time(0)),
                }
            }
        };
        let (call, transaction) =
            (&mut self.calls[usize::from(ask.is_for_group())], self.state.transaction());
        if cx.is_due(self.retry.not_before.max(paced_until))
            && ask.send(cx, &self.hub, call, transaction)?
        {
            tracing::trace!(?ask, "asked the coordinator");
            self.asked = Some((ask, cx.now));
            if let (Ask::End { commit: true }, Some(transaction)) = (ask, transaction) {
                transaction.scope.commit_in_doubt.store(true, Relaxed);
            }
        }
        Ok(())
    }

    fn on_accepted(
        &mut self,
        cx: &mut Context,
        (ask, sent): (Ask, Time),
        identity: Identity,
    ) -> Result<(), Error> {
        self.retry = Retry::default();
        self.pacer.accepted(sent);
        self.speaks_v2 = self.calls[0].contact.link.versions().map_or(self.speaks_v2, speaks_v2);
        match (ask, &mut self.state) {
            (Ask::Init(current), _) => self.adopt(cx, current, identity.checked()?),
            (Ask::End { .. }, State::Active(transaction)) => {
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
        (ask, sent): (Ask, Time),
        remedy: Remedy,
        error: Error,
    ) -> Result<(), Error> {
        tracing::debug!(%error, ?remedy, "the coordinator did not agree");
        let code = error.broker_code().map(Code);
        if let State::Active(transaction) = &mut self.state {
            // Under V2 one partition's offset opens the transaction, whatever the others get.
            if ask.is_for_group() {
                transaction.footprint = transaction.footprint.max(Footprint::Possible);
            }
            // A code that we do not know says nothing of what the coordinator did.
            if remedy == Remedy::FindCoordinator
                || remedy == Remedy::Stop && code.is_none_or(may_have_written)
            {
                transaction.on_lost(ask);
            }
            if ask == (Ask::End { commit: true }) {
                transaction.has_lost_commit &= code != Some(Code::INVALID_TXN_STATE);
                transaction.scope.commit_in_doubt.store(transaction.has_lost_commit, Relaxed);
            }
            match (remedy, ask) {
                // The add that went unanswered did not open a transaction after all.
                (_, Ask::End { commit: false })
                    if code == Some(Code::INVALID_TXN_STATE)
                        && transaction.footprint == Footprint::Possible
                        && !transaction.is_v2() =>
                {
                    self.finish(cx, None);
                    return Ok(());
                }
                (Remedy::Abort, Ask::End { commit: false }) => return Err(error),
                (Remedy::Abort, _) => {
                    transaction.on_refused(&self.hub, &error);
                    return Ok(());
                }
                (Remedy::FindLeader, _) => {
                    let topics = transaction.to_add.iter().map(|key| self.hub.topic_at(key.topic));
                    topics.for_each(|topic| self.hub.ask_refresh(&topic, &mut Wakeups::default()));
                }
                _ => {}
            }
        }
        let not_before = match remedy {
            Remedy::Stop | Remedy::Abort => return Err(error),
            Remedy::RetrySoon => {
                self.hub.transaction_recorder.lock().refused();
                cx.now + self.pacer.refused(sent)
            }
            _ => {
                if remedy == Remedy::FindCoordinator {
                    self.calls[usize::from(ask.is_for_group())].forget(cx);
                }
                self.retry.failures = self.retry.failures.saturating_add(1);
                cx.retry_at(self.retry.failures)
            }
        };
        (self.retry.not_before, self.retry.last_error) = (not_before, Some(error));
        Ok(())
    }

    fn mode(&self, cx: &Context) -> Mode {
        if self.speaks_v2 && cx.transaction_level() >= 2 {
            Mode::TransactionV2
        } else {
            Mode::TransactionV1
        }
    }

    fn adopt(&mut self, cx: &Context, old: Identity, identity: Identity) {
        let (mode, transactional_id) = (self.mode(cx), self.hub.transactional_id.as_deref());
        let Identity { producer_id, epoch } = identity;
        let protocol = if mode == Mode::TransactionV2 { "V2" } else { "V1" };
        if old == Identity::NONE {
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
    fn finish(&mut self, cx: &Context, next: Option<Identity>) {
        let State::Active(transaction) = std::mem::replace(&mut self.state, State::Idle) else {
            return;
        };
        let Scope { serial, session, needs_new_epoch, .. } = &*transaction.scope;
        let result = transaction.result(cx);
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
