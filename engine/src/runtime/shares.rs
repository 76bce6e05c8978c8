//! Who holds how much of the memory budget, and who may have more.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use crate::metadata::NO_LEADER;
use crate::sparse_vec::SparseVec;

/// A share may be this many times what is still free. So one that is stalled takes four fifths at
/// most, and the others have room.
const SHARE_OF_FREE: usize = 4;

/// Below this part of the budget that factor falls with what is free, or a few shares that stall
/// one after the other would leave next to nothing.
const LOW_AT: usize = 20;

/// Bytes of a topic's records. The broker is their leader, or none, when the batch was opened.
#[derive(Clone, Copy, Debug)]
pub struct Charge {
    pub topic: u32,
    pub broker: i32,
    pub bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Share {
    Broker(i32),
    /// Its records that have no leader, or that a leader keeps refusing. In the broker's share they
    /// would hold up its other topics.
    Topic(u32),
}

/// Why a topic's records for a broker are in the topic's share.
#[derive(Clone, Copy, PartialEq)]
pub enum Failing {
    Topic,
    Partition(u32),
}

pub struct Shares {
    pub limit: usize,
    pub used: usize,
    topics: SparseVec<SmallVec<[Holding; 1]>>,
    sums: ShareSums,
}

/// What one topic holds for one broker.
struct Holding {
    broker: i32,
    bytes: usize,
    failing: Option<Failing>,
}

#[derive(Default)]
struct ShareSums {
    brokers: BTreeMap<i32, usize>,
    all_topics: usize,
}

impl Holding {
    fn is_in_topic_share(&self) -> bool {
        self.broker == NO_LEADER || self.failing.is_some()
    }
}

impl ShareSums {
    fn of(&mut self, holding: &Holding) -> &mut usize {
        match holding.is_in_topic_share() {
            true => &mut self.all_topics,
            false => self.brokers.entry(holding.broker).or_default(),
        }
    }
}

impl Shares {
    pub fn new(limit: usize) -> Self {
        Self { limit, used: 0, topics: SparseVec::default(), sums: ShareSums::default() }
    }

    pub fn free(&self) -> usize {
        self.limit.saturating_sub(self.used)
    }

    fn holdings(&self, topic: u32) -> &[Holding] {
        self.topics.get(topic).map_or(&[], |holdings| holdings)
    }

    pub fn share_of(&self, topic: u32, broker: i32) -> Share {
        let is_failing = |it: &Holding| it.broker == broker && it.failing.is_some();
        match broker == NO_LEADER || self.holdings(topic).iter().any(is_failing) {
            true => Share::Topic(topic),
            false => Share::Broker(broker),
        }
    }

    pub fn held(&self, share: Share) -> usize {
        match share {
            Share::Broker(node) => self.sums.brokers.get(&node).copied().unwrap_or(0),
            Share::Topic(topic) => {
                let own = self.holdings(topic).iter().filter(|it| it.is_in_topic_share());
                own.map(|holding| holding.bytes).sum()
            }
        }
    }

    pub fn holds_any(&self, topic: u32) -> bool {
        self.holdings(topic).iter().any(|holding| holding.bytes > 0)
    }

    /// A large record does not take the last of the budget from small ones, unless it is alone.
    pub fn fits_budget(&self, bytes: usize) -> bool {
        let left = if self.used == 0 { 0 } else { bytes.min(self.limit / 64) };
        bytes + left <= self.free()
    }

    pub fn fits(&self, share: Share, bytes: usize) -> bool {
        if !self.fits_budget(bytes) {
            return false;
        }
        let (free, mut held) = (self.free() - bytes, self.held(share));
        // Any number of topics can fail, and this keeps a seventeenth free of them all.
        if let Share::Topic(_) = share {
            held += (self.sums.all_topics - held) / SHARE_OF_FREE;
        }
        let low = self.limit / LOW_AT;
        let most = free as u128 * SHARE_OF_FREE as u128 * free.min(low) as u128;
        held == 0 || (held + bytes) as u128 * low as u128 <= most
    }

    /// Whether the share would stay within an equal part of what `spared` bytes leave.
    pub fn spares(&self, share: Share, bytes: usize, spared: usize) -> bool {
        let held = match share {
            Share::Broker(_) => self.held(share),
            Share::Topic(_) => self.sums.all_topics,
        };
        let sums = self.sums.brokers.values().chain([&self.sums.all_topics]);
        let parts = sums.filter(|sum| **sum > 0).count() + usize::from(held == 0);
        held + bytes <= self.limit.saturating_sub(spared + self.limit / 64) / parts
    }

    pub fn add(&mut self, Charge { topic, broker, bytes }: Charge) {
        let holdings = self.topics.slot(topic).get_or_insert_default();
        let at = holdings.iter().position(|it| it.broker == broker).unwrap_or_else(|| {
            holdings.push(Holding { broker, bytes: 0, failing: None });
            holdings.len() - 1
        });
        holdings[at].bytes += bytes;
        *self.sums.of(&holdings[at]) += bytes;
        self.used += bytes;
    }

    pub fn remove(&mut self, Charge { topic, broker, bytes }: Charge) {
        let mut holdings = self.topics.get_mut(topic).into_iter().flatten();
        let holding = holdings.find(|it| it.broker == broker).expect("the charge was added");
        holding.bytes -= bytes;
        *self.sums.of(holding) -= bytes;
        self.used -= bytes;
        holding.failing.take_if(|_| holding.bytes == 0);
    }

    /// `change` takes a broker, and why the topic has been failing there. Tells whether any bytes
    /// have moved to another share.
    pub fn set_failing(
        &mut self,
        topic: u32,
        change: impl Fn(i32, Option<Failing>) -> Option<Failing>,
    ) -> bool {
        let mut has_moved = false;
        for holding in self.topics.get_mut(topic).into_iter().flatten().filter(|it| it.bytes > 0) {
            let was_own = holding.is_in_topic_share();
            *self.sums.of(holding) -= holding.bytes;
            holding.failing = change(holding.broker, holding.failing);
            *self.sums.of(holding) += holding.bytes;
            has_moved |= was_own != holding.is_in_topic_share();
        }
        has_moved
    }

    pub fn forget(&mut self, topic: u32) {
        self.topics.remove(topic);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMIT: usize = 1 << 20;

    fn fill(shares: &mut Shares, topic: u32, broker: i32) {
        while shares.fits(shares.share_of(topic, broker), 100) {
            shares.add(Charge { topic, broker, bytes: 100 });
        }
    }

    #[test]
    fn one_broker_leaves_a_fifth_and_any_number_of_topics_a_seventeenth() {
        let mut shares = Shares::new(LIMIT);
        (0..100).for_each(|topic| fill(&mut shares, topic, 1));
        assert!(shares.free().abs_diff(LIMIT / 5) < 100);
        let mut shares = Shares::new(LIMIT);
        (0..100).for_each(|topic| fill(&mut shares, topic, NO_LEADER));
        assert!(shares.free().abs_diff(LIMIT / 17) < 200, "{}", shares.free());
    }

    #[test]
    fn brokers_that_stall_one_after_the_other_leave_room() {
        let mut shares = Shares::new(LIMIT);
        (0..5).for_each(|broker| fill(&mut shares, 0, broker));
        assert!(shares.free() > LIMIT / 200, "{}", shares.free());
    }

    #[test]
    fn a_failing_topic_leaves_its_brokers_share_until_it_holds_nothing() {
        let mut shares = Shares::new(LIMIT);
        fill(&mut shares, 0, 1);
        assert!(shares.set_failing(0, |_, _| Some(Failing::Topic)));
        assert!(shares.fits(shares.share_of(7, 1), 100) && !shares.fits(Share::Topic(0), 100));
        shares.remove(Charge { topic: 0, broker: 1, bytes: shares.used });
        assert_eq!((shares.share_of(0, 1), shares.sums.all_topics), (Share::Broker(1), 0));
    }
}
