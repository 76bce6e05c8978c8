//! A producer that does I/O only while its caller polls it, and that ends when it is dropped.

use std::time::Duration;

use kring_tests::sim::LocalIo;

use super::story::*;

fn both_manners() -> impl Iterator<Item = Sim> {
    [LocalIo::Ring, LocalIo::Epoll].into_iter().map(|manner| {
        println!("as {manner:?}");
        let sim = Sim::new(cluster());
        sim.set_local(Some(manner));
        sim
    })
}

/// Stops polling for the span, as soon as the next poll is over.
fn poll_once_and_stall(sim: &Sim, span: Duration) {
    let polls = sim.turns();
    sim.run_until(|| sim.turns() > polls);
    sim.stall(0, 0, span);
}

#[test]
fn a_record_leaves_in_the_poll_that_follows_its_send() {
    for story in both_manners().map(|sim| Story::on(sim, |config| config)) {
        story.run_for(secs(1));
        let receipt = story.send(0, "a");
        poll_once_and_stall(&story, secs(2));
        story.run_for(millis(5));
        assert_eq!(story.log(0), ["a"]);
        assert!(receipt.try_wait().is_none());
    }
}

#[test]
fn a_reply_that_came_while_nobody_polled_counts_even_past_the_delivery_timeout() {
    let brief = |config: Config| config.request_timeout(secs(1)).delivery_timeout(secs(5));
    for story in both_manners().map(|sim| Story::on(sim, brief)) {
        story.run_for(secs(1));
        let (receipt, connects) = (story.send(0, "a"), story.connect_times().len());
        poll_once_and_stall(&story, secs(10));
        assert_eq!(story.after(secs(10), receipt).unwrap().offset, Some(0));
        story.write(0, "b");
        assert_eq!(story.connect_times().len(), connects);
    }
}

#[test]
fn a_drop_writes_records_that_linger() {
    for story in both_manners().map(|sim| Story::on(sim, |config| config.linger(secs(60)))) {
        let lingering = story.send(0, "a");
        story.run_for(secs(1));
        let unseen = story.send(1, "b");
        assert_eq!(story.log(0), NOTHING);

        story.drop_local(0);
        for receipt in [lingering, unseen] {
            assert_eq!(receipt.try_wait().unwrap().unwrap_err().fate, Fate::MaybeWritten);
        }
        story.run_for(millis(5));
        assert_eq!([story.log(0), story.log(1)], [["a"], ["b"]]);
    }
}

#[test]
fn a_drop_writes_records_that_wait_behind_a_request_in_flight() {
    for story in both_manners().map(|sim| Story::on(sim, |config| config)) {
        story.write(0, "a");
        story.send(0, "b");
        poll_once_and_stall(&story, secs(1));
        story.send(0, "c");
        story.drop_local(0);
        story.run_for(millis(5));
        assert_eq!(story.log(0), ["a", "b", "c"]);
    }
}

#[test]
fn a_drop_counts_replies_that_have_come_and_logs_how_many_records_failed() {
    for story in both_manners().map(|sim| Story::on(sim, |config| config)) {
        story.crash_broker(1).unwrap();
        story.run_for(secs(1));
        let answered = story.send(0, "a");
        poll_once_and_stall(&story, secs(1));
        story.run_for(millis(5));
        let (unsent, unanswered) = (story.send(1, "b"), story.send(2, "c"));
        drop(story.send(1, "unread"));

        assert_eq!(
            story.drop_local(0).unwrap().trim(),
            "records failed (2 not written, 1 in doubt): \
             the local producer was dropped without a close"
        );
        assert_eq!(answered.try_wait().unwrap().unwrap().offset, Some(0));
        assert_eq!(story.failure(unsent), (ErrorKind::Closed, Fate::NotWritten));
        assert_eq!(story.failure(unanswered), (ErrorKind::Closed, Fate::MaybeWritten));
    }
}

#[test]
fn a_drop_with_nothing_in_hand_logs_nothing() {
    for story in both_manners().map(|sim| Story::on(sim, |config| config)) {
        story.write(0, "a");
        assert_eq!(story.drop_local(0), None);
    }
}

#[test]
fn a_commit_that_is_in_flight_at_a_drop_may_have_committed() {
    for story in both_manners().map(|sim| Story::transacting(sim, |config| config)) {
        let commit = story.begin_with("a").commit();
        poll_once_and_stall(&story, secs(1));
        story.drop_local(0);
        let (cause, maybe_committed) = fatal(story.promptly(commit));
        assert_eq!((cause.kind(), maybe_committed), (ErrorKind::Closed, true));
        story.run_for(secs(1));
        assert_eq!(story.visible(0), ["a"]);
    }
}
