//! Topics that are forgotten, and used again.

use std::time::Duration;

use super::story::*;

const MAX_IDLE: Duration = secs(10);

fn forgetful(config: Config) -> Config {
    config.metadata_max_idle(MAX_IDLE)
}

/// Lets idle topics be forgotten, and gives the names of the others.
fn known_later<P>(story: &Story<P>) -> Vec<String> {
    story.run_for(MAX_IDLE * 2);
    let names = story.with_sender(0, |sender| {
        sender.metadata.iter().flat_map(|it| it.topics.values()).map(|it| it.name.clone()).collect()
    });
    names.unwrap()
}

fn send(story: &Story, value: &str) -> Receipt {
    let topic = story.producer.topic(INPUT).unwrap();
    story.producer.try_send(Record::to(&topic).partition(0).value(value)).unwrap()
}

#[test]
fn a_topic_that_comes_back_has_none_of_its_records_taken_for_repeats() {
    for (first_epoch, shards) in [(0, 1), (0, 3), (i16::MAX / 2 - 3, 2), (i16::MAX - 1, 1)] {
        let sim = Sim::new(cluster().first_epoch(first_epoch));
        let story = Story::on(sim, |config| forgetful(config).shards(shards));
        for (number, value) in numbered(0..6).iter().enumerate() {
            if number % 2 == 1 {
                // This partition raises its own epoch, which the next must be above.
                story.inject_once(refuse(Api::Produce, Code::INVALID_RECORD));
                story.failure(send(&story, "refused"));
            }
            story.wait(send(&story, value)).unwrap();
            story.write(0, value);
            assert_eq!(known_later(&story), [ORDERS]);
        }
        assert_eq!([story.values(INPUT, 0), story.log(0)], [numbered(0..6), numbered(0..6)]);
        assert!(first_epoch > 0 || story.request_count(Api::InitProducerId) == 1);
    }
}

#[test]
fn a_topic_is_kept_for_the_whole_idle_time_and_while_it_has_a_record() {
    let story = Story::with(forgetful);
    for value in numbered(0..5) {
        story.wait(send(&story, &value)).unwrap();
        story.run_for(MAX_IDLE - millis(100));
    }
    assert!(story.batches(INPUT, 0).unwrap().iter().all(|batch| batch.producer_epoch == 0));
    story.pause_broker(story.leader(INPUT, 0).unwrap().unwrap(), secs(25)).unwrap();
    let waiting = send(&story, "waiting");
    assert_eq!(known_later(&story), [ORDERS, INPUT]);
    story.wait(waiting).unwrap();
}

#[test]
fn a_topic_is_kept_once_it_has_stopped_or_a_batch_may_arrive_late() {
    let story = Story::with(|config| forgetful(config).stop_on_failure(true));
    story.inject_once(refuse(Api::Produce, Code::INVALID_RECORD));
    story.failure(send(&story, "refused"));
    assert_eq!(known_later(&story), [ORDERS, INPUT]);

    let story = Story::with(|config| forgetful(config).delivery_timeout(secs(1)));
    story.inject_once(Fault::new(Api::Produce, Effect::HoldRequest));
    assert_eq!(story.failure(send(&story, "late")).1, Fate::MaybeWritten);
    assert_eq!(known_later(&story), [ORDERS, INPUT]);
}

#[test]
fn a_transactions_topic_is_forgotten_only_under_a_later_epoch() {
    for story in both_protocols_with(forgetful) {
        for round in numbered(0..3) {
            let transaction = story.begin();
            for _ in 0..2 {
                let topic = story.producer.topic(INPUT).unwrap();
                transaction.try_send(Record::to(&topic).partition(0).value(&round)).unwrap();
                drop(topic);
                assert_eq!(known_later(&story), [ORDERS, INPUT]);
            }
            story.wait(transaction.commit()).unwrap();
            assert_eq!(known_later(&story), [ORDERS]);
            story.commit_one(&round);
        }
        assert_eq!(story.committed_values(INPUT, 0), ["0", "0", "1", "1", "2", "2"]);
        assert_eq!(story.visible(0), numbered(0..3));
    }
}
