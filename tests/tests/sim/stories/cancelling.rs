//! Futures and handles that are dropped before their end.

use std::time::Duration;

use super::story::*;

/// Moments that between them fall in every step of a few round trips.
fn moments() -> impl Iterator<Item = Duration> {
    (0..40).map(|step| Duration::from_micros(step * 200))
}

#[test]
fn a_dropped_send_is_queued_whole_or_not_at_all() {
    let story = Story::with(|config| config.memory_budget(64 << 10));
    let value = "x".repeat(40_000);
    let mut admitted = 0;
    for moment in moments() {
        story.send(0, &value);
        let send = story.producer.send(story.record(0, &value));
        admitted += usize::from(story.wait_for(moment, send).is_some());
        story.flush();
    }
    assert!((1..40).contains(&admitted));
    assert_eq!(
        story.batch_sequences(0),
        Vec::from_iter((0..40 + admitted as i32).map(|next| (0, next)))
    );
}

#[test]
fn a_dropped_flush_leaves_its_failures_for_the_next() {
    let story = Story::new();
    story.inject_once(refuse(Api::Produce, Code::INVALID_RECORD).partition(0));
    story.pause_broker(1, secs(2)).unwrap();
    (0..2).for_each(|index| drop(story.send(index, "a")));
    assert!(story.wait_for(secs(1), story.producer.flush()).is_none());
    assert_eq!(story.wait(story.producer.flush()).unwrap_err().not_written, 1);
}

#[test]
fn a_dropped_connect_leaves_no_connection_and_fences_no_successor() {
    for moment in moments() {
        let sim = Sim::new(cluster());
        sim.wait_for(moment, sim.connect_transactional(sim.config(), ID));
        sim.run_for(secs(1));
        assert_eq!(sim.counters().open_connections, 0, "after {moment:?}");
        Story::transacting(sim, |config| config).assert_only_the_next_commits();
    }
}

#[test]
fn a_dropped_commit_runs_to_its_end_and_its_outcome_tells_it() {
    for story in both_protocols() {
        let mut dropped = 0;
        for (moment, value) in moments().zip(&numbered(0..40)) {
            let transaction = story.begin();
            story.add(&transaction, 0, value);
            let outcome = transaction.outcome();
            let result = story.wait_for(moment, transaction.commit());
            dropped += usize::from(result.is_none());
            result.unwrap_or_else(|| story.wait(outcome)).unwrap();
        }
        assert!((1..40).contains(&dropped));
        assert_eq!(story.visible(0), numbered(0..40));
    }
}

#[test]
fn each_outcome_tells_of_its_own_transaction_whatever_has_ended_since() {
    for story in both_protocols() {
        let outcomes = ["first", "aborted", "last"].map(|value| {
            let transaction = story.begin_with(value);
            let outcome = transaction.outcome();
            if value != "aborted" {
                drop(transaction.commit());
            }
            outcome
        });
        let results = outcomes.map(|outcome| story.wait(outcome).is_ok());
        assert_eq!(results, [true, false, true]);
        assert_eq!(story.visible(0), ["first", "last"]);
    }
}

#[test]
fn a_send_that_is_polled_again_panics_and_sends_nothing() {
    let story = Story::new();
    let mut sending = story.producer.send(story.record(0, "once"));
    story.wait(&mut sending).unwrap();
    let again = std::panic::AssertUnwindSafe(|| sending.wait());
    assert!(std::panic::catch_unwind(again).is_err());
    story.flush();
    assert_eq!(story.log(0), ["once"]);
}

#[test]
fn a_dropped_abort_or_transaction_never_commits() {
    for story in both_protocols() {
        for moment in moments() {
            let transaction = story.begin();
            story.add(&transaction, 0, "dropped");
            story.run_for(moment);
            drop(transaction);
            story.wait_for(moment, story.begin_with("aborted").abort());
        }
        story.assert_only_the_next_commits();
        assert!(story.log(0).contains(&"dropped".into()));
    }
}

#[test]
fn callers_of_begin_take_turns_and_one_that_leaves_blocks_nobody() {
    for story in both_protocols_with(|config| config.admission_timeout(secs(5))) {
        let open = story.begin_with("a");
        let busy = story.after(secs(5), story.producer.begin());
        assert!(matches!(busy, Err(CommitError::Busy { .. })), "{busy:?}");
        let (mut first, mut second) = (story.producer.begin(), story.producer.begin());
        assert!(story.wait_for(secs(1), &mut first).is_none());
        story.wait(open.commit()).unwrap();
        assert!(story.wait_for(secs(1), &mut second).is_none());
        drop(first);
        drop(story.promptly(second).unwrap());
    }
}

#[test]
fn a_lane_that_outlives_its_transaction_cannot_write_into_the_next() {
    for story in both_protocols() {
        let transaction = story.begin();
        let lane = transaction.lane();
        story.wait(transaction.abort()).unwrap();
        let next = story.begin_with("a");
        assert_eq!(lane.try_send(story.record(0, "late")).unwrap_err().kind(), ErrorKind::Closed);
        story.wait(next.commit()).unwrap();
        assert_eq!(story.log(0), ["a"]);
    }
}
