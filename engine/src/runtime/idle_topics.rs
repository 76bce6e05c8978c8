//! Forgets topics that nobody uses any more, so that a producer can write to any number in its life.

use std::time::Duration;

use super::inbox::Mail;
use super::shared::SharedProducer;
use super::sync::Ordering::Relaxed;
use crate::network::SHORTEST_CYCLE;
use crate::producer::message::TxnContext;
use crate::sparse_vec::SparseVec;
use crate::time::Time;

/// How often they are looked for, within `metadata_max_idle`.
const SEARCHES: u32 = 4;

/// The first shard's.
pub struct IdleTopics {
    max_idle: Duration,
    pub next_search: Time,
    /// For each topic, the last search that found it used, and the newest transaction then.
    last_used: SparseVec<(Time, u64)>,
    /// The newest transaction, and the first that had its epoch.
    txns: Option<(TxnContext, u64)>,
}

impl IdleTopics {
    pub fn new(max_idle: Duration, now: Time) -> Self {
        let next_search = now + search_gap(max_idle);
        Self { max_idle, next_search, last_used: SparseVec::default(), txns: None }
    }

    pub fn on_next_txn(&mut self, next: TxnContext) {
        let same_epoch = self.txns.filter(|(last, _)| last.identity == next.identity);
        self.txns = Some((next, same_epoch.map_or(next.serial, |(_, first)| first)));
    }

    /// A topic that a transaction has used keeps its sequences while that epoch lasts. If that is
    /// all that keeps one, this gives the transaction after which the epoch should rise.
    pub fn forget(&mut self, producer: &SharedProducer, now: Time) -> Option<u64> {
        self.next_search = now + search_gap(self.max_idle);
        let (budget, topics) = (&producer.admission.budget, &producer.admission.topics);
        let (newest, epoch_from) = self.txns.map_or((0, 1), |(it, first)| (it.serial, first));
        let mut raise_after = None;
        let forgotten = topics.forget(|topic, has_no_handle| {
            let is_used = topic.is_used.swap(false, Relaxed) || budget.holds_any(topic.index);
            let last_used = self.last_used.slot(topic.index);
            let (at, serial) =
                *last_used.insert(last_used.filter(|_| !is_used).unwrap_or((now, newest)));
            let is_idle =
                has_no_handle && now - at >= self.max_idle && !topic.is_kept.load(Relaxed);
            if is_idle && serial >= epoch_from {
                raise_after = Some(newest);
            }
            is_idle && serial < epoch_from
        });
        if !forgotten.is_empty() {
            for lane in producer.lanes.lanes() {
                let mut state = lane.state.lock();
                forgotten.iter().for_each(|topic| drop(state.topics.remove(*topic)));
            }
            for topic in &forgotten {
                self.last_used.remove(*topic);
                budget.forget(*topic);
            }
            topics.reuse(forgotten);
            budget.free_pool();
            producer.admission.inboxes.post_to_all(|| Mail::Trim);
        }
        raise_after
    }
}

fn search_gap(max_idle: Duration) -> Duration {
    (max_idle / SEARCHES).max(SHORTEST_CYCLE)
}
