//! Requests to a coordinator, which must be found first, and again whenever it moves.

use std::ops::RangeInclusive;

use crate::network::{Context, ControlConnection, ControlEvent, RawReply};
use crate::protocol::error_action::{ErrorAction, Mode, error_action};
use crate::protocol::{ApiKey, CoordinatorKind, FindCoordinator, Request};
use crate::security::shown_id;
use crate::time::Time;
use crate::{Address, Error, ErrorKind, Result};

pub struct CoordinatorClient {
    pub control: ControlConnection,
    kind: CoordinatorKind,
    key: String,
    is_finding: bool,
    find_at: Time,
    /// How often the coordinator has been found since it last answered.
    finds: u32,
    /// Refusals of the look-up in a row, and the last.
    refused: (u32, Option<Error>),
    unconfirmed: Option<UnconfirmedFence>,
}

/// A refusal that counts only if another broker says that its sender is the coordinator.
struct UnconfirmedFence {
    sender: Address,
    /// The brokers that have not been tried yet.
    others: Vec<Address>,
    action: ErrorAction,
    error: Error,
}

pub enum CoordinatorEvent {
    Reply(RawReply),
    /// The request was lost, or its refusal is confirmed as the true coordinator's.
    Failed(ErrorAction, Error),
    /// The consumer group may not be looked up, which ends only the transaction.
    GroupDenied(Error),
    /// The coordinator cannot be found, and never will be.
    Unfindable(Error),
}

impl CoordinatorClient {
    pub fn new(cx: &mut Context, kind: CoordinatorKind) -> Self {
        let (key, is_finding, find_at, finds, refused, unconfirmed) = Default::default();
        let control = ControlConnection::new(cx);
        Self { control, kind, key, is_finding, find_at, finds, refused, unconfirmed }
    }

    /// Sends the request if the key's coordinator is connected, and tells whether it did.
    pub fn send<R: Request>(
        &mut self,
        cx: &mut Context,
        key: &str,
        request: &R,
        versions: RangeInclusive<i16>,
    ) -> Result<bool> {
        if self.is_finding {
            return Ok(false);
        }
        if self.key != key {
            key.clone_into(&mut self.key);
            self.forget(cx);
        }
        if self.control.target().is_some() {
            return self.control.send(cx, request, versions);
        }
        if cx.is_due(self.find_at) {
            self.find(cx)?;
        }
        Ok(false)
    }

    fn find(&mut self, cx: &mut Context) -> Result<()> {
        let request = FindCoordinator { key: &self.key, kind: self.kind };
        self.is_finding = self.control.send(cx, &request, FindCoordinator::VERSIONS)?;
        Ok(())
    }

    /// A broker that was frozen, and replaced meanwhile, refuses from stale memory when it wakes.
    /// So this asks another broker who the coordinator is, and an event then tells what the refusal
    /// comes to.
    pub fn confirm(&mut self, cx: &mut Context, action: ErrorAction, error: Error) {
        let sender = self.control.target().expect("the coordinator has just answered").clone();
        let mut others: Vec<_> = cx.brokers.values().cloned().collect();
        // A different one first each time, in case that one is stale too.
        others.rotate_left(cx.random_index() % cx.brokers.len().max(1));
        others.retain(|other| *other != sender);
        self.unconfirmed = Some(UnconfirmedFence { sender, others, action, error });
        self.forget(cx);
    }

    /// Sends FindCoordinator to the next reachable broker. When none is left, the refusal stands.
    fn ask_another(&mut self, cx: &mut Context) -> Option<CoordinatorEvent> {
        let fence = self.unconfirmed.as_mut().filter(|_| !self.is_finding)?;
        if self.control.target().is_none() {
            self.control.set_target(cx, fence.others.pop());
        }
        if self.control.target().is_some() && self.find(cx).is_ok() {
            return None;
        }
        let fence = self.unconfirmed.take()?;
        self.control.set_target(cx, Some(fence.sender.clone()));
        Some(fence.confirmed())
    }

    pub fn forget(&mut self, cx: &mut Context) {
        self.control.set_target(cx, None);
    }

    pub fn last_error(&self) -> Option<&Error> {
        self.control.connection.last_error().or(self.refused.1.as_ref())
    }

    pub fn next_event(&mut self, cx: &mut Context) -> Option<CoordinatorEvent> {
        while let Some(event) = self.control.next_event(cx) {
            match (event, std::mem::take(&mut self.is_finding)) {
                (ControlEvent::Reply(raw), true) => {
                    if let Some(event) = self.on_found(cx, &raw) {
                        return Some(event);
                    }
                }
                (ControlEvent::Reply(raw), false) => {
                    self.finds = 0;
                    return Some(CoordinatorEvent::Reply(raw));
                }
                (ControlEvent::Lost(error), false) => return Some(lost(error)),
                (ControlEvent::Lost(_) | ControlEvent::Down(_), _) => {}
            }
        }
        self.ask_another(cx)
    }

    fn on_found(&mut self, cx: &mut Context, raw: &RawReply) -> Option<CoordinatorEvent> {
        let reply = self.control.decode::<FindCoordinator>(cx, raw).ok()?;
        let key = shown_id(&self.key);
        let error = || {
            let said = reply.message.as_ref().map(|it| format!(" ({it})")).unwrap_or_default();
            reply.code.error(format_args!("finding the coordinator of {key:?}{said}"))
        };
        let fence = self.unconfirmed.take();
        self.control.set_target(cx, None);
        match error_action(ApiKey::FindCoordinator, reply.code, Mode::TransactionV1) {
            ErrorAction::Done => {
                tracing::debug!(key, address = %reply.address, "found the coordinator");
                self.refused = (0, None);
                // Brokers go on naming a dead coordinator until they notice.
                self.finds = self.finds.saturating_add(1);
                self.find_at = cx.retry_at(self.finds.max(2));
                self.control.set_target(cx, Some(reply.address.clone()));
                fence.map(|it| if it.sender == reply.address { it.confirmed() } else { it.stale() })
            }
            ErrorAction::Retry => {
                self.refused = (self.refused.0.saturating_add(1), Some(error()));
                self.find_at = cx.retry_at(self.refused.0);
                self.control.try_next_broker(cx);
                fence.map(UnconfirmedFence::stale)
            }
            _ if fence.is_some() => fence.map(UnconfirmedFence::confirmed),
            ErrorAction::Abort if self.kind == CoordinatorKind::Group => {
                Some(CoordinatorEvent::GroupDenied(error()))
            }
            _ => Some(CoordinatorEvent::Unfindable(error())),
        }
    }
}

/// The request may or may not have been carried out.
fn lost(error: Error) -> CoordinatorEvent {
    CoordinatorEvent::Failed(ErrorAction::FindCoordinator, error)
}

impl UnconfirmedFence {
    fn confirmed(self) -> CoordinatorEvent {
        CoordinatorEvent::Failed(self.action, self.error)
    }

    fn stale(self) -> CoordinatorEvent {
        let message = format!("{} refused, but is no longer the coordinator", self.sender);
        tracing::info!(refusal = %self.error, "{message}");
        lost(Error::new(ErrorKind::Connection, message).after(Some(self.error)))
    }
}
