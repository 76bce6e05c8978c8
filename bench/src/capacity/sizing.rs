//! From what was measured to what a target rate needs.

use std::time::Duration;

use crate::exit::Failure;
use crate::result::{Limit, Need, Resource, RunResult, Sizing, Survive, per};
use crate::units::{self, Rate, show_bytes, show_rate};

const HEADROOM: f64 = 0.3;
const ZONES: u32 = 3;

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Sizing")]
pub struct SizingArgs {
    /// Work out what this rate needs: 2M, 100MB, or 3x the rate that was given, or else found
    #[arg(long, value_name = "RATE", value_parser = target)]
    pub target_rate: Option<TargetRate>,
    /// How long records are kept, to size the disks, such as 7d
    #[arg(long, value_name = "TIME", value_parser = units::positive_duration)]
    #[arg(requires = "target_rate")]
    retention: Option<Duration>,
    /// The share of capacity to leave unused at the target rate [default: 30%]
    #[arg(long, value_name = "SHARE", value_parser = headroom, requires = "target_rate")]
    headroom: Option<f64>,
    /// What the cluster may lose and still carry the target [default: broker, or with --zones zone]
    #[arg(long, value_name = "LOSS", requires = "target_rate")]
    survive: Option<Survive>,
    /// Over how many zones the brokers are spread [default: 3]
    #[arg(long, value_name = "N", requires = "target_rate")]
    #[arg(value_parser = clap::value_parser!(u32).range(2..=100))]
    zones: Option<u32>,
}

#[derive(Clone, Copy)]
pub enum TargetRate {
    Rate(Rate),
    Multiple(f64),
}

fn target(text: &str) -> Result<TargetRate, String> {
    let Some(factor) = text.trim().strip_suffix('x') else {
        return units::rate(text).map(TargetRate::Rate);
    };
    let factor = factor.parse().ok().filter(|factor| (0.001..=1e6).contains(factor));
    factor.map(TargetRate::Multiple).ok_or("a multiple must be from 0.001x to 1000000x".into())
}

fn headroom(text: &str) -> Result<f64, String> {
    Some(units::ratio(text)?).filter(|&share| share < 1.0).ok_or("must be below 100%".into())
}

impl SizingArgs {
    /// Replaces any sizing that the result has, and keeps its choices where no flag is given.
    pub fn add_to(&self, result: &mut RunResult) -> Result<(), Failure> {
        let Some(target) = self.target_rate else { return Ok(()) };
        let refuse = |why: String| Failure::usage(why).about("--target-rate");
        let (measured, old) = (&result.measured, result.sizing());
        if result.workers.indexes.len() < result.workers.of as usize {
            return Err(refuse("it needs the results of all workers".into()));
        } else if measured.records.acked == 0 || result.max_rate == Some(0.0) {
            return Err(refuse("no rate was measured that it could be sized from".into()));
        }
        let (rate, note) = match target {
            TargetRate::Rate(rate) => (rate, None),
            TargetRate::Multiple(factor) => {
                let (base, what) = base_rate(result);
                let note =
                    format!("The target is {factor} times {what}, {} records/s.", show_rate(base));
                (Rate::Records(base * factor), Some(note))
            }
        };
        let record_size = || per(measured.payload_bytes as f64, measured.records.acked as f64);
        let survive =
            self.survive.or(self.zones.map(|_| Survive::Zone)).or(old.and_then(|it| it.survive));
        let zones = self.zones.or(old.and_then(|it| it.zones)).unwrap_or(ZONES).max(2);
        let old_headroom = old.map(|it| it.headroom).filter(|share| (0.0..1.0).contains(share));
        let mut sizing = Sizing {
            target_rate: rate.records(record_size).map_err(refuse)?,
            headroom: self.headroom.or(old_headroom).unwrap_or(HEADROOM),
            retention_seconds: (self.retention.map(|time| time.as_secs_f64()))
                .or(old.and_then(|it| it.retention_seconds)),
            survive: survive.or(Some(Survive::Broker)),
            zones: (survive == Some(Survive::Zone)).then_some(zones),
            needs: Vec::new(),
            notes: Vec::from_iter(note),
        };
        weigh_max_rate(&mut sizing, result);
        add_cores(&mut sizing, result);
        add_cluster(&mut sizing, result);
        add_bytes(&mut sizing, result);
        *result.capacity.as_mut().map_or(&mut result.sizing, |it| &mut it.sizing) = Some(sizing);
        Ok(())
    }
}

/// A search in which even `--max-rate` passed answers for a target only up to that rate.
fn weigh_max_rate(sizing: &mut Sizing, result: &mut RunResult) {
    let is_confirmed = result.capacity.as_ref().is_some_and(|capacity| capacity.confirmed);
    let Some([rate, _]) = result.max_rate_range.filter(|[low, high]| low == high && is_confirmed)
    else {
        return;
    };
    let (limit, note) = match sizing.provisioned() > rate {
        true => (
            Limit::Inconclusive,
            "The target needs more than was tried. Raise --max-rate, or leave it out.",
        ),
        false => (Limit::Generator, "The measured cluster carried the target with its headroom."),
    };
    result.limited_by = Some(limit);
    sizing.notes.push(note.into());
}

/// What a multiple is of.
fn base_rate(result: &RunResult) -> (f64, &'static str) {
    let given = match &result.capacity {
        Some(capacity) => capacity.given_rate,
        None => result.measured.planned_rate.filter(|_| result.steps.is_empty()),
    };
    let found = result.max_rate.unwrap_or(result.cost().rate);
    given.map_or((found, "the rate that was found"), |rate| (rate, "the rate that was given"))
}

fn add_cores(sizing: &mut Sizing, result: &RunResult) {
    let (cost, provisioned) = (result.cost(), sizing.provisioned());
    sizing.needs.push(Need {
        resource: Resource::ProducerCores,
        amount: whole(provisioned * cost.cpu_ns / 1e9).max(1.0),
        extrapolated: provisioned > cost.rate,
        basis: format!(
            "{} ns of CPU per record at {} records/s",
            show_rate(cost.cpu_ns),
            show_rate(cost.rate)
        ),
    });
}

/// What was shown to be full grows in proportion.
fn add_cluster(sizing: &mut Sizing, result: &RunResult) {
    let (max_rate, provisioned) = (result.max_rate.unwrap_or(0.0), sizing.provisioned());
    let in_proportion = |resource, measured: usize, least: f64| {
        let amount = whole(measured as f64 * provisioned / max_rate).max(least);
        let basis = format!("{measured} carried {} records/s", show_rate(max_rate));
        Need {
            resource,
            amount,
            extrapolated: provisioned > max_rate || amount != measured as f64,
            basis,
        }
    };
    let producers = result.config.get("producers").and_then(|count| count.parse().ok());
    if let (Some(Limit::Connection | Limit::Commits), Some(producers)) =
        (result.limited_by, producers)
    {
        sizing.needs.push(in_proportion(Resource::Producers, producers, 1.0));
    }
    if let Some(why) = why_not_brokers(result) {
        sizing.notes.push(format!("Brokers and partitions are not sized: {why}."));
        return;
    }
    let mut brokers = in_proportion(Resource::Brokers, result.brokers.len(), 1.0);
    let (carrying, replicas) = (brokers.amount, replicas(result));
    let (amount, spare) = match (sizing.survive, sizing.zones.map(f64::from)) {
        (Some(Survive::Zone), Some(zones)) => (
            zones * whole(carrying / (zones - 1.0)),
            format!("; {carrying} must be left after losing one of {zones} zones"),
        ),
        (Some(Survive::Broker), _) => {
            (carrying + 1.0, format!("; {carrying} must be left after losing one"))
        }
        _ => (carrying, String::new()),
    };
    (brokers.amount, brokers.basis) = (amount.max(replicas), brokers.basis + &spare);
    brokers.extrapolated = provisioned > max_rate || brokers.amount < result.brokers.len() as f64;
    if replicas < 2.0 && !spare.is_empty() {
        sizing.notes.push(
            "The topics had one replica, so no loss is survived. Search again with three.".into(),
        );
    }
    sizing.needs.push(in_proportion(Resource::Partitions, result.partitions.len(), brokers.amount));
    sizing.needs.push(brokers);
}

fn why_not_brokers(result: &RunResult) -> Option<&'static str> {
    let Some(capacity) = &result.capacity else { return Some("that takes a result of `capacity`") };
    let has_repeats =
        result.cost().ratio_without_repeats.or(result.compression_ratio_without_repeats);
    if result.limited_by != Some(Limit::Cluster) {
        Some("the cluster was not shown to be saturated")
    } else if capacity.repeats.is_none() {
        Some("this search did not try more producers before it blamed the cluster")
    } else if has_repeats.is_some() {
        Some("repeated samples made the load smaller than a real one. Give more samples")
    } else {
        None
    }
}

fn add_bytes(sizing: &mut Sizing, result: &RunResult) {
    let cost = result.cost();
    let Some(bytes) = cost.bytes else {
        sizing.notes.push(
            "Network and disk are not sized: repeats of the payload file may have inflated \
             compression."
                .into(),
        );
        return;
    };
    let (provisioned, replicas) = (sizing.provisioned(), replicas(result));
    let inflow = provisioned * bytes;
    let mut need = |resource, amount, basis| {
        sizing.needs.push(Need { resource, amount, extrapolated: provisioned > cost.rate, basis });
    };
    let ratio = cost
        .ratio_without_repeats
        .map(|ratio| format!(", at the ratio without repeats, {ratio:.2}"));
    let basis =
        format!("{} per record on the wire{}", show_bytes(bytes), ratio.unwrap_or_default());
    need(Resource::ProducerNetworkBytesPerSec, inflow, basis);
    let sent_with = result.config.get("compression.type").map_or("", String::as_str);
    let is_other = |codec: &&String| {
        *codec != sent_with && (sent_with, codec.as_str()) != ("none", "uncompressed")
    };
    if let Some(codec) =
        result.topics.iter().flat_map(|topic| &topic.compression_type).find(is_other)
    {
        sizing.notes.push(format!(
            "Replication, consumers and disk are not sized: brokers store these records as {codec}, \
             which is not how they were sent. Give --compression the topics' codec."
        ));
        return;
    }
    need(
        Resource::ReplicationNetworkBytesPerSec,
        inflow * (replicas - 1.0),
        format!("replication factor {replicas}"),
    );
    match result.measured.consumed.as_ref().map(|it| f64::from(it.subscriptions)) {
        Some(count) => need(
            Resource::ConsumerNetworkBytesPerSec,
            inflow * count,
            format!("subscriptions: {count}"),
        ),
        None => sizing
            .notes
            .push("The load had no readers, so consumers come on top. Add --subscriptions.".into()),
    }
    if let Some(seconds) = sizing.retention_seconds {
        let rate = show_bytes(sizing.target_rate * bytes);
        let basis = format!("{rate}/s for the retention, replication factor {replicas}");
        need(Resource::DiskBytes, inflow * seconds * replicas, basis);
    }
}

fn replicas(result: &RunResult) -> f64 {
    result.topics.iter().map(|topic| topic.replication_factor).fold(1, u32::max).into()
}

/// Rounds up, but not for a rounding error.
fn whole(amount: f64) -> f64 {
    (amount - 1e-9).ceil()
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::Resource::*;
    use super::*;
    use crate::result::{Capacity, Consumed, RecordCost, TopicDescription};

    /// 3 brokers and 12 partitions carried 100,000 records/s. At the highest rate each took 200 B
    /// and 5 us of CPU.
    fn saturated() -> RunResult {
        let cost = RecordCost {
            rate: 110_000.0,
            cpu_ns: 5000.0,
            bytes: Some(200.0),
            ratio_without_repeats: None,
        };
        let mut result = RunResult {
            topics: vec![TopicDescription { replication_factor: 3, ..TopicDescription::default() }],
            brokers: vec![Default::default(); 3],
            partitions: vec![Default::default(); 12],
            config: [("producers".into(), "2".into())].into(),
            max_rate: Some(100_000.0),
            limited_by: Some(Limit::Cluster),
            capacity: Some(Capacity { repeats: Some(3), cost: Some(cost), ..Capacity::default() }),
            ..RunResult::new()
        };
        (result.measured.records.acked, result.measured.payload_bytes) = (1000, 500_000);
        result.measured.cpu_ns_per_record = 90_000.0;
        result.measured.consumed = Some(Consumed { subscriptions: 4, ..Consumed::default() });
        result
    }

    fn size(result: &mut RunResult, flags: &str) -> Sizing {
        #[derive(Parser)]
        struct Flags {
            #[command(flatten)]
            sizing: SizingArgs,
        }
        Flags::parse_from(format!("_ --target-rate {flags}").split(' '))
            .sizing
            .add_to(result)
            .unwrap();
        result.sizing().unwrap().clone()
    }

    fn amount(sizing: &Sizing, resource: Resource) -> Option<f64> {
        sizing.needs.iter().find(|need| need.resource == resource).map(|need| need.amount)
    }

    #[test]
    fn a_larger_target_scales_everything_and_is_extrapolated() {
        for target in ["200k", "2x", "100MB"] {
            let sizing = size(&mut saturated(), &format!("{target} --headroom 50% --retention 1h"));
            let amounts = [2.0, 48.0, 13.0, 80e6, 160e6, 320e6, 864e9];
            assert!(
                sizing
                    .needs
                    .iter()
                    .map(|it| (it.amount, it.extrapolated))
                    .eq(amounts.map(|it| (it, true))),
                "{sizing:?}"
            );
        }
    }

    #[test]
    fn brokers_allow_for_a_loss_and_for_each_replica() {
        for (flags, brokers) in [
            ("400k --survive none", 12.0),
            ("400k", 13.0),
            ("400k --survive zone", 18.0),
            ("400k --zones 2", 24.0),
            ("410k --zones 3", 21.0),
            ("1k", 3.0),
        ] {
            let sizing = size(&mut saturated(), &format!("{flags} --headroom 0"));
            assert_eq!(amount(&sizing, Brokers), Some(brokers), "{flags}");
        }
    }

    #[test]
    fn only_what_was_shown_to_be_full_is_scaled() {
        use Limit::*;
        for limit in [
            Generator,
            Buffer,
            Partition,
            Broker,
            Quota,
            Connection,
            Commits,
            Consumers,
            Inconclusive,
        ] {
            let sizing = size(
                &mut RunResult { limited_by: Some(limit), ..saturated() },
                "400k --headroom 0",
            );
            assert_eq!((amount(&sizing, Brokers), amount(&sizing, Partitions)), (None, None));
            assert_eq!(
                amount(&sizing, Producers),
                matches!(limit, Connection | Commits).then_some(8.0)
            );
            assert_eq!(amount(&sizing, ProducerNetworkBytesPerSec), Some(80e6));
        }
        let repeated =
            &mut RunResult { compression_ratio_without_repeats: Some(1.1), ..saturated() };
        assert_eq!(amount(&size(repeated, "400k"), Brokers), None);
    }

    #[test]
    fn a_max_rate_that_passed_answers_only_for_a_target_within_it() {
        let mut result = RunResult { max_rate_range: Some([100_000.0; 2]), ..saturated() };
        result.capacity.as_mut().unwrap().confirmed = true;
        for (target, limit) in [("71k", Limit::Inconclusive), ("69k", Limit::Generator)] {
            assert_eq!(amount(&size(&mut result, target), Brokers), None);
            assert_eq!(result.limited_by, Some(limit));
        }
    }

    #[test]
    fn sizing_again_keeps_the_earlier_choices_and_a_multiple_is_of_the_rate_given() {
        let mut result = saturated();
        result.capacity.as_mut().unwrap().given_rate = Some(20_000.0);
        let first = size(&mut result, "60k --headroom 10% --retention 7d --zones 4");
        let again = size(&mut result, "3x");
        assert_eq!(Sizing { notes: Vec::new(), ..again }, first);
    }
}
