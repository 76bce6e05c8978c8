//! The ids that brokers give to producers and topics.

use crate::{Error, ErrorKind, Result};

/// What identifies an idempotent producer to brokers (KIP-98).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProducerIdAndEpoch {
    pub producer_id: i64,
    pub epoch: i16,
}

impl ProducerIdAndEpoch {
    pub const NONE: Self = Self { producer_id: -1, epoch: -1 };

    pub const LAST_EPOCH: i16 = i16::MAX - 1;

    /// A success that carries no identity would turn idempotence off in silence.
    pub fn checked(self) -> Result<Self> {
        if self.producer_id < 0 || self.epoch < 0 {
            let message = format!("the broker gave an impossible identity, {self:?}");
            return Err(Error::new(ErrorKind::Protocol, message));
        }
        Ok(self)
    }
}

/// Changes when a topic is deleted and made again. Zero where the broker has none (KIP-516).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TopicId(pub [u8; 16]);

impl TopicId {
    pub fn is_zero(self) -> bool {
        self == Self::default()
    }

    pub fn replaces(self, known: Self) -> bool {
        !self.is_zero() && !known.is_zero() && self != known
    }
}
