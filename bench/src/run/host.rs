//! How many producers and readers this process's limits allow.

use std::fs;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::exit::Failure;
use crate::load::{Load, MAX_CLIENTS};
use crate::units::show_count;

/// Kept for files, the admin client, and the threads that send and read.
const SPARE_DESCRIPTORS: u64 = 100;
/// A shard's ring or epoll, its timer, and what wakes it.
const DESCRIPTORS_PER_SHARD: u64 = 5;
/// A shard's stacks with their guard pages, its ring, and its larger buffers.
const MAPPINGS_PER_SHARD: u64 = 8;
/// Producers times the topics that each of them writes to.
const MAX_TOPIC_HANDLES: usize = 2_000_000;

pub struct HostLimits {
    descriptors: u64,
    mappings: u64,
    brokers: u64,
    partitions: u64,
}

/// Many producers exceed the usual soft limit on sockets.
pub fn raise_descriptor_limit() {
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
}

impl HostLimits {
    /// For a load on so many brokers and partitions.
    pub fn new(brokers: usize, partitions: usize) -> Self {
        let mappings = fs::read_to_string("/proc/sys/vm/max_map_count").unwrap_or_default();
        let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        Self {
            descriptors: descriptors.saturating_sub(SPARE_DESCRIPTORS),
            mappings: mappings.trim().parse().unwrap_or(u64::MAX),
            brokers: brokers as u64,
            partitions: partitions as u64,
        }
    }

    /// Refuses numbers from flags that do not fit. Lowers those from a workload, and says so.
    pub fn fit(&self, load: &mut Load) -> Result<Vec<String>, Failure> {
        let mut changes = Vec::new();
        let mut note_change = |what, asked: u32, has: u32| {
            let [asked, has] = [asked, has].map(|count| show_count(count.into()));
            changes.push(format!(
                "the workload asks this process for {asked} {what}, but it has {has}, which share \
                 the topics. For all of them, raise `ulimit -Hn` and vm.max_map_count, or add workers"
            ));
        };
        // Workers must agree on their numbers.
        let workload = load.workload.as_ref().filter(|_| load.worker.of == 1);
        let (producers, consumers) =
            workload.map_or((None, None), |it| (it.producers, it.consumers));
        if let Some(asked) = consumers.map(|asked| asked.min(self.partitions as u32)) {
            let mut count = asked;
            let fits = |load: &Load| self.reader_descriptors(load) <= self.descriptors / 3;
            while !fits(load)
                && count > 1
                && let Some(reading) = &mut load.reading
            {
                count /= 2;
                reading.consumers = count;
            }
            if count < asked {
                note_change("readers in a subscription", asked, count);
            }
        }
        if let Some(asked) = producers.filter(|_| !self.holds(load)) {
            // Topics divide evenly among such a number.
            let (topics, threads) = (load.topics.len() as u32, load.threads);
            let is_even = |count: u32| count.is_multiple_of(topics) || topics.is_multiple_of(count);
            let counts = (threads..asked).rev();
            for count in counts
                .clone()
                .filter(|&it| is_even(it) && it > 1 && it % threads == 0)
                .chain(counts)
            {
                load.producers = count;
                if self.holds(load) {
                    break;
                }
            }
            note_change("producers", asked, load.producers);
        }
        if self.holds(load) {
            return Ok(changes);
        }
        Err(Failure::usage(match self.has_few_handles(load) {
            false => format!("--producers times the topics is above {MAX_TOPIC_HANDLES}"),
            true => "--producers, --consumers: so many do not fit in this process. Raise \
                     `ulimit -Hn` and vm.max_map_count, or share the load among workers"
                .into(),
        }))
    }

    pub fn holds(&self, load: &Load) -> bool {
        let (producers, shards) = (u64::from(load.producers), load.settings.shards as u64);
        let share = load.topics_of(0).len() as u64 * self.partitions / load.topics.len() as u64;
        // Two for metadata and the producer id, perhaps one for a coordinator, and each shard's to its leaders.
        let connections =
            2 + u64::from(load.transactions.is_some()) + share.min(shards * self.brokers);
        let each = shards * DESCRIPTORS_PER_SHARD + connections * Self::ends(load);
        load.producers <= MAX_CLIENTS
            && self.has_few_handles(load)
            && producers * shards * MAPPINGS_PER_SHARD <= self.mappings
            && producers * each + self.reader_descriptors(load) <= self.descriptors
    }

    fn has_few_handles(&self, load: &Load) -> bool {
        load.producers as usize * load.topics_of(0).len() <= MAX_TOPIC_HANDLES
    }

    fn reader_descriptors(&self, load: &Load) -> u64 {
        let Some(reading) = &load.reading else { return 0 };
        let readers = reading.assignments(self.partitions as usize, load.worker);
        let connections: u64 = readers.iter().map(|it| self.brokers.min(it.len() as u64)).sum();
        // The tenth more is for their threads.
        connections * Self::ends(load) + connections / 10
    }

    /// Both ends of a connection to the embedded mock are in this process.
    fn ends(load: &Load) -> u64 {
        1 + u64::from(load.embedded_mock)
    }
}
