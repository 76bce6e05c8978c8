//! One seed picks topics that come and go among faults. Each record is still written once, in order.

use std::collections::BTreeMap;
use std::time::Duration;

use kring::Record;
use kring_mock::{Api, Cluster, Effect, Fault};
use kring_tests::sim::Sim;

use super::random::Random;

const NAMES: [&str; 4] = ["a", "b", "c", "d"];

#[test]
fn topics_that_are_forgotten_and_used_again_lose_and_repeat_nothing() {
    let epochs: usize = (0..200).map(play).sum();
    assert!(epochs > 2000, "topics came back only {epochs} times");
}

/// Gives how often a partition has gone on under another epoch.
fn play(seed: u64) -> usize {
    let random = Random::new(seed);
    let cluster = Cluster::builder().brokers(2).transaction_version(random.pick(&[1, 2]));
    let sim = Sim::seeded(NAMES.iter().fold(cluster, |it, name| it.topic(name, 2)), seed);
    let shards = random.in_range(1..4);
    let config = sim.config().shards(shards as usize).metadata_max_idle(random.millis(&[1, 100]));
    let transactional = random.one_in(2).then(|| sim.transactional(config.clone(), "id"));
    let plain = transactional.is_none().then(|| sim.producer(config));

    let mut sent = Vec::new();
    for round in 0..40 {
        let transaction = transactional.as_ref().map(|it| sim.wait(it.begin()).unwrap());
        for value in (0..random.in_range(1..4)).map(|number| format!("{round}.{number}")) {
            let (name, partition) = (random.pick(&NAMES), random.in_range(0..2));
            let topic = plain
                .iter()
                .map(|it| it.topic(name))
                .chain(transactional.iter().map(|it| it.topic(name)))
                .next();
            let topic = topic.unwrap().unwrap();
            let record = Record::to(&topic).partition(partition).value(&value);
            let receipt = match &transaction {
                Some(transaction) => transaction.try_send(record),
                None => plain.as_ref().unwrap().try_send(record),
            };
            sent.push(((name, partition), value, receipt.unwrap()));
            drop(topic);
            match random.in_range(0..12) {
                0 => sim.inject(Fault::new(Api::Produce, Effect::DropReply)),
                1 => sim.inject(
                    Fault::new(Api::Metadata, Effect::HoldReply)
                        .release_after(random.millis(&[200])),
                ),
                2 => sim.disconnect_broker(random.in_range(0..2) as i32).unwrap(),
                3 => sim.move_leader(name, partition, random.in_range(0..2) as i32).unwrap(),
                4 => sim.stall(0, random.in_range(0..shards) as usize, random.millis(&[50, 300])),
                _ => {}
            }
            sim.run_for(random.span(Duration::from_millis(300)));
        }
        transaction.into_iter().for_each(|transaction| sim.wait(transaction.commit()).unwrap());
    }
    let mut expected = BTreeMap::<_, Vec<_>>::new();
    for (place, value, receipt) in sent {
        let result = sim.wait(receipt);
        assert!(result.is_ok(), "seed {seed}: {result:?}");
        expected.entry(place).or_default().push(value);
    }
    sim.run_for(Duration::from_secs(1));
    let check = |((name, partition), values): ((&str, u32), Vec<String>)| {
        assert_eq!(sim.committed_values(name, partition), values, "seed {seed}");
        let batches = sim.batches(name, partition).unwrap();
        batches.chunk_by(|a, b| a.producer_epoch == b.producer_epoch).count() - 1
    };
    let epochs = expected.into_iter().map(check).sum();
    if plain.is_some() { epochs } else { 0 }
}
