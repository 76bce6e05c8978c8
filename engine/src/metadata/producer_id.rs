//! When to ask for a producer id (KIP-98) outside transactions, and which of its epochs are used.

use crate::network::Context;
use crate::protocol::ProducerIdAndEpoch;
use crate::time::Time;

pub struct ProducerIdNeed {
    pub is_used: bool,
    pub ask_at: Time,
    /// Only the first has one: later, records keep their own.
    pub deadline: Option<Time>,
    /// The highest that any partition has used with the current id.
    highest_epoch: i16,
}

impl ProducerIdNeed {
    pub fn new(cx: &Context) -> Self {
        let is_used = cx.settings.idempotence && cx.settings.transactional_id.is_none();
        let timeout = cx.settings.connect_timeout.max(cx.settings.delivery_timeout);
        Self {
            is_used,
            ask_at: if is_used { cx.now } else { Time::NEVER },
            deadline: is_used.then_some(cx.now + timeout),
            highest_epoch: 0,
        }
    }

    /// One that is wanted already keeps its backoff.
    pub fn want(&mut self) {
        if self.is_used && self.ask_at == Time::NEVER {
            self.ask_at = Time::AT_ONCE;
        }
    }

    pub fn on_given(&mut self, given: ProducerIdAndEpoch) {
        (self.ask_at, self.deadline, self.highest_epoch) = (Time::NEVER, None, given.epoch);
    }

    pub fn on_epoch_used(&mut self, used: ProducerIdAndEpoch, current: ProducerIdAndEpoch) {
        if used.producer_id == current.producer_id {
            self.highest_epoch = self.highest_epoch.max(used.epoch);
            if is_running_out(used.epoch, current.epoch) {
                self.want();
            }
        }
    }

    /// The id under an epoch that no partition has used, or none until a new id has come.
    pub fn unused_epoch(&mut self, current: ProducerIdAndEpoch) -> Option<ProducerIdAndEpoch> {
        self.highest_epoch = self.highest_epoch.saturating_add(1);
        if is_running_out(self.highest_epoch, 0) {
            self.want();
            return None;
        }
        Some(ProducerIdAndEpoch { epoch: self.highest_epoch, ..current })
    }
}

/// An id is replaced at half of its epochs, so that the rest are left to shut out late attempts. One
/// that a broker gave with a higher epoch than that serves until it is raised.
fn is_running_out(epoch: i16, given: i16) -> bool {
    const LAST: i16 = ProducerIdAndEpoch::LAST_EPOCH;
    epoch > given.max(LAST / 2) || epoch >= LAST
}
