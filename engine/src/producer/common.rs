//! What the partitions of one shard have in common.

use std::sync::Arc;

use crate::metrics::Recorder;
use crate::protocol::ProducerIdAndEpoch;
use crate::protocol::error_action::Mode;
use crate::record::codec::Compressor;
use crate::runtime::hub::Hub;
use crate::runtime::scope::Scope;
use crate::runtime::sync::{MutexGuard, Wakeups};

pub struct Common {
    pub hub: Arc<Hub>,
    pub index: usize,
    /// The latest transaction with a batch here. Every earlier one is settled.
    pub scope: Option<Arc<Scope>>,
    /// The hub's, as last read. Each partition raises the epoch by itself.
    pub producer_id: Option<ProducerIdAndEpoch>,
    pub compressor: Compressor,
    /// Gathered, so that a caller is woken once for a reply and not once for each batch.
    pub wakeups: Wakeups,
}

impl Common {
    pub fn mode(&self) -> Mode {
        match &self.scope {
            Some(scope) => scope.session.mode,
            None if self.raises_epochs() => Mode::Idempotent,
            None => Mode::Plain,
        }
    }

    /// Whether partitions raise their own epochs. With transactions, the coordinator does.
    pub fn raises_epochs(&self) -> bool {
        self.hub.settings.idempotence && self.hub.transactional_id.is_none()
    }

    pub fn recorder(&self) -> MutexGuard<'_, Recorder> {
        self.hub.recorders[self.index].lock()
    }
}
