//! Requests to a coordinator, which must be found first, and again whenever it moves.

use std::ops::RangeInclusive;

use crate::Error;
use crate::cluster::contact::{Answer, Contact, Heard};
use crate::intake::hub::Hub;
use crate::link::Context;
use crate::remedy::{Mode, Remedy, remedy};
use crate::time::Time;
use crate::wire::{ApiKey, CoordinatorKind, FindCoordinator, Request};

pub struct Call {
    pub contact: Contact,
    kind: CoordinatorKind,
    key: String,
    is_finding: bool,
    find_at: Time,
    /// How often the coordinator has been found since it last answered.
    finds: u32,
    /// Refusals of the look-up in a row, and the last.
    refused: (u32, Option<Error>),
}

pub enum Outcome {
    Answer(Answer),
    /// The request may or may not have been carried out.
    Lost(Error),
    /// The coordinator cannot be found, and never will be.
    Refused(Remedy, Error),
}

impl Call {
    pub fn new(cx: &mut Context, kind: CoordinatorKind) -> Self {
        let (contact, key) = (Contact::new(cx), String::new());
        Self {
            contact,
            kind,
            key,
            is_finding: false,
            find_at: Time(0),
            finds: 0,
            refused: (0, None),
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
        if self.contact.is_aimed() {
            return self.contact.ask(cx, hub, request, versions);
        }
        if cx.is_due(self.find_at) {
            let request = FindCoordinator { key, kind: self.kind };
            self.is_finding = self.contact.ask(cx, hub, &request, FindCoordinator::VERSIONS)?;
        }
        Ok(false)
    }

    pub fn forget(&mut self, cx: &mut Context) {
        self.contact.aim(cx, None);
    }

    pub fn trouble(&self) -> Option<&Error> {
        self.contact.link.last_error().or(self.refused.1.as_ref())
    }

    pub fn hear(&mut self, cx: &mut Context) -> Option<Outcome> {
        loop {
            match (self.contact.hear(cx)?, std::mem::take(&mut self.is_finding)) {
                (Heard::Answer(answer), true) => {
                    if let Some(refusal) = self.on_found(cx, &answer) {
                        return Some(refusal);
                    }
                }
                (Heard::Answer(answer), false) => {
                    self.finds = 0;
                    return Some(Outcome::Answer(answer));
                }
                (Heard::Lost(error), false) => return Some(Outcome::Lost(error)),
                (Heard::Lost(_) | Heard::Down(_), _) => {}
            }
        }
    }

    fn on_found(&mut self, cx: &mut Context, answer: &Answer) -> Option<Outcome> {
        let reply = self.contact.read::<FindCoordinator>(cx, answer).ok()?;
        let error = || reply.code.error(format_args!("finding the coordinator of {:?}", self.key));
        match remedy(ApiKey::FindCoordinator, reply.code, Mode::TransactionV1) {
            Remedy::Done => {
                tracing::debug!(key = self.key, address = %reply.address, "found the coordinator");
                self.refused = (0, None);
                // Brokers go on naming a dead coordinator until they notice.
                self.finds = self.finds.saturating_add(1);
                self.find_at = cx.retry_at(self.finds.max(2));
                self.contact.aim(cx, Some(reply.address));
            }
            Remedy::Retry => {
                self.refused = (self.refused.0.saturating_add(1), Some(error()));
                self.find_at = cx.retry_at(self.refused.0);
            }
            remedy => return Some(Outcome::Refused(remedy, error())),
        }
        None
    }
}
