//! The combinations of a sweep, each checked before any runs.

use crate::exit::Failure;
use crate::load::{
    Load, LoadArgs, MAX_CLIENTS, MAX_PARTITIONS, MAX_SUBSCRIPTIONS, Sources, acks, codec,
};
use crate::units;

const MAX_COMBINATIONS: usize = 1000;

#[derive(Clone)]
pub struct VariedFlag {
    pub flag: String,
    values: Vec<String>,
}

pub fn varied_flag(text: &str) -> Result<VariedFlag, String> {
    let (flag, values) = text.split_once('=').ok_or("expected FLAG=VALUES, as in linger=0,1ms")?;
    let values = values.split(',').map(|value| value.trim().into()).collect();
    Ok(VariedFlag { flag: flag.trim_start_matches('-').into(), values })
}

/// Tells whether the flag, or one that excludes it, was set already.
fn set(args: &mut LoadArgs, flag: &str, value: &str) -> Result<bool, String> {
    let LoadArgs { producer, records, transactions, pace, topics, consumers, .. } = args;
    let up_to = |most: u32| match units::count(value)? {
        count if count <= most.into() => Ok(count as u32),
        _ => Err(format!("must be at most {most}")),
    };
    Ok(match flag {
        "compression" => producer.compression.replace(codec(value)?).is_some(),
        "linger" => producer.linger.replace(units::duration(value)?).is_some(),
        "batch-size" => producer.batch_size.replace(units::size(value)?).is_some(),
        "shards" => producer.shards.replace(up_to(256)? as u16).is_some(),
        "producers" => producer.producers.replace(up_to(MAX_CLIENTS)?).is_some(),
        "acks" => producer.acks.replace(acks(value)?).is_some(),
        "partitions" => topics.partitions.replace(up_to(MAX_PARTITIONS)?).is_some(),
        "consumers" => consumers.consumers.replace(up_to(MAX_CLIENTS)?).is_some(),
        "subscriptions" => {
            let count = if value == "0" { 0 } else { up_to(MAX_SUBSCRIPTIONS)? };
            consumers.subscriptions.replace(count).is_some()
        }
        "record-size" => {
            records.record_size.replace(value.parse()?).is_some()
                || records.payload_file.is_some()
                || records.sample_file.is_some()
                || records.sample_topic.is_some()
                || topics.topic_record_size.len()
                    >= topics.topic.len().max(topics.topic_rate.len()).max(1)
        }
        "txn-records" => {
            transactions.txn_records.replace(units::count(value)?).is_some()
                || transactions.txn_duration.is_some()
                || transactions.atomic.is_some()
        }
        "rate" => {
            let shaped = pace.ramp.is_some() || !pace.steps.is_empty();
            pace.rate.replace(units::rate(value)?).is_some() || shaped
        }
        _ => return Err("this flag cannot be varied; see --help".into()),
    })
}

/// Each combination's values, and its flags.
pub fn grid(
    varied: &[VariedFlag],
    flags: &LoadArgs,
) -> Result<Vec<(Vec<String>, LoadArgs)>, Failure> {
    if flags.pace.worker.is_some() || flags.pace.start_at.is_some() {
        return Err(Failure::usage("sweep does not take --worker or --start-at"));
    }
    let mut grid = vec![(Vec::new(), flags.clone())];
    for VariedFlag { flag, values } in varied {
        if grid.len() * values.len() > MAX_COMBINATIONS {
            return Err(Failure::usage(format!("--vary: at most {MAX_COMBINATIONS} combinations")));
        }
        let mut wider = Vec::new();
        for (chosen, flags) in &grid {
            for value in values {
                let refuse = |why| Failure::usage(why).about(format_args!("--vary {flag}={value}"));
                let mut flags = flags.clone();
                if set(&mut flags, flag, value).map_err(refuse)? {
                    return Err(refuse("another flag already decides this".into()));
                }
                wider.push(([chosen.clone(), vec![value.clone()]].concat(), flags));
            }
        }
        grid = wider;
    }
    Ok(grid)
}

pub fn load_of(
    flags: &LoadArgs,
    sources: &Sources,
    varies_partitions: bool,
) -> Result<Load, Failure> {
    if sources.asks_for_search(flags) {
        return Err(Failure::usage(
            "sweep does not search, as a producerRate of 0 asks: give --rate",
        ));
    }
    let mut load = Load::new(flags, sources)?;
    // A topic is never altered, so each number of partitions has topics of its own.
    if let Some(partitions) = flags.topics.partitions.filter(|_| varies_partitions) {
        load.topics.iter_mut().for_each(|name| *name += &format!("-{partitions}p"));
    }
    Ok(load)
}
