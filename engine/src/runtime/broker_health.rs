//! Which brokers keyless records should avoid, as the shards last reported.

use std::collections::BTreeMap;
use std::mem;

use crate::producer::partitioner::Trouble;
use crate::time::Time;

#[derive(Default)]
pub struct BrokerHealth {
    /// The shard that has lost each, and whether it has been asked to try again.
    down: BTreeMap<i32, (usize, bool)>,
    throttled_until: BTreeMap<i32, Time>,
    /// Each shard that must be asked, and its broker. No record would make it connect.
    pub to_reconnect: Vec<(usize, i32)>,
}

impl BrokerHealth {
    pub fn set_down(&mut self, node: i32, shard: usize) {
        self.down.insert(node, (shard, false));
    }

    /// Tells whether it was down.
    pub fn set_up(&mut self, node: i32) -> bool {
        self.down.remove(&node).is_some()
    }

    pub fn is_down(&self, node: i32) -> bool {
        self.down.contains_key(&node)
    }

    pub fn set_throttled(&mut self, node: i32, until: Time) {
        self.throttled_until.insert(node, until);
    }

    /// For a keyless record that is choosing a partition.
    pub fn trouble(&mut self, node: i32, now: Time) -> Trouble {
        if let Some((shard, is_asked)) = self.down.get_mut(&node) {
            self.to_reconnect.extend((!mem::replace(is_asked, true)).then_some((*shard, node)));
            return Trouble::Down;
        }
        match self.throttled_until.get(&node) {
            Some(until) if now < *until => Trouble::Throttled,
            _ => Trouble::None,
        }
    }
}
