//! Who reads a load while it is written.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use clap::ValueEnum;

use super::args::{BacklogSize, ConsumerArgs, name_of};
use super::plan::LoadPart;
use super::workload::Workload;
use crate::admin::{FetchSettings, Isolation};
use crate::exit::Failure;

/// How long after the last acknowledgement readers may take, on top of any goal.
const GRACE: Duration = Duration::from_secs(5);
/// A reply must fit in the 64 MiB that a connection takes.
const MAX_FETCH_BYTES: i32 = 55 << 20;
const MAX_BUILD: Duration = Duration::from_secs(365 * 86_400);

pub const FETCH_PROPERTIES: [&str; 5] = [
    "fetch.min.bytes",
    "fetch.max.bytes",
    "fetch.max.wait.ms",
    "max.partition.fetch.bytes",
    "isolation.level",
];

#[derive(Clone)]
pub struct Reading {
    pub subscriptions: u32,
    /// Of each subscription, over all workers.
    pub consumers: u32,
    pub fetch: FetchSettings,
    pub backlog: Option<Backlog>,
    pub grace: Duration,
}

#[derive(Clone, Copy)]
pub struct Backlog {
    /// Readers pause for this long from the end of the warm-up.
    pub build: Duration,
    /// Once this share of a partition's backlog is gone, it counts as drained.
    pub drain_share: f64,
}

impl Reading {
    /// `byte_rate` gives that of the load, if it is steady.
    pub fn new(
        args: &ConsumerArgs,
        mut fetch: FetchSettings,
        (workload, topics): (Option<&Workload>, usize),
        byte_rate: impl FnOnce() -> Option<f64>,
    ) -> Result<Option<Self>, Failure> {
        let of_workload = workload.map_or(0, |it| it.subscriptions);
        let subscriptions =
            args.subscriptions.unwrap_or(of_workload.max(args.consumers.is_some().into()));
        if subscriptions == 0 {
            let given = [
                ("--consumers", args.consumers.is_some()),
                ("--isolation", args.isolation.is_some()),
                ("--consumer-property", !args.consumer_property.is_empty()),
                ("--backlog", args.backlog.is_some()),
            ];
            return given
                .iter()
                .find(|(_, given)| *given)
                .map_or(Ok(None), |(flag, _)| Err(needs_readers(flag)));
        }
        for (key, value) in &args.consumer_property {
            set_fetch_property(&mut fetch, key, value)
                .map_err(|why| Failure::usage(why).about("--consumer-property"))?;
        }
        fetch.isolation = args.isolation.unwrap_or(fetch.isolation);

        let of_workload = workload.and_then(|it| it.backlog);
        let size =
            of_workload.map(|(bytes, _)| BacklogSize::Bytes(bytes / f64::from(subscriptions)));
        let drain_share = of_workload.map_or(1.0, |(_, share)| share);
        let backlog =
            args.backlog.or(size).map(|size| Backlog::new(size, drain_share, byte_rate()));
        let consumers = workload.map_or(1, |it| it.consumers_per_topic * topics as u32).max(1);
        Ok(Some(Self {
            subscriptions,
            consumers: args.consumers.unwrap_or(consumers),
            fetch,
            backlog: backlog.transpose()?,
            grace: GRACE,
        }))
    }

    /// For how long a broker may keep records from a reader that wants more at a time.
    pub fn fetch_wait(&self) -> Duration {
        Duration::from_millis(if self.fetch.min_bytes > 1 {
            self.fetch.max_wait_ms as u64
        } else {
            0
        })
    }

    /// Lets readers go on for long enough to meet this goal.
    pub fn allow(&mut self, goal: Duration) {
        self.grace = GRACE + goal;
    }

    /// The partitions of each of this worker's readers, if all are numbered in a row. As in a
    /// consumer group, readers beyond the number of partitions get none.
    pub fn assignments(&self, partitions: usize, worker: LoadPart) -> Vec<Range<usize>> {
        let readers = partitions.min(self.consumers as usize);
        let all = 0..readers * self.subscriptions as usize;
        let own =
            all.skip(worker.index as usize).step_by(worker.of as usize).map(|it| it % readers);
        own.map(|nth| nth * partitions / readers..(nth + 1) * partitions / readers).collect()
    }

    pub fn describe(&self, all: &mut BTreeMap<String, String>) {
        let FetchSettings { isolation, max_wait_ms, min_bytes, max_bytes, partition_bytes } =
            self.fetch;
        let mut put = |key: &str, value: String| all.insert(key.into(), value);
        put("subscriptions", self.subscriptions.to_string());
        put("consumers", self.consumers.to_string());
        put("isolation", name_of(&isolation));
        for (key, value) in
            FETCH_PROPERTIES.iter().zip([min_bytes, max_bytes, max_wait_ms, partition_bytes])
        {
            put(key, value.to_string());
        }
        if let Some(Backlog { build, drain_share }) = self.backlog {
            put("backlog", format!("{}ms", build.as_millis()));
            put("backlog-drain-ratio", drain_share.to_string());
        }
    }
}

impl Backlog {
    fn new(size: BacklogSize, drain_share: f64, byte_rate: Option<f64>) -> Result<Self, Failure> {
        let refuse = |why| Failure::usage(why).about("--backlog, or consumerBacklogSizeGB");
        let byte_rate = byte_rate.ok_or_else(|| refuse("it needs one steady --rate"))?;
        let build = match size {
            BacklogSize::Time(time) => Some(time),
            BacklogSize::Bytes(bytes) => Duration::try_from_secs_f64(bytes / byte_rate).ok(),
        };
        let build = build.filter(|&time| time <= MAX_BUILD);
        Ok(Self {
            build: build.ok_or_else(|| refuse("it would take over a year to build"))?,
            drain_share,
        })
    }
}

pub fn needs_readers(flag: &str) -> Failure {
    Failure::usage(format!("{flag} needs readers: give --subscriptions 1 or more"))
}

pub fn set_fetch_property(fetch: &mut FetchSettings, key: &str, value: &str) -> Result<(), String> {
    let number = |least| {
        let number = value.parse().ok().filter(|&number| number >= least);
        number.ok_or(format!("{key} must be a whole number from {least} to {}", i32::MAX))
    };
    match key {
        "fetch.min.bytes" => fetch.min_bytes = number(0)?,
        "fetch.max.bytes" => fetch.max_bytes = number(1)?.min(MAX_FETCH_BYTES),
        "fetch.max.wait.ms" => fetch.max_wait_ms = number(0)?,
        "max.partition.fetch.bytes" => fetch.partition_bytes = number(1)?,
        "isolation.level" => {
            fetch.isolation = Isolation::from_str(value, true)
                .map_err(|_| format!("{key} must be read_committed or read_uncommitted"))?
        }
        _ => return Err(format!("readers take only {}", FETCH_PROPERTIES.join(", "))),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_subscription_reads_each_partition_once_whatever_the_workers() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..200 {
            let (subscriptions, consumers, of) =
                (random.u32(1..4), random.u32(1..30), random.u32(1..5));
            let fetch = FetchSettings::default();
            let reading = Reading { subscriptions, consumers, fetch, backlog: None, grace: GRACE };
            let mut reads = vec![0; random.usize(1..20)];
            for index in 0..of {
                for range in reading.assignments(reads.len(), LoadPart { index, of }) {
                    assert!(!range.is_empty());
                    reads[range].iter_mut().for_each(|count| *count += 1);
                }
            }
            assert!(reads.iter().all(|&count| count == subscriptions), "{reads:?}");
        }
    }
}
