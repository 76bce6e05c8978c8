//! When metrics are pushed to a cluster that subscribes (KIP-714).

use std::time::Duration;

use super::story::*;

const INTERVAL: Duration = secs(10);

fn subscribed(prefixes: &[&str], configure: impl FnOnce(Config) -> Config) -> Story {
    let sim = Sim::new(cluster());
    sim.subscribe_to_metrics(prefixes, INTERVAL);
    Story::on(sim, configure)
}

impl Story {
    /// How often it asks for the subscription and pushes, in so many intervals from now.
    fn telemetry_in(&self, intervals: u32) -> [u64; 2] {
        let counts = || {
            [Api::GetTelemetrySubscriptions, Api::PushTelemetry].map(|api| self.request_count(api))
        };
        let before = counts();
        self.run_for(INTERVAL * intervals);
        [0, 1].map(|at| counts()[at] - before[at])
    }
}

#[test]
fn nothing_is_pushed_unless_the_cluster_and_the_configuration_want_it() {
    let without_receiver = Story::new();
    assert_eq!(without_receiver.telemetry_in(10), [0, 0]);
    let refusing = subscribed(&["*"], |it| it.set("enable.metrics.push", "false").unwrap());
    refusing.run_for(INTERVAL * 10);
    assert_eq!(refusing.request_count(Api::GetTelemetrySubscriptions), 0);
    assert_eq!(refusing.counters().open_connections, without_receiver.counters().open_connections);

    let it = subscribed(&[], |config| config);
    it.run_for(secs(1));
    assert_eq!(it.telemetry_in(10), [10, 0]);
    it.subscribe_to_metrics(&["*"], INTERVAL);
    assert!(matches!(it.telemetry_in(10), [1, 7..=8]));
}

#[test]
fn pushes_are_never_closer_than_the_interval_and_follow_a_new_subscription() {
    let it = subscribed(&["org.apache.kafka.producer."], |config| config);
    it.run_for(secs(1));
    assert!(matches!(it.telemetry_in(10), [0, 9..=10]));
    it.subscribe_to_metrics(&["*"], INTERVAL * 2);
    assert!(matches!(it.telemetry_in(21), [1, 9..=11]));
    let times = Vec::from_iter(it.requests_of(Api::PushTelemetry).iter().map(|it| it.at));
    assert!(times.windows(2).all(|pair| pair[1] - pair[0] >= INTERVAL), "{times:?}");
}

#[test]
fn no_answer_to_a_push_harms_a_record_or_makes_a_flood() {
    use Effect::{Close, Error, HoldRequest};
    for api in [Api::GetTelemetrySubscriptions, Api::PushTelemetry] {
        for (effect, goes_on) in [
            (Close, true),
            (HoldRequest, true),
            (Error(89), true),
            (Error(117), true),
            (Error(118), true),
            (Error(42), false),
            (Error(87), false),
        ] {
            let it = subscribed(&["*"], |config| config);
            it.subscribe_to_metrics(&["*"], INTERVAL);
            it.inject_always(Fault::new(api, effect));
            assert!(it.telemetry_in(40).iter().all(|count| *count <= 41), "{api:?} {effect:?}");
            it.promptly(it.send(0, "a")).unwrap();
            it.clear_faults();
            assert_eq!(it.telemetry_in(40)[1] > 1, goes_on, "{api:?} {effect:?}");
        }
    }
}

#[test]
fn a_close_pushes_once_more_and_waits_a_second_for_that_at_most() {
    for (is_answered, timeout, wait) in [(true, 60, 0), (false, 60, 1), (false, 0, 0)] {
        let it = subscribed(&["*"], |config| config);
        it.run_for(secs(1));
        if !is_answered {
            it.inject(Fault::new(Api::PushTelemetry, Effect::HoldRequest));
        }
        it.after(secs(wait), it.producer.close(secs(timeout))).unwrap();
        assert_eq!(it.request_count(Api::PushTelemetry), u64::from(timeout > 0));
    }
}
