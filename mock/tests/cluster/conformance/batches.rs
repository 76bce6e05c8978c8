//! What a leader accepts.

use kafka_protocol::records::Record;

use super::requests::*;
use super::{Broker, unique};

pub fn sequences_are_checked(broker: &mut Broker) {
    let topic = broker.topic(&[]);
    let (id, _) = broker.init(&init(None, ANONYMOUS)).unwrap();
    let last = i32::MAX;
    // Each step is an epoch, a sequence and a number of records.
    for (what, (epoch, sequence, count), answer) in [
        ("any first sequence", (0, last - 3, 2), Ok(0)),
        ("a gap", (0, last, 1), Err(45)),
        ("a batch that straddles the wrap", (0, last - 1, 3), Ok(2)),
        ("the next after the wrap", (0, 1, 1), Ok(5)),
        ("a retry", (0, last - 1, 3), Ok(2)),
        ("a part of an earlier batch", (0, last - 1, 1), Err(45)),
        ("a fourth batch", (0, 2, 1), Ok(6)),
        ("a fifth", (0, 3, 1), Ok(7)),
        ("a retry of the fifth last", (0, last - 3, 2), Ok(0)),
        ("a sixth", (0, 4, 1), Ok(8)),
        ("a retry of the sixth last", (0, last - 3, 2), Err(45)),
        ("a new epoch that carries on", (1, 5, 1), Err(45)),
        ("a new epoch from 0", (1, 0, 1), Ok(9)),
        ("a retry under the old epoch", (0, 4, 1), Err(47)),
    ] {
        let request = Batch::new((id, epoch), sequence, &vec![what; count]).to(&topic, 0);
        broker.expect(what, answer, |it| it.produce(11, &request));
    }
    broker.expect("the end", Ok(10), |it| it.offset(&topic, -1, false));
    broker.expect("the producer's state", vec![(id, 1, 0)], |it| {
        let reply = it.client.call(0, &describe_producers(&topic, 0));
        let producers = reply.topics[0].partitions[0].active_producers.iter();
        producers.map(|it| (it.producer_id.0, it.producer_epoch, it.last_sequence)).collect()
    });
}

pub fn bad_batches_are_refused(broker: &mut Broker) {
    let topic = broker.topic(&[("max.message.bytes", "1000")]);
    let good = || Batch::plain(&["a", "b"]);
    let counted = |count: i32| {
        good()
            .patched(Batch::COUNT, &count.to_be_bytes())
            .patched(Batch::LAST_OFFSET_DELTA, &(count - 1).to_be_bytes())
    };
    let mut damaged = good();
    damaged.0[Batch::RECORDS + 6] ^= 1;
    for (what, batch, code) in [
        ("a wrong CRC", damaged, 2),
        ("a base offset", good().patched(7, &[1]), 87),
        ("two batches", Batch(good().0.repeat(2)), 87),
        ("no batch", Batch(Vec::new()), 87),
        ("half a batch", Batch(good().0[..40].to_vec()), 87),
        ("a count that disagrees with the last offset", good().patched(Batch::COUNT + 3, &[3]), 87),
        ("more records than counted", counted(1), 87),
        ("fewer records than counted", counted(3), 87),
        ("a control batch", good().patched(Batch::ATTRIBUTES, &[0x20]), 87),
        ("a producer id with no sequence", Batch::new((1, 0), -1, &["a"]), 87),
        ("a transaction with no id", Batch::transactional((1, 0), 0, &["a"]), 53),
        ("too large", Batch::plain(&[&"a".repeat(1000)]), 10),
        ("a time far ahead", good().patched(Batch::BASE_TIMESTAMP, &[1]), 32),
        ("gzip that is not", good().compressed(1, <[u8]>::to_vec), -1),
        ("snappy that is not", good().compressed(2, <[u8]>::to_vec), -1),
        ("lz4 that is not", good().compressed(3, <[u8]>::to_vec), -1),
        ("zstd that is not", good().compressed(4, <[u8]>::to_vec), -1),
    ] {
        broker.expect(what, Err(code), |it| it.produce(11, &batch.to(&topic, 0)));
    }
    let mut by_id = good().to(&topic, 0);
    by_id.topic_data[0].topic_id = u128::MAX.to_be_bytes().to_vec().try_into().unwrap();
    let compacted = broker.topic(&[("cleanup.policy", "compact")]);
    for (what, version, request, code) in [
        ("acks=2", 11, good().to(&topic, 0).with_acks(2), 21),
        ("a missing partition", 11, good().to(&topic, 2), 3),
        ("a missing topic", 11, good().to(&unique(), 0), 3),
        ("an unknown topic id", 13, by_id, 100),
        ("no key on a compacted topic", 11, good().to(&compacted, 0), 87),
        ("zstd before its time", 6, good().compressed(4, <[u8]>::to_vec).to(&topic, 0), 76),
    ] {
        broker.expect(what, Err(code), |it| it.produce(version, &request));
    }
    broker.expect("a good batch", Ok(0), |it| it.produce(11, &good().to(&topic, 0)));
}

pub fn refused_records_are_named(broker: &mut Broker) {
    let (plain, compacted) = (broker.topic(&[]), broker.topic(&[("cleanup.policy", "compact")]));
    let values = ["a", "b", "c", "d"];
    let batch = |edit: fn(&mut Record)| Batch::edited(ANONYMOUS, -1, &values, edit);
    let two_keys = batch(|it| it.key = (it.offset % 2 == 0).then(|| "key".into()));
    let one_ahead = batch(|it| it.timestamp += if it.offset == 2 { 1 << 30 } else { 0 });
    for (what, request, answer) in [
        ("records with no key", two_keys.to(&compacted, 0), (87, vec![1, 3])),
        ("a record far ahead", one_ahead.clone().to(&plain, 0), (32, vec![2])),
        ("both faults", one_ahead.to(&compacted, 0), (87, vec![0, 1, 2, 3])),
    ] {
        broker.expect(what, answer, |it| {
            let found = &it.client.call(11, &request).responses[0].partition_responses[0];
            (found.error_code, found.record_errors.iter().map(|it| it.batch_index).collect())
        });
    }
}

pub fn acks_0_gets_no_reply(broker: &mut Broker) {
    let topic = broker.topic(&[]);
    broker.client.send(11, &Batch::plain(&["a"]).to(&topic, 0).with_acks(0));
    broker
        .expect("the next write", Ok(1), |it| it.produce(11, &Batch::plain(&["b"]).to(&topic, 0)));
    broker.client.send(11, &Batch::plain(&["c"]).to(&topic, 2).with_acks(0));
    broker.expect("an error closes the connection", true, |it| it.client.is_closed());
}
