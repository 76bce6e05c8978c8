//! Both transaction protocols. The request's version chooses between them.

use kafka_protocol::messages::TxnOffsetCommitRequest;
use kafka_protocol::records::RecordBatchDecoder;

use super::requests::*;
use super::{Broker, TRANSIENT};

const COMMIT: bool = true;
const ABORT: bool = false;

/// A transactional id with a topic of its own.
struct Txn {
    id: String,
    topic: String,
}

impl Txn {
    fn new(broker: &mut Broker, timeout_ms: i32) -> (Txn, Identity) {
        let txn = Txn { id: broker.coordinated(1), topic: broker.topic(&[]) };
        let request = init(Some(&txn.id), ANONYMOUS).with_transaction_timeout_ms(timeout_ms);
        let identity = broker.init(&request).unwrap();
        (txn, identity)
    }

    fn init(&self, broker: &mut Broker, current: Identity) -> Result<Identity, i16> {
        broker.init(&init(Some(&self.id), current))
    }

    /// Adds partition 0.
    fn add(&self, broker: &mut Broker, identity: Identity) -> Result<(), i16> {
        let request = add_partitions(&self.id, identity, &self.topic, &[0]);
        broker.past(&TRANSIENT, |client| {
            let topics = client.call(3, &request).results_by_topic_v3_and_below;
            unless(topics[0].results_by_partition[0].partition_error_code, ())
        })
    }

    /// Writes one record to partition 0.
    fn write(
        &self,
        broker: &mut Broker,
        version: i16,
        identity: Identity,
        sequence: i32,
    ) -> Result<i64, i16> {
        let request = Batch::transactional(identity, sequence, &["a"]).to(&self.topic, 0);
        broker.produce(version, &request.with_transactional_id(Some(text(&self.id))))
    }

    fn end(
        &self,
        broker: &mut Broker,
        version: i16,
        identity: Identity,
        commit: bool,
    ) -> Result<Identity, i16> {
        broker.past(&TRANSIENT, |client| {
            let response = client.call(version, &end_txn(&self.id, identity, commit));
            unless(response.error_code, (response.producer_id.0, response.producer_epoch))
        })
    }

    /// Ends the transaction, then asks again, which succeeds only once the markers are written.
    fn finish(
        &self,
        broker: &mut Broker,
        version: i16,
        identity: Identity,
        commit: bool,
    ) -> Identity {
        self.end(broker, version, identity, commit).unwrap();
        self.end(broker, version, identity, commit).unwrap()
    }
}

pub fn v1_transactions_end_once(broker: &mut Broker) {
    let (txn, me) = Txn::new(broker, LONG_TIMEOUT_MS);
    let (id, _) = me;
    broker.expect("a commit of nothing", Err(48), |it| txn.end(it, 4, me, COMMIT));
    broker.expect("an abort of nothing", Err(48), |it| txn.end(it, 4, me, ABORT));
    broker.expect("a write before the add", Err(120), |it| txn.write(it, 11, me, 0));
    broker.expect("the same from an older client", Err(48), |it| txn.write(it, 10, me, 0));
    broker.expect("an add with another's id", Err(49), |it| txn.add(it, (id + 1, 0)));
    broker.expect("an add with another epoch", Err(90), |it| txn.add(it, (id, 1)));
    broker.expect("an add with a missing partition", vec![(0, 55), (2, 3)], |it| {
        let response = it.client.call(3, &add_partitions(&txn.id, me, &txn.topic, &[0, 2]));
        let answers = &response.results_by_topic_v3_and_below[0].results_by_partition;
        let mut codes: Vec<_> =
            answers.iter().map(|it| (it.partition_index, it.partition_error_code)).collect();
        codes.sort();
        codes
    });
    txn.add(broker, me).unwrap();
    broker.expect("a write", Ok(0), |it| txn.write(it, 11, me, 0));
    let outside = Batch::new(me, 1, &["a"]).to(&txn.topic, 0);
    broker.expect("a write outside the open transaction", Err(48), |it| it.produce(11, &outside));
    txn.finish(broker, 4, me, COMMIT);
    broker.expect("an abort after the commit", Err(48), |it| txn.end(it, 4, me, ABORT));
    broker.expect("a late write", Err(120), |it| txn.write(it, 11, me, 1));
    txn.add(broker, me).unwrap();
    broker.expect("sequences carry on", Ok(2), |it| txn.write(it, 11, me, 1));
    txn.finish(broker, 4, me, ABORT);
    broker.expect("a bump", Ok((id, 1)), |it| txn.init(it, me));
    broker.expect("its retry", Ok((id, 1)), |it| txn.init(it, me));
    broker.expect("a bump from an unknown epoch", Err(90), |it| txn.init(it, (id, 5)));
    broker.expect("half an identity", Err(42), |it| txn.init(it, (id, -1)));
    let patient = init(Some(&txn.id), ANONYMOUS).with_transaction_timeout_ms(900_001);
    broker.expect("too long a timeout", Err(50), |it| it.init(&patient));
}

pub fn v2_transactions_bump_the_epoch(broker: &mut Broker) {
    let (txn, (id, _)) = Txn::new(broker, LONG_TIMEOUT_MS);
    broker.expect("a commit of nothing", Err(48), |it| txn.end(it, 5, (id, 0), COMMIT));
    broker.expect("an abort of nothing", Ok((id, 1)), |it| txn.end(it, 5, (id, 0), ABORT));
    broker.expect("a first write not from 0", Err(45), |it| txn.write(it, 12, (id, 1), 3));
    broker.expect("a write with no add", Ok(0), |it| txn.write(it, 12, (id, 1), 0));
    broker.expect("an old abort while open", Err(90), |it| txn.end(it, 5, (id, 0), ABORT));
    broker.expect("a commit", Ok((id, 2)), |it| txn.end(it, 5, (id, 1), COMMIT));
    broker.expect("its retry", Ok((id, 2)), |it| txn.end(it, 5, (id, 1), COMMIT));
    broker.expect("its retry with the other verdict", Err(48), |it| txn.end(it, 5, (id, 1), ABORT));
    broker.expect("a commit of nothing more", Err(48), |it| txn.end(it, 5, (id, 2), COMMIT));
    broker.expect("two epochs behind", Err(90), |it| txn.end(it, 5, (id, 0), COMMIT));
    broker.expect("a late write", Err(47), |it| txn.write(it, 12, (id, 1), 1));
    broker.expect("a late add", Err(90), |it| txn.add(it, (id, 1)));
    broker.expect("sequences that carry on", Err(45), |it| txn.write(it, 12, (id, 2), 1));
    broker.expect("sequences that restart", Ok(2), |it| txn.write(it, 12, (id, 2), 0));
    txn.finish(broker, 5, (id, 2), ABORT);
    broker.expect("a bump", Ok((id, 4)), |it| txn.init(it, (id, 3)));
    broker.expect("an old abort after it", Err(90), |it| txn.end(it, 5, (id, 3), ABORT));
}

pub fn a_successor_fences(broker: &mut Broker) {
    let (txn, old) = Txn::new(broker, LONG_TIMEOUT_MS);
    txn.add(broker, old).unwrap();
    txn.write(broker, 11, old, 0).unwrap();
    let new = (old.0, 2);
    broker.expect("the successor", Ok(new), |it| txn.init(it, ANONYMOUS));
    broker.expect("the stable offset", Ok(2), |it| it.offset(&txn.topic, -1, true));
    broker.expect("a write", Err(47), |it| txn.write(it, 11, old, 1));
    broker.expect("an add", Err(90), |it| txn.add(it, old));
    broker.expect("a bump", Err(90), |it| txn.init(it, old));
    for (version, code) in [(1, 47), (4, 90), (5, 90)] {
        broker.expect("an abort", Err(code), |it| txn.end(it, version, old, ABORT));
    }
    txn.add(broker, new).unwrap();
    broker.expect("a bump while the successor works", Err(90), |it| txn.init(it, old));
    broker.expect("which has aborted that work", Err(90), |it| txn.end(it, 4, new, COMMIT));
}

pub fn a_transactional_id_is_described(broker: &mut Broker) {
    let (txn, (id, _)) = Txn::new(broker, LONG_TIMEOUT_MS);
    let describe = |broker: &mut Broker, name: &str| {
        broker.past(&TRANSIENT, |client| {
            let found = client.call(0, &describe_transaction(name)).transaction_states.remove(0);
            let state = found.transaction_state.to_string();
            unless(found.error_code, (state, found.producer_id.0, found.producer_epoch))
        })
    };
    let state = |name: &str, epoch| Ok((name.to_owned(), id, epoch));
    broker.expect("a new id", state("Empty", 0), |it| describe(it, &txn.id));
    txn.add(broker, (id, 0)).unwrap();
    broker.expect("an open transaction", state("Ongoing", 0), |it| describe(it, &txn.id));
    txn.finish(broker, 5, (id, 0), COMMIT);
    broker.expect("a commit", state("CompleteCommit", 1), |it| describe(it, &txn.id));
    txn.init(broker, ANONYMOUS).unwrap();
    broker.expect("a successor", state("Empty", 2), |it| describe(it, &txn.id));
    broker.expect("an unknown id", Err(105), |it| describe(it, "nobody has this id"));
}

pub fn a_timeout_aborts(broker: &mut Broker) {
    let (txn, me) = Txn::new(broker, 1);
    txn.add(broker, me).unwrap();
    let end = list_offsets(&txn.topic, 0, -1);
    let marker =
        broker.past(&[-1], |client| match client.call(6, &end).topics[0].partitions[0].offset {
            0 => Err(-1),
            end => Ok(end),
        });
    assert_eq!(marker, Ok(1));
    broker.expect("a write", Err(47), |it| txn.write(it, 11, me, 0));
    broker.expect("an add", Err(90), |it| txn.add(it, me));
    broker.expect("a V1 abort", Err(90), |it| txn.end(it, 4, me, ABORT));
    if broker.v2 {
        broker.expect("a V2 commit", Err(48), |it| txn.end(it, 5, me, COMMIT));
        broker.expect("a V2 abort", Ok((me.0, 1)), |it| txn.end(it, 5, me, ABORT));
    }
    let bumped = if broker.v2 { Ok((me.0, 1)) } else { Err(90) };
    broker.expect("a bump", bumped, |it| txn.init(it, me));
}

pub fn offsets_commit_with_their_transaction(broker: &mut Broker) {
    let (txn, me) = Txn::new(broker, LONG_TIMEOUT_MS);
    let group = broker.coordinated(0);
    let offset = |identity, offset| commit_offset(&txn.id, identity, &group, &txn.topic, offset);
    let send = |broker: &mut Broker, version, request: TxnOffsetCommitRequest| {
        broker.past(&TRANSIENT, |it| {
            unless(it.call(version, &request).topics[0].partitions[0].error_code, ())
        })
    };
    let committed = |broker: &mut Broker, passing: &[i16]| {
        broker.past(passing, |client| {
            let response =
                client.call(7, &fetch_offset(&group, &txn.topic).with_require_stable(true));
            unless(response.error_code, ())?;
            let answer = &response.topics[0].partitions[0];
            unless(answer.error_code, answer.committed_offset)
        })
    };
    broker.expect("before the add", Err(120), |it| send(it, 4, offset(me, 5)));
    broker.expect("the same from an older client", Err(48), |it| send(it, 3, offset(me, 5)));
    let add = add_offsets(&txn.id, me, &group);
    broker.past(&TRANSIENT, |it| unless(it.call(4, &add).error_code, ())).unwrap();
    let member = || offset(me, 5).with_generation_id(3).with_member_id("ghost".into());
    broker.expect("a member of no group", Err(22), |it| send(it, 4, member()));
    let missing = commit_offset(&txn.id, me, &group, &super::unique(), 5);
    broker.expect("a missing topic", Err(3), |it| send(it, 4, missing));
    let mut wordy = offset(me, 5);
    wordy.topics[0].partitions[0].committed_metadata = Some(text(&"a".repeat(4097)));
    broker.expect("too much metadata", Err(12), |it| send(it, 4, wordy));
    broker.expect("an offset", Ok(()), |it| send(it, 4, offset(me, 5)));
    broker.expect("a stranger to the group", Err(25), |it| send(it, 4, member()));
    broker.expect("while it is pending", Err(88), |it| committed(it, &[]));
    txn.finish(broker, 4, me, COMMIT);
    broker.expect("after the commit", Ok(5), |it| committed(it, &[88]));
    broker.expect("V2, with no add", Ok(()), |it| send(it, 5, offset(me, 9)));
    txn.finish(broker, 5, me, ABORT);
    broker.expect("after the abort", Ok(5), |it| committed(it, &[88]));
    broker.expect("the old epoch", Err(47), |it| send(it, 5, offset(me, 9)));
}

pub fn readers_skip_aborted_records(broker: &mut Broker) {
    let (txn, me) = Txn::new(broker, LONG_TIMEOUT_MS);
    for (sequence, verdict) in [(0, Some(COMMIT)), (1, Some(ABORT)), (2, None)] {
        txn.add(broker, me).unwrap();
        txn.write(broker, 11, me, sequence).unwrap();
        if let Some(commit) = verdict {
            txn.finish(broker, 4, me, commit);
        }
    }
    broker.expect("the stable offset", Ok(4), |it| it.offset(&txn.topic, -1, true));
    let data = &broker.client.call(12, &fetch(&txn.topic, 0)).responses[0].partitions[0];
    broker.expect("the bounds", (4, 5), |_| (data.last_stable_offset, data.high_watermark));
    let aborted =
        data.aborted_transactions.iter().flatten().map(|it| (it.producer_id.0, it.first_offset));
    broker.expect("the aborted transactions", vec![(me.0, 2)], |_| aborted.collect());
    let batches = RecordBatchDecoder::decode_all(&mut data.records.clone().unwrap()).unwrap();
    let keys =
        batches.iter().flat_map(|batch| &batch.records).map(|it| (it.offset, it.key.as_deref()));
    let [commit, abort] = [&[0, 0, 0, 1][..], &[0, 0, 0, 0]].map(Some);
    broker.expect(
        "records and markers",
        vec![(0, None), (1, commit), (2, None), (3, abort)],
        |_| keys.collect(),
    );
    txn.finish(broker, 4, me, ABORT);
}
