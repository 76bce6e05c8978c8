//! The producer id for idempotence outside transactions: the first, and each that replaces it.

use crate::network::Context;
use crate::protocol::ProducerIdAndEpoch;
use crate::runtime::hub::Hub;
use crate::runtime::inbox::ShardMail;
use crate::runtime::sync::Wakeups;
use crate::time::Time;

pub enum ProducerId {
    Unneeded,
    /// Only the first has a deadline: later, records keep their own.
    Wanted {
        not_before: Time,
        deadline: Option<Time>,
    },
    Held(ProducerIdAndEpoch),
}

impl ProducerId {
    pub fn new(hub: &Hub, now: Time) -> Self {
        let settings = &hub.settings;
        if !settings.idempotence || hub.transactional_id.is_some() {
            return Self::Unneeded;
        }
        let deadline = Some(now + settings.connect_timeout.max(settings.delivery_timeout));
        Self::Wanted { not_before: now, deadline }
    }

    pub fn is_due(&self, cx: &mut Context) -> bool {
        matches!(self, Self::Wanted { not_before, .. } if cx.is_due(*not_before))
    }

    pub fn deadline(&self) -> Option<Time> {
        match self {
            Self::Wanted { deadline, .. } => *deadline,
            Self::Unneeded | Self::Held(_) => None,
        }
    }

    pub fn put_off(&mut self, until: Time) {
        if let Self::Wanted { not_before, .. } = self {
            *not_before = until;
        }
    }

    pub fn hold(&mut self, hub: &Hub, identity: ProducerIdAndEpoch) {
        tracing::info!(producer_id = identity.producer_id, "got a producer id");
        *self = Self::Held(identity);
        *hub.producer_id.lock() = Some(identity);
        hub.tell_shards(|| ShardMail::Rerouted, &mut Wakeups::default());
    }

    /// A partition has used up the epochs of this id.
    pub fn exhaust(&mut self, used_up: ProducerIdAndEpoch) {
        if matches!(self, Self::Held(held) if *held == used_up) {
            *self = Self::Wanted { not_before: Time(0), deadline: None };
        }
    }

    /// A cluster that was rebuilt counts producer ids from the start, so ours may be another
    /// producer's too. Brokers would then take its batches and ours for repeats of each other.
    pub fn withdraw(&mut self, hub: &Hub) {
        *hub.producer_id.lock() = None;
        if let Self::Held(_) = self {
            *self = Self::Wanted { not_before: Time(0), deadline: None };
        }
    }
}
