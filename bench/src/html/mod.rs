//! A result as one HTML file, which has no script and loads nothing.

mod axis;
mod chart;
mod figures;
mod tables;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::output::escaped;
use crate::result::{RunResult, Target};
use crate::units::{show_bytes, show_count, show_micros, show_rate};

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

pub fn render(result: &RunResult) -> String {
    let title = title(result);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            meta charset="utf-8";
            meta name="viewport" content="width=device-width, initial-scale=1";
            meta http-equiv="Content-Security-Policy" content=(POLICY);
            title { (title) }
            style { (PreEscaped(include_str!("style.css"))) }
            h1 { (title) }
            p.aside { (escaped(origin(result))) }
            @for text in warnings(result) { p.warning { (escaped(text)) } }
            dl { (headlines(result)) }
            (tables::capacity(result))
            div.figures { (figures::all(result)) }
            (tables::details(result))
        }
    };
    page.into_string() + "\n"
}

fn title(result: &RunResult) -> String {
    match (result.max_rate, &result.capacity) {
        (Some(rate), Some(capacity)) => {
            let goal = show_micros(capacity.goal_p99_us as f64);
            match rate > 0.0 {
                true => format!("Capacity: {} records/s with p99 within {goal}", show_rate(rate)),
                false => format!("Capacity: no rate kept p99 within {goal}"),
            }
        }
        _ => format!("Load: {} records/s", show_rate(result.measured.records_per_sec)),
    }
}

fn origin(result: &RunResult) -> String {
    let RunResult { version, io, workers, measured, .. } = result;
    let seconds = show_rate(measured.seconds);
    let mut origin = format!("kring-bench {version} on {io}, measured for {seconds} s");
    if workers.of > 1 {
        origin += &format!(" by {} of {} workers", workers.indexes.len(), workers.of);
    }
    origin
}

fn warnings(result: &RunResult) -> impl Iterator<Item = &str> {
    let unverified = result.verification.is_some_and(|found| !found.passed());
    [
        (result.target == Target::Mock, "The target was the built-in mock, not a Kafka cluster."),
        (result.interrupted, "The load was interrupted."),
        (result.measured.generator_behind, "The generator fell behind: latencies are overstated."),
        (result.measured.records.failed() > 0, "Records failed. The latencies leave them out."),
        (result.shortfall().is_some(), "Records were never sent. The latencies leave them out."),
        (unverified, "Verification failed."),
    ]
    .into_iter()
    .filter_map(|(applies, warning)| applies.then_some(warning))
    .chain(result.missed_goals.iter().map(String::as_str))
}

fn headlines(result: &RunResult) -> Markup {
    let measured = &result.measured;
    let latency = |share| show_micros(measured.latency_us.quantile(share) as f64);
    let headlines = [
        ("records/s", show_rate(measured.records_per_sec)),
        ("payload/s", show_bytes(measured.payload_bytes_per_sec)),
        ("p50", latency(0.5)),
        ("p99", latency(0.99)),
        ("p99.9", latency(0.999)),
        ("max", latency(1.0)),
        ("failed", show_count(measured.records.failed())),
    ];
    html! { @for (name, value) in headlines { div { dt { (name) } dd { (value) } } } }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::result::*;

    /// A capacity result with every section, and `text` wherever a string can be.
    fn full(text: &str) -> RunResult {
        let latency_us: Latency = (1..=1000).map(|n| (n * 10, 1)).collect();
        let step = |rate| Measurement {
            planned_rate: Some(rate),
            records_per_sec: rate,
            latency_us: latency_us.clone(),
            ..Measurement::default()
        };
        let point = Point { acked: 5, failed: 1, latency_us: latency_us.clone(), payload_bytes: 0 };
        let (resource, basis) = (Resource::Brokers, text.into());
        let needs = vec![Need { resource, amount: 3.0, extrapolated: true, basis }];
        let sizing = Sizing { target_rate: 9e3, headroom: 0.3, retention_seconds: None, needs };
        RunResult {
            version: text.into(),
            io: text.into(),
            config: [(text.into(), text.into())].into(),
            errors: [(text.into(), 1)].into(),
            measured: step(2000.0),
            steps: vec![step(2000.0), step(1000.0)],
            series: Series { interval_seconds: 1, points: vec![point; 3] },
            topics: vec![TopicDescription { name: text.into(), ..TopicDescription::default() }],
            brokers: vec![BrokerLoad { acked: 7, ..BrokerLoad::default() }],
            partitions: vec![PartitionLoad { topic: text.into(), ..PartitionLoad::default() }],
            missed_goals: vec![text.into()],
            max_rate: Some(2000.0),
            limited_by: Some(Limit::Quota),
            capacity: Some(Capacity {
                goal_p99_us: 10_000,
                confirmed: true,
                evidence: vec![text.into()],
                sizing: Some(sizing),
            }),
            ..RunResult::new()
        }
    }

    #[test]
    fn a_capacity_result_shows_its_answer_and_every_figure() {
        let page = render(&full("plain"));
        assert!(page.contains("<h1>Capacity: 2,000 records/s with p99 within 10 ms</h1>"));
        assert!(page.contains("Limited by a quota"));
        assert!(page.contains("<dt>p99</dt><dd>9.9 ms</dd>"));
        assert_eq!(page.matches("<svg").count(), 7);
    }

    #[test]
    fn markup_in_any_string_stays_text() {
        let page = render(&full("</title><script>\"&\0"));
        let shown = "&lt;/title&gt;&lt;script&gt;&quot;&amp;\\u{0}";
        assert_eq!(page, render(&full("PLAIN")).replace("PLAIN", shown));
    }

    #[test]
    fn empty_and_absurd_results_give_finite_drawings() {
        let mut absurd = full("plain");
        absurd.steps[0].planned_rate = Some(f64::MAX);
        absurd.steps[1].planned_rate = Some(f64::MIN);
        absurd.brokers[0].mean_latency_us = f64::MIN_POSITIVE;
        absurd.series.interval_seconds = 0;
        absurd.measured.latency_us = [(0, 1), (u64::MAX, 1)].into_iter().collect();
        for page in [render(&RunResult::new()), figures::all(&absurd).into_string()] {
            assert!(!page.contains("NaN") && !page.contains("inf"), "{page}");
        }
    }

    #[test]
    fn the_page_stays_small_with_many_partitions() {
        let mut result = full("plain");
        result.partitions = vec![PartitionLoad { acked: 1, ..PartitionLoad::default() }; 100_000];
        result.partitions[77_777].acked = 12_345;
        let page = render(&result);
        assert!(page.len() < 100_000 && page.contains("12,345"));
    }
}
