//! What a flush waits for, and which failures it reports to whom.

use kring::{Flush, Undelivered};

use super::story::*;

/// Partition 1 refuses every record.
fn half_denied() -> Story {
    let story = Story::new();
    story.inject_always(refuse(Api::Produce, Code::TOPIC_AUTHORIZATION_FAILED).partition(1));
    story
}

fn count(report: Result<(), Undelivered>) -> u64 {
    report.map_or_else(|failed| failed.not_written + failed.maybe_written, |()| 0)
}

fn failed(story: &Story, flush: Flush) -> u64 {
    count(story.wait(flush))
}

#[test]
fn a_flush_waits_for_what_came_before_it_and_for_nothing_after() {
    let story = Story::new();
    story.pause_broker(0, secs(1)).unwrap();
    story.pause_broker(1, secs(9)).unwrap();
    let (before, flush) = (story.send(0, "a"), story.producer.flush());
    let later = story.send(1, "b");
    story.after(secs(1), flush).unwrap();
    assert_eq!((before.try_wait().is_some(), later.try_wait().is_some()), (true, false));
}

#[test]
fn a_flush_reports_each_failure_once_though_its_receipt_was_dropped() {
    let story = Story::new();
    story.inject_once(refuse(Api::Produce, Code::TOPIC_AUTHORIZATION_FAILED));
    story.inject_once(run_then_refuse(Api::Produce, Code::UNKNOWN_SERVER_ERROR));
    story.send_all(0, &numbered(0..2));
    story.run_for(secs(1));
    story.send(0, "in doubt");
    let overlapping = [story.producer.flush(), story.producer.flush()];
    for flush in overlapping {
        let report = story.wait(flush).unwrap_err();
        let found = (report.not_written, report.maybe_written, report.cause.kind());
        assert_eq!(found, (2, 1, ErrorKind::Authorization));
    }
    story.send(0, "fine");
    story.flush();
}

#[test]
fn a_flush_that_is_looked_at_again_leaves_later_failures_to_the_next() {
    let story = Story::new();
    let mut first = story.producer.flush();
    assert_eq!(first.try_wait(), Some(Ok(())));
    story.inject_once(refuse(Api::Produce, Code::INVALID_RECORD));
    story.failure(story.send(0, "a"));
    assert_eq!(first.try_wait(), Some(Ok(())));
    assert_eq!(story.wait(story.producer.flush()).unwrap_err().not_written, 1);
}

#[test]
fn a_lanes_flush_tells_of_its_own_records_only() {
    let story = Story::new();
    let (sound, failing) = (story.producer.lane(), story.producer.lane());
    story.inject_once(refuse(Api::Produce, Code::INVALID_RECORD).partition(1));
    sound.try_send(story.record(0, "a")).unwrap();
    failing.try_send(story.record(1, "b")).unwrap();
    assert_eq!(story.wait(failing.flush()).unwrap_err().not_written, 1);
    story.wait(sound.flush()).unwrap();
    assert_eq!(story.wait(story.producer.flush()).unwrap_err().not_written, 1);
}

#[test]
fn flushes_that_are_awaited_later_each_report_their_own_records() {
    let story = half_denied();
    let flushes = [0, 1, 0, 1, 1].map(|partition| {
        story.send(partition, "a");
        story.producer.flush()
    });
    story.run_for(secs(1));
    assert_eq!(flushes.map(|flush| failed(&story, flush)), [0, 1, 0, 1, 1]);
}

#[test]
fn a_flush_reports_no_later_record_of_the_same_batch() {
    let story = half_denied();
    let flushes = [2, 3].map(|records| {
        story.send_all(1, &numbered(0..records));
        story.producer.flush()
    });
    story.send(1, "last");
    assert_eq!(flushes.map(|flush| failed(&story, flush)), [2, 3]);
    assert_eq!(failed(&story, story.producer.flush()), 1);
    assert_eq!(story.request_count(Api::Produce), 1);
}

#[test]
fn flushes_that_are_awaited_in_reverse_both_tell_of_a_failure_before_them() {
    let story = half_denied();
    let [earlier, later] = [1, 0].map(|partition| {
        story.send(partition, "a");
        story.producer.flush()
    });
    assert_eq!([later, earlier].map(|flush| failed(&story, flush)), [1, 1]);
    assert_eq!(failed(&story, story.producer.flush()), 0);
}

#[test]
fn one_clones_flush_hides_nothing_from_anothers_flush_or_close() {
    let story = half_denied();
    let (other, closer) = (story.producer.clone(), story.producer.clone());
    story.send(1, "a");
    for handle in [&other, &story.producer] {
        assert_eq!([(); 2].map(|()| failed(&story, handle.flush())), [1, 0]);
    }
    assert_eq!(count(story.wait(closer.close(secs(1)))), 1);
}

#[test]
fn a_new_clone_starts_with_the_failures_that_nobody_has_reported() {
    let story = half_denied();
    story.failure(story.send(1, "reported"));
    assert_eq!(failed(&story, story.producer.clone().flush()), 1);
    story.send_all(1, &numbered(0..2));
    story.run_for(secs(1));
    assert_eq!(failed(&story, story.producer.clone().flush()), 2);
    assert_eq!(failed(&story, story.producer.clone().flush()), 0);
}

#[test]
fn clones_of_a_lane_each_report_its_failures() {
    let story = half_denied();
    let lane = story.producer.lane();
    let lanes = [lane.clone(), lane];
    lanes[0].try_send(story.record(1, "a")).unwrap();
    assert_eq!([1, 0, 0].map(|at| failed(&story, lanes[at].flush())), [1, 1, 0]);
}
