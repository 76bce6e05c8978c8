//! A load's topics: their names, how they are made, and their shares of the records.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::args::{MAX_TOPICS, TopicArgs};
use super::sources::Sources;
use crate::admin::NewTopics;
use crate::exit::Failure;

const DEFAULT_NAME: &str = "kring-bench";
const MAX_PARTITIONS_IN_ALL: usize = 1_000_000;
/// 2^64 over the golden ratio. Its multiples cover any range evenly from the first few on.
const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

pub fn new_topics(args: &TopicArgs, sources: &Sources) -> Result<Option<NewTopics>, Failure> {
    let of_workload = sources.workload.as_ref().map(|it| it.partitions);
    let Some(partitions) = args.partitions.or(of_workload) else {
        return match args.replication_factor.is_some() || !args.topic_config.is_empty() {
            true => {
                Err(Failure::usage("--replication-factor and --topic-config need --partitions"))
            }
            false => Ok(None),
        };
    };
    let configs = sources.driver.topic_config.iter().chain(&args.topic_config).cloned();
    Ok(Some(NewTopics {
        partitions,
        replication_factor: args.replication_factor.or(sources.driver.replication_factor),
        configs: BTreeMap::from_iter(configs).into_iter().collect(),
    }))
}

pub fn names(
    args: &TopicArgs,
    sources: &Sources,
    new: Option<&NewTopics>,
) -> Result<Vec<String>, Failure> {
    let numbered = |stem: &str, count| (0..count).map(|nth| format!("{stem}-{nth}")).collect();
    let names: Vec<String> = match (&args.topic[..], &sources.workload, new) {
        ([], ..) if !args.topic_rate.is_empty() => {
            args.topic_rate.iter().map(|(name, _)| name.clone()).collect()
        }
        // Existing topics are never altered, so workloads of another shape need other names.
        ([], Some(workload), Some(NewTopics { partitions, replication_factor, configs })) => {
            let pairs = configs.iter().map(|(key, value)| format!(" {key}={value}"));
            let shape = replication_factor.unwrap_or(0).to_string() + &String::from_iter(pairs);
            let hash = crc32c::crc32c(shape.as_bytes()) >> 8;
            numbered(&format!("{DEFAULT_NAME}-{partitions}p-{hash:06x}"), workload.topics)
        }
        ([], ..) => vec![DEFAULT_NAME.into()],
        ([stem], Some(workload), _) if workload.topics > 1 => numbered(stem, workload.topics),
        (names, ..) => names.into(),
    };
    let mut seen = HashSet::new();
    if names.len() > MAX_TOPICS {
        Err(Failure::usage(format!("--topic: at most {MAX_TOPICS} topics")))
    } else if let Some(name) = names.iter().find(|name| !seen.insert(*name)) {
        let flag = if args.topic.is_empty() { "--topic-rate" } else { "--topic" };
        Err(Failure::usage(format!("{flag}: {name:?} is named twice")))
    } else if new.is_some_and(|new| names.len() * new.partitions as usize > MAX_PARTITIONS_IN_ALL) {
        Err(Failure::usage(format!(
            "--partitions times the topics is above {MAX_PARTITIONS_IN_ALL}"
        )))
    } else {
        Ok(names)
    }
}

/// Each topic's records per second, or none if they have no rates of their own.
pub fn rates(
    args: &TopicArgs,
    names: &[String],
    mean_size: impl Fn(usize) -> f64,
) -> Result<Vec<f64>, Failure> {
    if args.topic_rate.is_empty() {
        return Ok(Vec::new());
    }
    let refuse = |why: String| Failure::usage(why).about("--topic-rate");
    let mut given = HashMap::new();
    for (name, rate) in &args.topic_rate {
        if !names.contains(name) {
            return Err(refuse(format!("{name:?} is not one of the load's topics")));
        } else if given.insert(name, rate).is_some() {
            return Err(refuse(format!("{name:?} is named twice")));
        }
    }
    let rate = |(topic, name)| match given.get(name) {
        Some(rate) => rate.records(|| mean_size(topic)).map_err(refuse),
        None => Err(refuse(format!("{name:?} has none: give one for each topic"))),
    };
    names.iter().enumerate().map(rate).collect()
}

/// Which of a producer's topics gets its next record.
pub struct TopicTurns {
    /// Where each topic's share of all `u64`s ends. Empty if they take turns.
    bounds: Vec<u64>,
    count: usize,
    position: u64,
    pub current: usize,
}

impl TopicTurns {
    /// Each sender starts at a place of its own.
    pub fn new(rates: &[f64], count: usize, first: u32) -> Self {
        let total: f64 = rates.iter().sum();
        let ends = rates.iter().scan(0.0, |end, rate| {
            *end += rate / total;
            Some((*end * u64::MAX as f64) as u64)
        });
        let position = GOLDEN.wrapping_mul(first.into());
        let mut turns =
            Self { bounds: ends.collect(), count, position, current: first as usize % count };
        turns.advance(false);
        turns
    }

    /// Topics that take turns do so after each round of a sender's producers.
    #[inline]
    pub fn advance(&mut self, is_round_over: bool) {
        if !self.bounds.is_empty() {
            self.position = self.position.wrapping_add(GOLDEN);
            self.current =
                self.bounds[..self.count - 1].partition_point(|&end| end <= self.position);
        } else if is_round_over {
            self.current = if self.current + 1 == self.count { 0 } else { self.current + 1 };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn topics_keep_to_their_rates_over_any_stretch() {
        let mut turns = TopicTurns::new(&[900.0, 1.0, 99.0], 3, 5);
        for _ in 0..20 {
            let mut counts = [0u32; 3];
            for _ in 0..1000 {
                counts[turns.current] += 1;
                turns.advance(false);
            }
            assert!(counts.iter().zip([900, 1, 99]).all(|(a, b)| a.abs_diff(b) <= 3), "{counts:?}");
        }
    }
}
