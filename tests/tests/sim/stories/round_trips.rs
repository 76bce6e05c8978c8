//! How many round trips a transaction takes.

use std::time::Duration;

use super::pacing::{distant, set_link};
use super::story::*;

const ROUND_TRIP: Duration = millis(10);

fn story(version: i16, configure: impl FnOnce(Config) -> Config) -> TransactionalStory {
    let cluster = cluster().transaction_version(version).marker_delay(Duration::ZERO);
    Story::transacting(distant(cluster, ROUND_TRIP, Duration::ZERO), configure)
}

/// Commits so many back to back, and gives the mean time of the last half in round trips.
fn commit(story: &TransactionalStory, count: u32, has_offsets: bool) -> f64 {
    let mut start = story.now();
    for number in 0..count {
        if number == count / 2 {
            start = story.now();
        }
        let transaction = story.begin();
        story.add(&transaction, 0, "a");
        if has_offsets {
            transaction.consumed(INPUT, 0, number.into());
        }
        story.wait(transaction.commit_with(&group())).unwrap();
    }
    (story.now() - start).div_duration_f64(ROUND_TRIP * count / 2)
}

fn is_explicit(story: &TransactionalStory) -> bool {
    story.producer.stats().transactions.explicit_add
}

#[test]
fn one_stalled_end_does_not_hold_later_records_past_their_deadline() {
    let story = story(2, |config| config.delivery_timeout(millis(300)));
    story.inject_once(Fault::new(Api::EndTxn, Effect::HoldReply).release_after(secs(4)));
    let outcome = unknown(story.wait(story.begin_with("stalled").commit()));
    story.wait(outcome).unwrap();
    let transaction = story.begin();
    story.wait(story.add(&transaction, 0, "next")).unwrap();
    story.wait(transaction.commit()).unwrap();
}

#[test]
fn each_form_takes_no_more_round_trips_than_it_needs() {
    for (version, explicit_add, has_offsets, expected) in [
        (2, "auto", false, 2.),
        (2, "false", false, 2.),
        (2, "true", false, 3.),
        (2, "auto", true, 2.125),
        (2, "true", true, 3.125),
        (1, "auto", false, 3.),
        (1, "false", true, 4.),
    ] {
        let story = story(version, |it| it.set("kring.explicit.add", explicit_add).unwrap());
        let took = commit(&story, 20, has_offsets);
        assert!((expected..expected + 0.1).contains(&took), "{took} for {expected}");
        assert_eq!(is_explicit(&story), expected >= 3.);
    }
}

#[test]
fn a_brief_transaction_leaves_whole_and_one_that_awaits_its_record_is_not_held() {
    let story = story(2, |config| config.explicit_add(false));
    let round_trips = |awaits: bool| {
        let (start, transaction) = (story.now(), story.begin());
        let first = story.add(&transaction, 0, "a");
        if awaits {
            story.wait(first).unwrap();
        } else {
            story.run_for(ROUND_TRIP / 20);
            story.add(&transaction, 0, "b");
        }
        story.wait(transaction.commit()).unwrap();
        (story.now() - start).div_duration_f64(ROUND_TRIP)
    };
    for awaits in [false, true, false] {
        let took = [(); 2].map(|()| round_trips(awaits));
        assert!(took[1] < 2.1, "{took:?}");
    }
}

#[test]
fn the_add_is_explicit_for_as_long_as_markers_would_make_the_leader_sleep() {
    let story = story(2, |config| config);
    for (markers, expected) in [(0, false), (12, true), (0, false)] {
        story.set_marker_delay(millis(markers));
        set_link(&story, millis(4), Duration::ZERO);
        commit(&story, 300, false);
        assert_eq!(is_explicit(&story), expected, "with markers of {markers} ms");
    }
}

#[test]
fn beside_the_brokers_no_leader_is_made_to_sleep() {
    for (partitions, markers, count) in [(3, 0, 50), (1, 3, 500)] {
        let story = story(2, |config| config);
        story.set_marker_delay(millis(markers));
        set_link(&story, Duration::ZERO, millis(1));
        for _ in 0..count {
            assert!(is_explicit(&story), "with {partitions} leaders");
            let transaction = story.begin();
            (0..partitions).for_each(|partition| drop(story.add(&transaction, partition, "a")));
            story.wait(transaction.commit()).unwrap();
        }
    }
}

#[test]
fn the_form_of_add_follows_a_tenfold_change_of_delay() {
    let story = story(2, |config| config);
    story.set_marker_delay(millis(8));
    for (round_trip, expected) in [(4, true), (40, false), (4, true)] {
        set_link(&story, millis(round_trip), Duration::ZERO);
        commit(&story, 40, false);
        assert_eq!(is_explicit(&story), expected, "at {round_trip} ms");
    }
}

#[test]
fn a_leader_that_waits_for_markers_uses_up_no_retries() {
    let story = story(2, |config| config.retries(1));
    commit(&story, 4, false);
    assert!(!is_explicit(&story));
    story.set_marker_delay(secs(2));
    commit(&story, 2, false);
}

#[test]
fn a_slow_commit_does_not_change_the_form_of_add() {
    let story = story(2, |config| config);
    story.set_marker_delay(millis(15));
    commit(&story, 10, false);
    story.inject_once(Fault::new(Api::EndTxn, Effect::HoldRequest).release_after(secs(5)));
    commit(&story, 1, false);
    assert!(is_explicit(&story));
}

#[test]
fn one_slow_reply_leaves_no_lasting_slowdown() {
    let story = story(2, |config| config);
    commit(&story, 20, true);
    story.inject_once(Fault::new(Api::Produce, Effect::HoldReply).release_after(secs(5)));
    let took = commit(&story, 200, true);
    assert!(took < 2.25, "{took}");
}

#[test]
fn offsets_that_meet_a_busy_coordinator_come_to_wait_for_the_acknowledgements() {
    let story = story(2, |config| config);
    commit(&story, 10, true);
    for _ in 0..4 {
        story.inject_once(refuse(Api::TxnOffsetCommit, Code::CONCURRENT_TRANSACTIONS));
        commit(&story, 1, true);
    }
    let [soon, later] = [4, 600].map(|count| commit(&story, count, true));
    assert!(soon > 2.9 && later < 2.25, "{soon}, {later}");
}

#[test]
fn offsets_that_were_accepted_first_are_aborted_with_a_record_that_fails() {
    for version in 1..=2 {
        let story = story(version, |config| config);
        commit(&story, 4, true);
        story.set_broker_delay(0, secs(1)).unwrap();
        story.inject_once(refuse(Api::Produce, Code::INVALID_RECORD));
        let transaction = story.begin();
        story.add(&transaction, 0, "bad");
        transaction.consumed(INPUT, 0, 50);
        let cause = aborted(story.wait(transaction.commit_with(&group())));
        assert_eq!(cause.kind(), ErrorKind::InvalidRecord);
        assert_eq!(story.request_count(Api::TxnOffsetCommit), 5);
        assert_eq!(story.committed_offset(GROUP, INPUT, 0), Some(4));
    }
}
