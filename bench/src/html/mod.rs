//! A result as one HTML file, which has no script and loads nothing.

mod axis;
mod chart;
mod figures;
mod tables;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::output::escaped;
use crate::result::{Limit, RunResult, SweepResult, Target, date};
use crate::units::{show_bytes, show_count, show_micros, show_rate};

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

pub fn render(result: &RunResult) -> String {
    let body = html! {
        p.aside { (escaped(origin(result))) }
        (provenance(result.started_at_ms, &result.cluster_id, &result.command))
        @for text in warnings(result) { p.warning { (escaped(text)) } }
        dl { (headlines(result)) }
        (tables::capacity(result))
        div.figures { (figures::all(result)) }
        (tables::details(result))
    };
    page(&title(result), body)
}

pub fn render_sweep(sweep: &SweepResult) -> String {
    let body = html! {
        p.aside { "kring-bench " (escaped(&sweep.version)) ", medians of each combination's runs" }
        (provenance(sweep.started_at_ms, &sweep.cluster_id, &sweep.command))
        (tables::sweep(sweep))
        div.figures { (figures::sweep(sweep)) }
        (tables::sweep_details(sweep))
    };
    page(&format!("Sweep of {}", escaped(sweep.varied.join(", "))), body)
}

fn page(title: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            meta charset="utf-8";
            meta name="viewport" content="width=device-width, initial-scale=1";
            meta http-equiv="Content-Security-Policy" content=(POLICY);
            title { (title) }
            style { (PreEscaped(include_str!("style.css"))) }
            h1 { (title) }
            (body)
        }
    };
    page.into_string() + "\n"
}

fn title(result: &RunResult) -> String {
    let (Some(rate), Some(capacity)) = (result.max_rate, &result.capacity) else {
        return format!("Load: {} records/s", show_rate(result.measured.records_per_sec));
    };
    let subject =
        if result.limited_by == Some(Limit::Inconclusive) { "Inconclusive" } else { "Capacity" };
    let rate = if rate > 0.0 { format!("{} records/s", show_rate(rate)) } else { "no rate".into() };
    format!("{subject}: {rate} {}", capacity.goals())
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

fn provenance(started_at_ms: u64, cluster_id: &Option<String>, command: &Option<String>) -> Markup {
    html! {
        p.aside { (date(started_at_ms)) @if let Some(id) = cluster_id { ", cluster " (escaped(id)) } }
        @if let Some(command) = command { pre { (escaped(command)) } }
    }
}

fn warnings(result: &RunResult) -> impl Iterator<Item = String> {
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
    .filter(|(applies, _)| *applies)
    .map(|(_, warning)| warning.to_owned())
    .chain(result.unread())
    .chain(result.overread())
    .chain(result.warnings())
    .chain(result.missed_goals.iter().cloned())
}

fn headlines(result: &RunResult) -> Markup {
    let measured = &result.measured;
    let latency = |share| show_micros(measured.latency_us.quantile(share) as f64);
    let mut headlines = vec![
        ("records/s", show_rate(measured.records_per_sec)),
        ("payload/s", show_bytes(measured.payload_bytes_per_sec)),
        ("p50", latency(0.5)),
        ("p99", latency(0.99)),
        ("p99.9", latency(0.999)),
        ("max", latency(1.0)),
        ("failed", show_count(measured.records.failed())),
    ];
    if let Some(consumed) = &measured.consumed {
        let end_to_end = |share| measured.end_to_end_us(share).map_or("-".into(), show_micros);
        headlines.extend([
            ("read/s", show_rate(consumed.per_sec)),
            ("end-to-end p50", end_to_end(0.5)),
            ("end-to-end p99", end_to_end(0.99)),
        ]);
    }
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
        let point =
            Point { acked: 5, failed: 1, latency_us: latency_us.clone(), ..Point::default() };
        let (resource, basis) = (Resource::Brokers, text.into());
        let needs = vec![Need { resource, amount: 3.0, extrapolated: true, basis }];
        let sizing = Sizing {
            target_rate: 9e3,
            headroom: 0.3,
            needs,
            notes: vec![text.into()],
            ..Sizing::default()
        };
        RunResult {
            version: text.into(),
            io: text.into(),
            cluster_id: Some(text.into()),
            command: Some(text.into()),
            workload_changes: vec![text.into()],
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
                ..Capacity::default()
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
    fn markup_in_a_sweep_stays_text() {
        let page = |text: &str| {
            let figures = [("records_per_sec".into(), Spread::default())].into();
            let (values, remarks) = (vec![text.into()], vec![text.into()]);
            render_sweep(&SweepResult {
                version: text.into(),
                command: Some(text.into()),
                config: [(text.into(), text.into())].into(),
                varied: vec![text.into()],
                combinations: vec![Combination {
                    values,
                    figures,
                    remarks,
                    ..Combination::default()
                }],
                ..SweepResult::default()
            })
        };
        assert_eq!(page("<b>\0"), page("PLAIN").replace("PLAIN", "&lt;b&gt;\\u{0}"));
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
