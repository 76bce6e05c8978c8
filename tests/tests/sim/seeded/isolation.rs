//! One seed picks trouble that fills the budget. A sender with no part in it must not wait.

use std::time::Duration;

use kring::{Config, Partitioner, Producer, Record, Topic};
use kring_engine::protocol::Code;
use kring_mock::{Api, Cluster, Effect, Fault};
use kring_tests::sim::Sim;

use super::random::Random;

/// Broker `n` leads partition `n` of each. The last broker and partition never have trouble.
const BROKERS: u32 = 4;
const HEALTHY: &str = "healthy";
const TROUBLED: &str = "troubled";
const LONGEST_WAIT: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Trouble {
    Missing,
    Deleted,
    Refused,
    Leaderless,
    Paused,
    Crashed,
    Silent,
    NotPolled,
}

#[test]
fn a_sender_waits_only_for_a_cause_of_its_own() {
    use Trouble::*;
    for seed in 0..100 {
        let random = Random::new(seed);
        let all = [Missing, Deleted, Refused, Leaderless, Paused, Crashed, Silent, NotPolled];
        let mut troubles = vec![random.pick(&all), random.pick(&all)];
        troubles.dedup();
        println!("seed {seed}: {troubles:?}");
        play(seed, &random, &troubles);
    }
}

fn play(seed: u64, random: &Random, troubles: &[Trouble]) {
    let cluster = Cluster::builder().brokers(BROKERS).auto_create_topics(false);
    let sim = Sim::seeded(cluster.topic(HEALTHY, BROKERS).topic(TROUBLED, BROKERS), seed);
    for (name, index) in
        [HEALTHY, TROUBLED].iter().flat_map(|it| (0..BROKERS).map(move |n| (it, n)))
    {
        sim.move_leader(name, index, index as i32).unwrap();
    }
    // As with the defaults, no record takes over a sixty-fourth of it.
    let budget = random.pick(&[640 << 10, 1 << 20]);
    let by_first_byte = Partitioner::custom(|_, key, count| u32::from(key[0]) % count);
    // Metadata comes from a broker that has no trouble.
    let config = Config::new(sim.address(BROKERS as i32 - 1).unwrap())
        .memory_budget(budget)
        .shards(random.in_range(1..4) as usize)
        .linger(random.millis(&[0, 0, 5]))
        .partitioner(if random.one_in(4) { by_first_byte } else { Partitioner::Murmur2 });
    let producer = sim.producer(config);
    let [healthy, troubled] = [HEALTHY, TROUBLED].map(|name| producer.topic(name).unwrap());
    [&healthy, &troubled].into_iter().for_each(|topic| sim.wait(topic.ready()).unwrap());

    let (mut good, mut kept) = (Vec::from_iter(0..BROKERS), Vec::new());
    let value = vec![0; random.pick(&[100, 1000])];
    for (broker, trouble) in (0..).zip(troubles) {
        let node = broker as i32;
        let (topic, partition) = match trouble {
            Trouble::Missing => (producer.topic("missing").unwrap(), None),
            Trouble::Deleted => {
                (sim.delete_topic(TROUBLED).map(|()| troubled.clone()).unwrap(), None)
            }
            Trouble::Refused => {
                let refusal = Effect::Error(Code::NOT_ENOUGH_REPLICAS.0);
                sim.inject(Fault::new(Api::Produce, refusal).topic(TROUBLED).always());
                (troubled.clone(), None)
            }
            Trouble::Leaderless => {
                let _deleted = sim.move_leader(TROUBLED, broker, None);
                (troubled.clone(), Some(broker))
            }
            Trouble::Paused | Trouble::NotPolled => {
                sim.pause_broker(node, Duration::from_secs(20)).unwrap();
                (healthy.clone(), Some(broker))
            }
            Trouble::Crashed => {
                (sim.crash_broker(node).map(|()| healthy.clone()).unwrap(), Some(broker))
            }
            Trouble::Silent => {
                sim.silence(node);
                (healthy.clone(), Some(broker))
            }
        };
        good.retain(|index| topic.name() != HEALTHY || *index != broker);
        for _ in 0..random.in_range(1..5) {
            flood(&sim, random, &producer, (&topic, partition));
        }
        sim.run_for(Duration::from_millis(500));
        if *trouble == Trouble::NotPolled {
            kept.push(producer.send(Record::to(&healthy).partition(broker).value(&value)));
            assert!(sim.wait_for(Duration::from_millis(1), kept.last_mut().unwrap()).is_none());
        }
    }
    assert!(producer.stats().budget_used > budget / 2, "the trouble has not filled the budget");

    let lane = producer.lane();
    for _ in 0..budget / 1000 {
        let record = Record::to(&healthy).partition(random.pick(&good)).value(&value);
        let send = if random.one_in(2) { producer.send(record) } else { lane.send(record) };
        let receipt = sim.wait_for(LONGEST_WAIT, send).expect("the send waited").unwrap();
        if random.one_in(50) {
            sim.wait_for(LONGEST_WAIT, receipt).expect("the record waited").unwrap();
        }
    }
    assert!(producer.stats().budget_used <= budget);
    sim.wait(producer.close(Duration::ZERO)).unwrap_err();
}

/// Sends until the producer is closed, on a lane of its own or on the producer's.
fn flood(
    sim: &Sim,
    random: &Random,
    producer: &Producer,
    (topic, partition): (&Topic, Option<u32>),
) {
    let (producer, topic) = (producer.clone(), topic.clone());
    let (lane, has_key) = (random.one_in(2).then(|| producer.lane()), random.one_in(2));
    let value = vec![0; random.pick(&[100, 1000, 5000])];
    sim.spawn(async move {
        // Without metadata a custom partitioner admits only the keyless, so these come first.
        for number in 0_u32.. {
            let (key, record) = (number.to_le_bytes(), Record::to(&topic).value(&value));
            let record =
                if has_key && topic.partitions().is_some() { record.key(&key) } else { record };
            let record = partition.into_iter().fold(record, Record::partition);
            let send = match &lane {
                Some(lane) => lane.send(record),
                None => producer.send(record),
            };
            if send.await.is_err() {
                return;
            }
        }
    });
}
