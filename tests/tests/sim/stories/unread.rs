//! Failures that nobody waits for.

use kring_tests::sim::log::warnings;

use super::story::*;

fn denied() -> Fault {
    refuse(Api::Produce, Code::TOPIC_AUTHORIZATION_FAILED)
}

#[test]
fn failed_records_are_logged_if_their_receipts_are_dropped_unread_before_or_after() {
    let story = Story::new();
    story.inject_always(denied());
    let lines = warnings(|| {
        let [read, kept, dropped] = ["a", "b", "c"].map(|value| story.send(0, value));
        drop(dropped);
        story.failure(read);
        drop(kept);
        story.run_for(secs(2));
        story.failure(story.send(0, "read"));
    });
    assert!(
        matches!(&lines[..], [line] if line.contains("2 not written") && line.contains("denied")),
        "{lines:?}"
    );
}

#[test]
fn a_flood_of_unread_failures_makes_a_line_a_second_and_every_record_is_counted() {
    let story = Story::new();
    story.inject_always(denied());
    let lines = warnings(|| {
        for _ in 0..350 {
            story.send(0, "a");
            story.run_for(millis(10));
        }
        story.run_for(secs(1));
    });
    let count = |line: &String| line.split(['(', ' ']).find_map(|word| word.parse::<u32>().ok());
    assert_eq!((lines.len(), lines.iter().filter_map(count).sum()), (5, 350), "{lines:?}");
}

#[test]
fn a_dropped_commit_that_aborts_is_logged_and_reported_by_close() {
    for is_dropped_late in [false, true] {
        for story in both_protocols() {
            story.inject_once(denied());
            let lines = warnings(|| {
                let transaction = story.begin();
                let _receipt = story.add(&transaction, 0, "a");
                let commit = transaction.commit();
                story.run_for(secs(u64::from(is_dropped_late)));
                drop(commit);
                story.assert_only_the_next_commits();
            });
            assert_eq!(lines.iter().filter(|line| line.contains("a commit failed")).count(), 1);
            let error = story.wait(story.producer.close(secs(1))).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Aborted);
            assert_eq!(error.last_cause().map(Error::kind), Some(ErrorKind::Authorization));
        }
    }
}

#[test]
fn an_unknown_commit_whose_outcome_is_dropped_is_reported_by_close_if_it_aborts() {
    let story = Story::protocol(2, cluster(), |config| config.delivery_timeout(secs(10)));
    story.inject_always(Fault::new(Api::EndTxn, Effect::Close));
    drop(unknown(story.wait(story.begin_with("a").commit())));
    story.run_until(|| story.counters().aborts == 1);
    story.clear_faults();
    assert_eq!(story.wait(story.producer.close(secs(10))).unwrap_err().kind(), ErrorKind::Aborted);
}

#[test]
fn a_failure_that_was_read_and_an_abort_that_was_asked_for_are_not_reported_again() {
    for story in both_protocols() {
        story.inject_once(denied());
        let lines = warnings(|| {
            let transaction = story.begin();
            let (outcome, receipt) = (transaction.outcome(), story.add(&transaction, 0, "a"));
            drop(transaction.commit());
            aborted(story.wait(outcome));
            story.failure(receipt);
            story.add(&story.begin(), 0, "dropped with its transaction");
            story.wait(story.producer.close(secs(1))).unwrap();
        });
        assert_eq!(lines, NOTHING);
    }
}

#[test]
fn a_log_subscriber_that_panics_at_unread_failures_does_not_stop_the_close() {
    let story = Story::new();
    story.inject_always(denied());
    let panics = |_, line: String| assert!(!line.contains("dropped unread"));
    kring_tests::sim::log::listen(panics, || {
        for _ in 0..2 {
            drop(story.send(0, "a"));
            story.run_for(millis(100));
        }
        assert_eq!(story.wait(story.producer.close(secs(1))).unwrap_err().not_written, 2);
    });
}
