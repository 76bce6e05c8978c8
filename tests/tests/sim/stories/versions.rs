//! Brokers that speak other versions than the newest.

use kring::Compression;

use super::story::*;

fn limited(api: Api, versions: std::ops::RangeInclusive<i16>) -> Sim {
    let sim = Sim::new(cluster());
    sim.limit_versions(api, versions).unwrap();
    sim
}

#[test]
fn a_broker_that_has_raised_its_minimum_versions_is_understood_or_named() {
    let sim = limited(Api::FindCoordinator, 6..=6);
    let error = sim.wait(sim.connect_transactional(sim.config(), ID)).unwrap_err();
    assert!(error.to_string().contains("FindCoordinator v6 to v6"), "{error}");

    let sim = limited(Api::FindCoordinator, 3..=6);
    for api in Api::ALL.iter().filter(|api| **api != Api::FindCoordinator) {
        sim.limit_versions(*api, *api.versions().end()..=i16::MAX).unwrap();
    }
    Story::transacting(sim, |config| config).assert_only_the_next_commits();
}

#[test]
fn api_versions_steps_down_to_what_the_broker_knows() {
    for newest in [0, 2, 3] {
        let story = Story::on(limited(Api::ApiVersions, 0..=newest), |config| config);
        story.write(0, "a");
        assert_eq!(story.last_version(Api::ApiVersions), newest);
    }
}

#[test]
fn api_versions_steps_down_for_a_broker_that_hangs_up_on_it_and_is_remembered() {
    let sim = Sim::new(cluster());
    sim.inject(Fault::new(Api::ApiVersions, Effect::Close));
    let story = Story::on(sim, |config| config);
    let versions = Vec::from_iter(story.requests_of(Api::ApiVersions).iter().map(|it| it.version));
    assert_eq!(versions, [4, 3, 3, 3, 3]);
}

#[test]
fn hang_ups_for_another_reason_do_not_cost_transaction_protocol_v2() {
    let sim = Sim::new(cluster());
    sim.inject(Fault::new(Api::ApiVersions, Effect::Close).times(2));
    let story = Story::transacting(sim, |config| config);
    story.commit_one("a");
    assert_eq!(story.last_version(Api::EndTxn), 5);
}

#[test]
fn topics_go_by_name_when_the_metadata_has_no_ids() {
    let story = Story::new();
    let input = story.producer.topic(INPUT).unwrap();
    let mut reply = story.intercept(Api::Metadata);
    let name = reply.frame.windows(INPUT.len()).position(|text| text == INPUT.as_bytes());
    reply.frame[name.unwrap() + INPUT.len()..][..16].fill(0);
    reply.send_on();
    story.wait(story.producer.try_send(Record::to(&input).value("a")).unwrap()).unwrap();
    assert_eq!(story.last_version(Api::Produce), 12);
}

#[test]
fn a_broker_that_restarts_with_other_versions_gets_the_same_batch_in_those() {
    let story = Story::with(|config| config.compression(Compression::Zstd));
    story.inject_once(Fault::new(Api::Produce, Effect::DropReply));
    let receipt = story.send(0, "a");
    story.run_until_faults_fire();
    story.limit_versions(Api::Produce, 0..=9).unwrap();
    assert_eq!(story.wait(receipt).unwrap().offset, Some(0));
    story.write(0, "b");
    assert_eq!(
        Vec::from_iter(story.requests_of(Api::Produce).iter().map(|it| it.version)),
        [13, 9, 9]
    );
    assert_eq!(story.batch_sequences(0), [(0, 0), (0, 1)]);
    assert!(story.batches(ORDERS, 0).unwrap().iter().all(|batch| batch.codec == 4));
}

#[test]
fn a_broker_that_is_too_old_is_named_and_nothing_is_turned_off_for_it() {
    let story = Story::on(limited(Api::Produce, 0..=6), |config| config);
    let error = story.promptly(story.send(0, "a")).unwrap_err();
    assert_eq!((error.cause.kind(), error.fate), (ErrorKind::UnsupportedVersion, Fate::NotWritten));
    assert!(error.to_string().contains("Kafka 2.1"), "{error}");

    let [old, no_ids] = [limited(Api::Metadata, 0..=4), Sim::new(cluster())];
    no_ids.withdraw(Api::InitProducerId);
    for (sim, words) in [(old, "Kafka 2.1"), (no_ids, "enable.idempotence=false")] {
        let error = sim.wait(sim.connect(sim.config())).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::UnsupportedVersion);
        assert!(error.to_string().contains(words), "{error}");
    }
}
