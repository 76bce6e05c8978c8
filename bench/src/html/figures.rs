//! Which of a result's numbers each chart shows.

use std::cmp::Reverse;

use maud::{Markup, html};

use super::axis::Unit;
use super::chart::{self, Bar, Line};
use crate::result::{BrokerLoad, Latency, Measurement, Point, RunResult, SweepResult, per};

const MAX_BARS: usize = 200;
const PERCENTILES: [(&str, &str, f64); 3] =
    [("p50", "blue", 0.5), ("p99", "orange", 0.99), ("max", "grey", 1.0)];

pub fn all(result: &RunResult) -> Markup {
    let figures = [rate_latency, percentiles, throughput, latency, backlog, brokers, partitions];
    html! { @for figure in figures { (figure(result)) } }
}

pub fn sweep(sweep: &SweepResult) -> Markup {
    let chart = |title, unit, figure: &str| {
        let bars = (1..).zip(&sweep.combinations).filter_map(|(number, it): (u32, _)| {
            let value = it.figures.get(figure)?.median;
            Some(Bar { label: number.to_string(), name: it.values.join(" "), value })
        });
        chart::bars(title, unit, &Vec::from_iter(bars))
    };
    html! {
        (chart("Records/s by combination", Unit::Count, "records_per_sec"))
        (chart("p99 by combination", Unit::Micros, "p99_us"))
        (chart("End-to-end p99 by combination", Unit::Micros, "e2e_p99_us"))
        (chart("CPU ns per record by combination", Unit::Count, "cpu_ns_per_record"))
    }
}

fn rate_latency(result: &RunResult) -> Markup {
    let rate = |step: &Measurement| step.planned_rate.unwrap_or(step.records_per_sec);
    let is_own = |step: &&Measurement| step.trial.is_none_or(|it| it.more_producers.is_none());
    let mut steps: Vec<_> =
        result.steps.iter().filter(is_own).filter(|it| !it.latency_us.is_empty()).collect();
    steps.sort_by(|a, b| rate(a).total_cmp(&rate(b)));
    let line = |name, class, value: &dyn Fn(&Measurement) -> Option<f64>| {
        let points = steps.iter().filter_map(|step| Some((rate(step), value(step)?)));
        Line { name, class, points: points.collect() }
    };
    let latency = |step: &Measurement, share| step.latency_us.quantile(share) as f64;
    let shown = PERCENTILES.iter().filter(|(name, ..)| *name != "max" || result.capacity.is_none());
    let mut lines = Vec::from_iter(
        shown.map(|&(name, class, share)| line(name, class, &|step| Some(latency(step, share)))),
    );
    lines.push(line("end-to-end p99", "green", &|step| step.end_to_end_us(0.99)));
    lines.push(line("failed", "failure", &|step| {
        (!step.trial?.passed).then(|| latency(step, 0.99))
    }));
    if let Some((capacity, last)) = result.capacity.as_ref().zip(steps.last()) {
        let goals = [
            ("goal", "goal orange", Some(capacity.goal_p99_us)),
            ("end-to-end goal", "goal green", capacity.goal_e2e_p99_us),
        ];
        for (name, class, goal) in goals {
            let ends =
                goal.filter(|&us| us > 0).map(|us| [0.0, rate(last)].map(|x| (x, us as f64)));
            lines.push(Line { name, class, points: ends.into_iter().flatten().collect() });
        }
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
        curve(
            "end to end",
            "green",
            &result.measured.end_to_end_latency_us.clone().unwrap_or_default(),
        ),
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
    if result.measured.consumed.is_some() {
        lines.push(line("read", "green", |point| point.end_to_end_latency_us.count()));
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
    let reading = over_time(result).filter(|(_, point)| !point.end_to_end_latency_us.is_empty());
    let points =
        reading.map(|(at, it)| (at, it.end_to_end_latency_us.quantile(0.99) as f64)).collect();
    let lines = lines.into_iter().chain([Line { name: "end-to-end p99", class: "green", points }]);
    chart::lines("Latency over time", Unit::Seconds, Unit::LogMicros, lines.collect())
}

fn backlog(result: &RunResult) -> Markup {
    let is_whole = result.workers.indexes.len() == result.workers.of as usize;
    let Some(consumed) = result.measured.consumed.as_ref().filter(|_| is_whole) else {
        return Markup::default();
    };
    let half = f64::from(result.series.interval_seconds) / 2.0;
    let points = over_time(result).scan(0.0, |unread, (at, point)| {
        *unread += consumed.reads_of(point.acked) as f64 - point.fetched as f64;
        Some((at + half, f64::max(*unread, 0.0)))
    });
    let line = Line { name: "acknowledged but unread", class: "green", points: points.collect() };
    chart::lines("Backlog over time", Unit::Seconds, Unit::Count, vec![line])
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
