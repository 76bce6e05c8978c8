//! A cluster that is rebuilt under its old id, and gives out old producer ids again.

use super::story::*;

/// Under Produce 12 topics go by name, so nothing refuses a batch that was meant for the old one.
/// Under Metadata 9 they have no ids at all.
fn by_name_and_by_id() -> impl Iterator<Item = Story> {
    [(12, 12), (13, 12), (12, 9)].into_iter().map(|(produce, metadata)| up_to(produce, metadata))
}

fn up_to(produce: i16, metadata: i16) -> Story {
    let sim = Sim::new(cluster());
    sim.limit_versions(Api::Produce, 0..=produce).unwrap();
    sim.limit_versions(Api::Metadata, 0..=metadata).unwrap();
    Story::on(sim, |config| config)
}

/// Another producer takes the first id of the new cluster, and writes two batches.
fn newcomer_writes(story: &Story, topic: &str) {
    let newcomer = story.producer(story.config());
    let topic = newcomer.topic(topic).unwrap();
    for _ in 0..2 {
        let receipt = newcomer.try_send(Record::to(&topic).partition(0).value("new")).unwrap();
        story.wait(receipt).unwrap();
    }
}

#[test]
fn a_survivor_takes_a_new_producer_id_whether_or_not_it_saw_a_connection_break() {
    for idle in [0, 200] {
        for story in by_name_and_by_id() {
            story.write(0, "old");
            story.run_for(secs(idle));
            story.rebuild().unwrap();
            newcomer_writes(&story, ORDERS);
            assert_eq!(story.write(0, "survivor").offset, Some(2));
            assert_eq!(story.producer_ids(0), [1000, 1000, 1001]);
        }
    }
}

#[test]
fn a_survivors_first_record_for_another_topic_has_the_new_producer_id_too() {
    for story in by_name_and_by_id() {
        story.run_for(secs(200));
        story.rebuild().unwrap();
        newcomer_writes(&story, INPUT);
        let input = story.producer.topic(INPUT).unwrap();
        story.producer.try_send(Record::to(&input).partition(0).value("survivor")).unwrap();
        story.flush();
        assert_eq!(story.values(INPUT, 0), ["new", "new", "survivor"]);
    }
}

#[test]
fn a_look_up_from_just_before_the_rebuild_does_not_vouch_for_a_first_connection() {
    for story in by_name_and_by_id() {
        let survivor = story.producer(story.config());
        let topic = survivor.topic(ORDERS).unwrap();
        story.run_until(|| topic.partitions().is_some());
        story.rebuild().unwrap();
        // The second has the survivor's id.
        (0..2).for_each(|_| newcomer_writes(&story, ORDERS));
        let receipt = survivor.try_send(Record::to(&topic).partition(0).value("survivor")).unwrap();
        assert_eq!(story.wait(receipt).unwrap().offset, Some(4));
    }
}

#[test]
fn a_partition_keeps_its_producer_id_while_a_batch_is_in_flight_or_in_doubt() {
    let story = Story::with(|config| config.metadata_max_age(secs(1)));
    story.wait(story.producer.topic(INPUT).unwrap().ready()).unwrap();
    story.inject_once(Fault::new(Api::Produce, Effect::HoldReply));
    let doubtful = story.send(0, "a");
    story.run_until_faults_fire();
    story.delete_topic(INPUT).unwrap();
    story.run_until(|| story.request_count(Api::InitProducerId) == 2);
    let next = story.send(0, "b");
    assert_eq!(story.offsets_of(vec![doubtful, next]), [0, 1]);
    assert_eq!(story.producer_ids(0), [1000, 1001]);
}

#[test]
fn a_producer_whose_topics_are_all_there_keeps_its_id_through_new_connections() {
    let story = Story::new();
    for _ in 0..3 {
        story.write(0, "a");
        story.restart_brokers();
        story.run_for(secs(400));
    }
    assert_eq!(story.request_count(Api::InitProducerId), 1);
}

#[test]
fn without_topic_ids_only_a_broken_connection_costs_a_producer_id() {
    let story = up_to(12, 9);
    for _ in 0..3 {
        story.write(0, "a");
        story.run_for(secs(1000));
    }
    story.restart_brokers();
    story.write(0, "a");
    assert_eq!(story.producer_ids(0), [1000, 1000, 1000, 1001]);
}

#[test]
fn a_transactional_survivor_is_finished_and_never_initialises_again() {
    for story in both_protocols() {
        story.commit_one("old");
        story.rebuild().unwrap();
        let transaction = story.begin();
        story.add(&transaction, 0, "survivor");
        assert!(!fatal(story.wait(transaction.commit())).1);
        assert_eq!(story.request_count(Api::InitProducerId), 1);
    }
}
