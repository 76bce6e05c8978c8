//! Requests to a coordinator, which must be found first, and again whenever it moves.

use std::ops::RangeInclusive;

use crate::network::Context;
use crate::network::control::{ControlConnection, ControlEvent, RawReply};
use crate::protocol::error_action::{ErrorAction, Mode, error_action};
use crate::protocol::{ApiKey, CoordinatorKind, FindCoordinator, Request};
use crate::runtime::hub::Hub;
use crate::security::shown_id;
use crate::time::Time;
use crate::{Address, Error, ErrorKind};

pub struct CoordinatorClient {
    pub contact: ControlConnection,
    kind: CoordinatorKind,
    key: String,
    is_finding: bool,
    find_at: Time,
    /// How often the coordinator has been found since it last answered.
    finds: u32,
    /// Refusals of the look-up in a row, and the last.
    refused: (u32, Option<Error>),
    doubt: Option<UnconfirmedFence>,
}

/// A refusal that counts only if another broker says that its author is the coordinator.
struct UnconfirmedFence {
    author: Address,
    /// The brokers that have not been tried yet.
    witnesses: Vec<Address>,
    remedy: ErrorAction,
    error: Error,
}

pub enum Outcome {
    RawReply(RawReply),
    /// The request may or may not have been carried out.
    Lost(Error),
    /// The refusal that was doubted is the true coordinator's.
    Upheld(ErrorAction, Error),
    /// The consumer group may not be looked up, which ends only the transaction.
    GroupDenied(Error),
    /// The coordinator cannot be found, and never will be.
    Unfindable(Error),
}

impl CoordinatorClient {
    fn new(cx: &mut Context, kind: CoordinatorKind) -> Self {
        let (contact, key) = (ControlConnection::new(cx), String::new());
        Self {
            contact,
            kind,
            key,
            is_finding: false,
            find_at: Time(0),
            finds: 0,
            refused: (0, None),
            doubt: None,
        }
    }

    /// Sends the request if the key's coordinator is at hand, and tells whether it did.
    pub fn ask<R: Request>(
        &mut self,
        cx: &mut Context,
        hub: &Hub,
        key: &str,
        (request, versions): (&R, RangeInclusive<i16>),
    ) -> Result<bool, Error> {
        if self.is_finding {
            return Ok(false);
        }
        if self.key != key {
            key.clone_into(&mut self.key);
            self.forget(cx);
        }
        if self.contact.target().is_some() {
            return self.contact.ask(cx, hub, request, versions);
        }
        if cx.is_due(self.find_at) {
            self.find(cx, hub)?;
        }
        Ok(false)
    }

    fn find(&mut self, cx: &mut Context, hub: &Hub) -> Result<(), Error> {
        let request = FindCoordinator { key: &self.key, kind: self.kind };
        self.is_finding = self.contact.ask(cx, hub, &request, FindCoordinator::VERSIONS)?;
        Ok(())
    }

    /// A broker that was frozen, and replaced meanwhile, refuses from stale memory when it wakes.
    /// So this asks another broker who the coordinator is, and `hear` then tells what the refusal
    /// comes to.
    pub fn doubt(&mut self, cx: &mut Context, hub: &Hub, remedy: ErrorAction, error: Error) {
        let author = self.contact.target().expect("the coordinator has just answered").clone();
        let mut witnesses: Vec<_> = hub.brokers.lock().values().cloned().collect();
        // A different one first each time, in case that one is stale too.
        let first = cx.random_index() % witnesses.len().max(1);
        witnesses.rotate_left(first);
        witnesses.retain(|witness| *witness != author);
        self.doubt = Some(UnconfirmedFence { author, witnesses, remedy, error });
        self.forget(cx);
    }

    /// Asks the next witness that can be reached. When none is left, the refusal stands.
    fn inquire(&mut self, cx: &mut Context, hub: &Hub) -> Option<Outcome> {
        let doubt = self.doubt.as_mut().filter(|_| !self.is_finding)?;
        if self.contact.target().is_none() {
            self.contact.aim(cx, doubt.witnesses.pop());
        }
        if self.contact.target().is_some() && self.find(cx, hub).is_ok() {
            return None;
        }
        let doubt = self.doubt.take()?;
        self.contact.aim(cx, Some(doubt.author.clone()));
        Some(doubt.uphold())
    }

    pub fn forget(&mut self, cx: &mut Context) {
        self.contact.aim(cx, None);
    }

    fn trouble(&self) -> Option<&Error> {
        self.contact.link.last_error().or(self.refused.1.as_ref())
    }

    pub fn hear(&mut self, cx: &mut Context, hub: &Hub) -> Option<Outcome> {
        while let Some(heard) = self.contact.hear(cx) {
            match (heard, std::mem::take(&mut self.is_finding)) {
                (ControlEvent::RawReply(answer), true) => {
                    if let Some(outcome) = self.on_found(cx, &answer) {
                        return Some(outcome);
                    }
                }
                (ControlEvent::RawReply(answer), false) => {
                    self.finds = 0;
                    return Some(Outcome::RawReply(answer));
                }
                (ControlEvent::Lost(error), false) => return Some(Outcome::Lost(error)),
                (ControlEvent::Lost(_) | ControlEvent::Down(_), _) => {}
            }
        }
        self.inquire(cx, hub)
    }

    fn on_found(&mut self, cx: &mut Context, answer: &RawReply) -> Option<Outcome> {
        let reply = self.contact.read::<FindCoordinator>(cx, answer).ok()?;
        let key = shown_id(&self.key);
        let error = || {
            let said = reply.message.as_ref().map(|it| format!(" ({it})")).unwrap_or_default();
            reply.code.error(format_args!("finding the coordinator of {key:?}{said}"))
        };
        let doubt = self.doubt.take();
        self.contact.aim(cx, None);
        match error_action(ApiKey::FindCoordinator, reply.code, Mode::TransactionV1) {
            ErrorAction::Done => {
                tracing::debug!(key, address = %reply.address, "found the coordinator");
                self.refused = (0, None);
                // Brokers go on naming a dead coordinator until they notice.
                self.finds = self.finds.saturating_add(1);
                self.find_at = cx.retry_at(self.finds.max(2));
                self.contact.aim(cx, Some(reply.address.clone()));
                doubt.map(|it| if it.author == reply.address { it.uphold() } else { it.dismiss() })
            }
            ErrorAction::Retry => {
                self.refused = (self.refused.0.saturating_add(1), Some(error()));
                self.find_at = cx.retry_at(self.refused.0);
                self.contact.move_on(cx);
                doubt.map(UnconfirmedFence::dismiss)
            }
            _ if doubt.is_some() => doubt.map(UnconfirmedFence::uphold),
            ErrorAction::Abort if self.kind == CoordinatorKind::Group => {
                Some(Outcome::GroupDenied(error()))
            }
            _ => Some(Outcome::Unfindable(error())),
        }
    }
}

impl UnconfirmedFence {
    fn uphold(self) -> Outcome {
        Outcome::Upheld(self.remedy, self.error)
    }

    fn dismiss(self) -> Outcome {
        let message = format!("{} refused, but is no longer the coordinator", self.author);
        tracing::info!(refusal = %self.error, "{message}");
        Outcome::Lost(Error::new(ErrorKind::Connection, message).after(Some(self.error)))
    }
}

/// The calls to the transaction's coordinator, and to the consumer group's.
pub struct CoordinatorClients {
    pub transaction: CoordinatorClient,
    pub group: CoordinatorClient,
}

impl CoordinatorClients {
    pub fn new(cx: &mut Context) -> Self {
        let transaction = CoordinatorClient::new(cx, CoordinatorKind::Transaction);
        Self { transaction, group: CoordinatorClient::new(cx, CoordinatorKind::Group) }
    }

    pub fn to(&mut self, kind: CoordinatorKind) -> &mut CoordinatorClient {
        match kind {
            CoordinatorKind::Transaction => &mut self.transaction,
            CoordinatorKind::Group => &mut self.group,
        }
    }

    pub fn trouble(&self) -> Option<&Error> {
        self.transaction.trouble().or(self.group.trouble())
    }
}
