//! Transaction protocols V1 (KIP-98) and V2 (KIP-890) are never mixed.

use super::story::*;

const TELLING: [Api; 3] = [Api::Produce, Api::TxnOffsetCommit, Api::EndTxn];
const V1: [i16; 3] = [11, 4, 4];
const V2: [i16; 3] = [13, 5, 5];

/// Commits with offsets, and gives the versions of the requests that tell the protocols apart.
fn commit(story: &TransactionalStory, transaction: kring::Transaction) -> [i16; 3] {
    transaction.consumed(INPUT, 0, 0);
    story.wait(transaction.commit_with(&group())).unwrap();
    TELLING.map(|api| story.last_version(api))
}

#[test]
fn the_finalised_feature_picks_the_protocol() {
    for (level, versions) in [(0, V1), (1, V1), (2, V2)] {
        let story = Story::protocol(level, cluster(), |config| config);
        assert_eq!(commit(&story, story.begin_with("a")), versions);
        assert_eq!(story.request_count(Api::AddOffsetsToTxn), u64::from(versions == V1));
    }
}

#[test]
fn a_broker_that_lacks_any_request_of_v2_is_spoken_to_in_v1() {
    for (api, newest) in TELLING.into_iter().zip(V1) {
        let sim = Sim::new(cluster());
        sim.limit_versions(api, 0..=newest).unwrap();
        let story = Story::transacting(sim, |config| config);
        assert_eq!(commit(&story, story.begin_with("a")), V1, "{api:?}");
    }
}

#[test]
fn the_protocol_changes_only_between_transactions() {
    for ((from, before), (to, after)) in [((1, V1), (2, V2)), ((2, V2), (1, V1))] {
        let story = Story::protocol(from, cluster(), |config| config);
        let open = story.begin_with("a");
        story.set_transaction_version(to).unwrap();
        story.disconnect_broker(0).unwrap();
        story.wait(story.add(&open, 0, "b")).unwrap();
        assert_eq!(commit(&story, open), before);
        assert_eq!(commit(&story, story.begin_with("c")), after);
        assert_eq!(story.visible(0), ["a", "b", "c"]);
        assert_eq!(story.batch_sequences(0), [(0, 0), (0, 1), (1, 0)]);
    }
}

#[test]
fn sequences_go_on_across_v1_transactions_and_start_again_with_each_of_v2() {
    let batch_sequences = [[(0, 0), (0, 1), (0, 2)], [(0, 0), (1, 0), (2, 0)]];
    for (story, batch_sequences) in
        both_protocols_with(|config| config.shards(2)).zip(batch_sequences)
    {
        for value in ["a", "b", "c"] {
            let transaction = story.begin();
            story.add(&transaction, 1, value);
            story.wait(transaction.commit()).unwrap();
        }
        assert_eq!(story.batch_sequences(1), batch_sequences);
    }
}

#[test]
fn the_new_producer_id_at_epoch_overflow_is_adopted_even_if_its_reply_is_lost() {
    for lost_replies in [0, 1] {
        let story = Story::protocol(2, cluster().first_epoch(32_765), |config| config);
        story.commit_one("a");
        story.inject_times(lost_replies, Fault::new(Api::EndTxn, Effect::DropReply));
        story.commit_one("b");
        story.commit_one("c");
        assert_eq!(story.visible(0), ["a", "b", "c"]);
        assert_eq!(story.batch_sequences(0), [(32_765, 0), (32_766, 0), (0, 0)]);
    }
}

#[test]
fn sequences_that_reach_their_new_shard_after_a_new_epoch_are_not_used() {
    let configure = |config: Config| config.shards(2).delivery_timeout(secs(10));
    let story = TransactionalStory::protocol(1, cluster(), configure);
    let send = |value| {
        let transaction = story.begin();
        story.add(&transaction, 1, value);
        story.wait(transaction.commit())
    };
    // The first transaction is spread, so the second shard writes partition 1. The others are small.
    send("a").unwrap();
    story.stall(0, 1, secs(30));
    assert_eq!(aborted(send("waits for its sequences")).kind(), ErrorKind::TimedOut);
    send("b").unwrap();
    story.run_for(secs(30));
    send("c").unwrap();
    assert_eq!(story.visible(1), ["a", "b", "c"]);
    assert_eq!(story.batch_sequences(1), [(0, 0), (1, 0), (1, 1)]);
}
