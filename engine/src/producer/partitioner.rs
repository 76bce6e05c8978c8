//! Which partition a record goes to.

use crate::Partitioner;
use crate::config::KeyHash;
use crate::metadata::{NO_LEADER, TopicPartition, TopicSnapshot};

/// Keyless records stay on a partition for this many bytes, or for a batch if that is less.
const STICKY_BYTES: usize = 64 << 10;
/// How many partitions a keyless record tries, at most, to find one with no trouble.
const SEARCH_AT_RANDOM: usize = 8;
const SEARCH_IN_ORDER: usize = 64;

/// Where a record is to go, as far as can be told without the topic's metadata.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Route {
    Partition(u32),
    /// Modulo the partition count, leaderless partitions included.
    Hash(u32),
    Any,
}

impl Route {
    pub fn partition(self) -> Option<u32> {
        if let Self::Partition(index) = self { Some(index) } else { None }
    }
}

/// A custom partitioner is not asked here. Its keys get a route that keeps them in order.
#[inline(always)]
pub fn route(partitioner: &Partitioner, partition: Option<u32>, key: Option<&[u8]>) -> Route {
    match (partition, key, partitioner) {
        (Some(partition), ..) => Route::Partition(partition),
        (_, Some(key), Partitioner::Murmur2 | Partitioner::Custom(_)) => {
            hashed(KeyHash::Murmur2, key)
        }
        (_, key, Partitioner::Always(hash)) => hashed(*hash, key.unwrap_or_default()),
        (_, None, _) | (.., Partitioner::IgnoreKeys) | (_, Some([]), Partitioner::Crc32) => {
            Route::Any
        }
        (_, Some(key), Partitioner::Crc32) => hashed(KeyHash::Crc32, key),
        (_, Some(key), Partitioner::Fnv1a) => hashed(KeyHash::Fnv1a, key),
    }
}

#[inline(always)]
fn hashed(hash: KeyHash, key: &[u8]) -> Route {
    Route::Hash(match hash {
        KeyHash::Murmur2 => murmur2(key) & 0x7fff_ffff,
        KeyHash::Crc32 => crc32fast::hash(key),
        KeyHash::Fnv1a => (fnv1a(key) as i32).unsigned_abs(),
    })
}

/// The shard that writes a partition, unless a small transaction keeps all on the first.
#[inline]
pub fn home_shard(tp: TopicPartition, shards: usize) -> usize {
    (tp.topic as usize + tp.index as usize) % shards
}

/// Why a keyless record should avoid a partition, the mildest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trouble {
    None,
    Throttled,
    /// Its leader has no room in the budget.
    Full,
    /// Earlier sends of the lane wait for it.
    HeldBack,
    /// Its leader is out of reach, or keeps refusing the topic.
    Down,
    NoLeader,
}

/// A partition's trouble, and how many bytes wait for its leader. Less is better.
pub type Rank = (Trouble, usize);

/// The partition for keyless records, and how many more bytes it is to get (KIP-794).
pub struct KeylessPartitioner {
    partition: u32,
    bytes_left: usize,
    /// If not, each record goes to the next partition, and no bytes are ever left.
    is_sticky: bool,
    random: fastrand::Rng,
}

impl KeylessPartitioner {
    pub fn new(seed: u64, is_sticky: bool) -> Self {
        let random = fastrand::Rng::with_seed(seed);
        // So that producers that send little do not all start at one partition.
        let partition = if is_sticky { 0 } else { random.clone().u16(..).into() };
        Self { partition, bytes_left: 0, is_sticky, random }
    }

    /// Where a record of at most this size goes, if that needs no choice.
    #[inline(always)]
    pub fn peek(&self, len: usize, count: u32) -> Option<u32> {
        match self.is_sticky {
            true => (len <= self.bytes_left).then_some(self.partition),
            false => (self.partition + 1).checked_rem(count),
        }
    }

    /// A record went where `peek` said.
    #[inline(always)]
    pub fn on_appended(&mut self, partition: u32, len: usize) {
        (self.partition, self.bytes_left) = (partition, self.bytes_left.saturating_sub(len));
    }

    /// The record of the last `resolve` was refused, so the next one chooses afresh.
    pub fn cancel(&mut self, count: u32) {
        self.bytes_left = 0;
        if !self.is_sticky {
            self.partition = (self.partition + count.saturating_sub(1)) % count.max(1);
        }
    }

    /// Gives no partition if the topic has no such one, as far as is known.
    pub fn resolve(
        &mut self,
        topic: &TopicSnapshot,
        route: Route,
        len: usize,
        mut rank: impl FnMut(u32, i32) -> Rank,
    ) -> Option<u32> {
        let count = Some(topic.count()).filter(|count| *count > 0)?;
        match route {
            Route::Hash(hash) => return Some(hash % count),
            Route::Partition(index) => return (index < count).then_some(index),
            Route::Any => {}
        }
        if !self.is_sticky {
            let in_turn = (1..=count).map(|step| (self.partition + step) % count);
            let is_fine = |index: &u32| rank_of(topic, *index, &mut rank).0 == Trouble::None;
            let next = in_turn.take(SEARCH_IN_ORDER).find(is_fine);
            self.partition = next.unwrap_or_else(|| self.choose(topic, rank).1);
        } else if self.bytes_left < len || self.partition >= count {
            (_, self.partition) = self.choose(topic, rank);
            self.bytes_left = sticky_bytes(topic);
        }
        self.bytes_left = self.bytes_left.saturating_sub(len);
        Some(self.partition)
    }

    /// Moves on early, if the partition has trouble and another has less.
    pub fn leave_trouble(
        &mut self,
        topic: &TopicSnapshot,
        len: usize,
        mut rank: impl FnMut(u32, i32) -> Rank,
    ) {
        if self.is_sticky
            && self.bytes_left >= len
            && self.partition < topic.count()
            && let (own, _) = rank_of(topic, self.partition, &mut rank)
            && own > Trouble::None
            && let ((other, _), partition) = self.choose(topic, rank)
            && other < own
        {
            (self.partition, self.bytes_left) = (partition, sticky_bytes(topic));
        }
    }

    /// The better of two random partitions that have no trouble, or else the best of a search.
    fn choose(
        &mut self,
        topic: &TopicSnapshot,
        mut rank: impl FnMut(u32, i32) -> Rank,
    ) -> (Rank, u32) {
        let (count, start) = (topic.count(), self.random.u32(..topic.count()));
        let has_leader = |index: &u32| topic.leader(*index).node != NO_LEADER;
        let in_order = (start..count).chain(0..start).filter(has_leader).take(SEARCH_IN_ORDER);
        let at_random = (0..SEARCH_AT_RANDOM).map(|_| self.random.u32(..count));
        let (mut best, mut good) = (((Trouble::NoLeader, 0), start), 0);
        for index in at_random.chain(in_order) {
            let candidate = rank_of(topic, index, &mut rank);
            if candidate < best.0 {
                best = (candidate, index);
            }
            good += usize::from(candidate.0 == Trouble::None);
            if good == 2 {
                break;
            }
        }
        best
    }
}

fn rank_of(topic: &TopicSnapshot, index: u32, rank: impl FnOnce(u32, i32) -> Rank) -> Rank {
    let (trouble, bytes) = match topic.leader(index).node {
        NO_LEADER => (Trouble::NoLeader, 0),
        leader => rank(index, leader),
    };
    // Leaders that hold only what the last partition got are equals, so that records spread evenly.
    (trouble, bytes / (2 * sticky_bytes(topic)))
}

fn sticky_bytes(topic: &TopicSnapshot) -> usize {
    STICKY_BYTES.min(topic.batch_limit).max(1)
}

#[inline]
fn murmur2(key: &[u8]) -> u32 {
    const M: u32 = 0x5bd1_e995;
    let (words, rest) = key.as_chunks::<4>();
    let mut hash = 0x9747_b28c ^ key.len() as u32;
    for word in words {
        let word = u32::from_le_bytes(*word).wrapping_mul(M);
        hash = hash.wrapping_mul(M) ^ (word ^ word >> 24).wrapping_mul(M);
    }
    if !rest.is_empty() {
        let rest = rest.iter().rev().fold(0, |sum, byte| sum << 8 | u32::from(*byte));
        hash = (hash ^ rest).wrapping_mul(M);
    }
    hash = (hash ^ hash >> 13).wrapping_mul(M);
    hash ^ hash >> 15
}

fn fnv1a(key: &[u8]) -> u32 {
    key.iter().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(*byte)).wrapping_mul(0x0100_0193))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn routes(partitioner: Partitioner) -> [Route; 3] {
        ["", "kafka", "1234"].map(|key| route(&partitioner, None, Some(key.as_bytes())))
    }

    #[test]
    fn keys_hash_as_in_the_java_client_and_librdkafka() {
        use Route::{Any, Hash};
        assert_eq!(routes(Partitioner::Murmur2), [0x106e_08d9, 0x5067_cf64, 0x1fc9_7b14].map(Hash));
        assert_eq!(routes(Partitioner::Crc32), [Any, Hash(0x5bbc_7517), Hash(0x9be3_e0a3)]);
        assert_eq!(routes(Partitioner::Fnv1a), [0x7ee3_623b, 0x0d33_c4e1, 0x023b_dd03].map(Hash));
        assert_eq!(routes(Partitioner::IgnoreKeys), [Any; 3]);
        let always = [KeyHash::Murmur2, KeyHash::Crc32, KeyHash::Fnv1a].map(Partitioner::Always);
        assert_eq!(
            always.map(|it| route(&it, None, None)),
            [0x106e_08d9, 0, 0x7ee3_623b].map(Hash)
        );
    }
}
