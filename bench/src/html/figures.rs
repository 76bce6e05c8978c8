//! Which of a result's numbers each chart shows.

use std::cmp::Reverse;

use maud::{Markup, html};

use super::axis::Unit;
use super::chart::{self, Bar, Line};
use crate::result::{BrokerLoad, Latency, Measurement, Point, RunResult, per};

const MAX_BARS: usize = 200;
const PERCENTILES: [(&str, &str, f64); 3] =
    [("p50", "blue", 0.5), ("p99", "orange", 0.99), ("max", "grey", 1.0)];

pub fn all(result: &RunResult) -> Markup {
    let figures = [rate_latency, percentiles, throughput, latency, brokers, partitions];
    html! { @for figure in figures { (figure(result)) } }
}

fn rate_latency(result: &RunResult) -> Markup {
    let rate = |step: &Measurement| step.planned_rate.unwrap_or(step.records_per_sec);
    let mut steps: Vec<_> = result.steps.iter().filter(|it| it.latency_us.count() > 0).collect();
    steps.sort_by(|a, b| rate(a).total_cmp(&rate(b)));
    let mut lines = Vec::from(PERCENTILES.map(|(name, class, share)| {
        let point = |step: &&Measurement| (rate(step), step.latency_us.quantile(share) as f64);
        Line { name, class, points: steps.iter().map(point).collect() }
    }));
    if let Some((capacity, last)) = result.capacity.as_ref().zip(steps.last()) {
        let goal = capacity.goal_p99_us as f64;
        lines.push(Line {
            name: "goal",
            class: "goal",
            points: vec![(0.0, goal), (rate(last), goal)],
        });
    }
    chart::lines("Latency by planned records/s", Unit::Count, Unit::LogMicros, lines)
}

fn percentiles(result: &RunResult) -> Markup {
    let curve = |name, class, latency: &Latency| {
        // The curve ends at the maximum, where one sample is left.
        let last = (latency.count() as f64).log10();
        let nines = (0..=100).map(|n| last * f64::from(n) / 100.0).filter(|_| last >= 0.0);
        let value = |n: f64| latency.quantile(if n < last { 1.0 - 0.1f64.powf(n) } else { 1.0 });
        Line { name, class, points: nines.map(|n| (n, value(n) as f64)).collect() }
    };
    let lines = vec![
        curve("from real send", "blue", &result.measured.uncorrected_latency_us),
        curve("from planned send", "orange", &result.measured.latency_us),
        curve("transaction", "grey", &result.transactions.latency_us),
    ];
    chart::lines("Latency by percentile", Unit::Nines, Unit::LogMicros, lines)
}

fn throughput(result: &RunResult) -> Markup {
    let interval = f64::from(result.series.interval_seconds);
    // The last point covers an unknown part of its interval.
    let whole = result.series.points.len().saturating_sub(1);
    let line = |name, class, count: fn(&Point) -> u64| {
        let rates = over_time(result).take(whole);
        let points = rates.map(|(at, point)| (at, per(count(point) as f64, interval))).collect();
        Line { name, class, points }
    };
    let mut lines = vec![line("acknowledged", "blue", |point| point.acked)];
    if whole == 0 && result.measured.records.acked > 0 {
        lines[0].points.push((result.measured.seconds, result.measured.records_per_sec));
    }
    if result.series.points.iter().any(|point| point.failed > 0) {
        lines.push(line("failed", "red", |point| point.failed));
    }
    chart::lines("Records/s over time", Unit::Seconds, Unit::Count, lines)
}

fn latency(result: &RunResult) -> Markup {
    let lines = PERCENTILES.map(|(name, class, share)| {
        let busy = over_time(result).filter(|(_, point)| point.latency_us.count() > 0);
        let points = busy.map(|(at, it)| (at, it.latency_us.quantile(share) as f64)).collect();
        Line { name, class, points }
    });
    chart::lines("Latency over time", Unit::Seconds, Unit::LogMicros, lines.into())
}

/// Each point with the middle of its interval.
fn over_time(result: &RunResult) -> impl Iterator<Item = (f64, &Point)> {
    let interval = f64::from(result.series.interval_seconds);
    result.series.points.iter().enumerate().map(move |(n, it)| ((n as f64 + 0.5) * interval, it))
}

fn brokers(result: &RunResult) -> Markup {
    let chart = |title, unit, value: fn(&BrokerLoad) -> f64| {
        let bar = |broker: &BrokerLoad| Bar {
            label: broker.id.to_string(),
            name: format!("broker {}", broker.id),
            value: value(broker),
        };
        chart::bars(title, unit, &result.brokers.iter().map(bar).collect::<Vec<_>>())
    };
    html! {
        (chart("Records by broker", Unit::Count, |broker| broker.acked as f64))
        (chart("Mean latency by broker", Unit::Micros, |broker| broker.mean_latency_us))
    }
}

fn partitions(result: &RunResult) -> Markup {
    let mut partitions: Vec<_> = result.partitions.iter().collect();
    let mut title = "Records by partition".to_owned();
    let stride = partitions.len().div_ceil(MAX_BARS).max(1);
    if stride > 1 {
        partitions.sort_by_key(|partition| Reverse(partition.acked));
        title += &format!(", busiest first, one in {stride}");
    }
    let bars = partitions.into_iter().step_by(stride).map(|it| Bar {
        label: it.partition.to_string(),
        name: format!("{}-{}", it.topic, it.partition),
        value: it.acked as f64,
    });
    chart::bars(&title, Unit::Count, &bars.collect::<Vec<_>>())
}
