//! From the measured capacity to what a target rate needs.

use std::time::Duration;

use crate::result::{Need, Resource, RunResult, Sizing, per};
use crate::units::{show_bytes, show_rate};

pub struct SizingTarget {
    pub rate: f64,
    pub headroom: f64,
    pub retention: Option<Duration>,
}

/// Scales `result`, the run at `max_rate`, in proportion.
pub fn size(target: &SizingTarget, max_rate: f64, result: &RunResult) -> Sizing {
    let usable = 1.0 - target.headroom;
    let provisioned = target.rate / usable;
    let beyond_measured = provisioned > max_rate;
    let cpu_ns = result.measured.cpu_ns_per_record;
    let record_bytes = per(result.measured.wire_bytes as f64, result.measured.records.acked as f64);
    let inflow = target.rate * record_bytes;
    let replicas = result.topics.iter().map(|topic| topic.replication_factor).max().unwrap_or(1);
    let replicas = f64::from(replicas.max(1));

    let need =
        |resource, amount, basis| Need { resource, amount, extrapolated: beyond_measured, basis };
    let in_proportion = |resource, measured: usize, least: f64| {
        let amount = whole(measured as f64 * provisioned / max_rate).max(least);
        let basis = format!("{measured} carried {} records/s", show_rate(max_rate));
        Need { resource, amount, extrapolated: beyond_measured || amount != measured as f64, basis }
    };
    let brokers = in_proportion(Resource::Brokers, result.brokers.len(), replicas);
    let mut needs = vec![
        need(
            Resource::ProducerCores,
            whole(provisioned * cpu_ns / 1e9).max(1.0),
            format!("{} ns of CPU per record", show_rate(cpu_ns)),
        ),
        in_proportion(Resource::Partitions, result.partitions.len(), brokers.amount),
        brokers,
        need(
            Resource::ProducerNetworkBytesPerSec,
            inflow / usable,
            format!("{} per record on the wire", show_bytes(record_bytes)),
        ),
        need(
            Resource::ReplicationNetworkBytesPerSec,
            inflow / usable * (replicas - 1.0),
            format!("replication factor {replicas}; consumers come on top"),
        ),
    ];
    let retention_seconds = target.retention.map(|time| time.as_secs_f64());
    needs.extend(retention_seconds.map(|seconds| {
        let basis =
            format!("{}/s for the retention, replication factor {replicas}", show_bytes(inflow));
        need(Resource::DiskBytes, inflow * seconds * replicas / usable, basis)
    }));
    Sizing { target_rate: target.rate, headroom: target.headroom, retention_seconds, needs }
}

/// Rounds up, but not for a rounding error.
fn whole(amount: f64) -> f64 {
    (amount - 1e-9).ceil()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::result::TopicDescription;

    /// 3 brokers and 12 partitions carried 100,000 records/s of 200 B, at 5 us of CPU each.
    fn needs(rate: f64, retention: Option<Duration>) -> Vec<(f64, bool)> {
        let mut result = RunResult::new();
        result.measured.records.acked = 1000;
        result.measured.wire_bytes = 200_000;
        result.measured.cpu_ns_per_record = 5000.0;
        result.topics =
            vec![TopicDescription { replication_factor: 3, ..TopicDescription::default() }];
        result.brokers = vec![Default::default(); 3];
        result.partitions = vec![Default::default(); 12];
        let sizing = size(&SizingTarget { rate, headroom: 0.5, retention }, 100_000.0, &result);
        sizing.needs.iter().map(|need| (need.amount, need.extrapolated)).collect()
    }

    #[test]
    fn a_larger_target_scales_everything_and_is_extrapolated() {
        let amounts = [2.0, 48.0, 12.0, 80e6, 160e6, 864e9];
        assert_eq!(needs(200_000.0, Some(Duration::from_secs(3600))), amounts.map(|n| (n, true)));
    }

    #[test]
    fn a_smaller_target_keeps_a_broker_for_each_replica() {
        let expected = [(1.0, false), (3.0, true), (3.0, false), (400e3, false), (800e3, false)];
        assert_eq!(needs(1000.0, None), expected);
    }
}
