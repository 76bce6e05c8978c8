//! The exit of a process waits for its records. A wait that should not happen shows as a hang.

use std::cell::OnceCell;
use std::time::Duration;
use std::{process, thread};

use kring::{Config, Producer, Record, TransactionalProducer};
use kring_mock::{Api, Cluster, Effect, Fault};

use crate::fixture::{BRIEF, LONG, TOPIC, committed, numbers};
use crate::fork::in_forked_child;
use crate::program::{pause, run_program};
use crate::support::assert_mentions;

const COUNT: usize = 1000;
const STATUS: i32 = 7;

#[derive(Clone, Copy)]
enum Ending {
    /// The test's thread ends, and then `main` returns.
    Return,
    /// As when `main` itself has sent: the thread that exits has lost its thread-locals.
    DropAndExit,
    /// With the producer alive.
    Exit,
}

impl Ending {
    const ALL: [Self; 3] = [Self::Return, Self::DropAndExit, Self::Exit];

    fn end<P>(self, producer: P) {
        match self {
            Self::Return => return,
            Self::DropAndExit => drop(producer),
            Self::Exit => {}
        }
        process::exit(STATUS);
    }

    fn status(self) -> i32 {
        if let Self::Return = self { 0 } else { STATUS }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Metadata {
    Known,
    ToCome,
}

/// Connects, pauses, and then admits `COUNT` records for each of the partitions.
fn admit(config: Config, metadata: Metadata, partitions: u32) -> Producer {
    let producer = Producer::connect(config).wait().unwrap();
    let known = (metadata == Metadata::Known).then(|| producer.topic(TOPIC).unwrap());
    known.iter().for_each(|topic| topic.ready().wait().unwrap());
    pause();
    let topic = producer.topic(TOPIC).unwrap();
    for text in numbers(0..COUNT) {
        for partition in 0..partitions {
            drop(producer.try_send(Record::to(&topic).partition(partition).value(&text)).unwrap());
        }
    }
    producer
}

fn slow_down(cluster: &Cluster) {
    (0..3).for_each(|broker| cluster.set_broker_delay(broker, BRIEF / 2).unwrap());
}

fn hold_replies(cluster: &Cluster, api: Api) {
    cluster.inject(Fault::new(api, Effect::HoldReply).always());
}

/// The sum of those that are not written and those in doubt.
#[track_caller]
fn records_left(stderr: &str) -> usize {
    let counts = stderr.strip_prefix("kring: at exit, records failed (").expect(stderr);
    let (counts, _cause) = counts.split_once(')').unwrap();
    counts.split(' ').filter_map(|word| word.parse::<usize>().ok()).sum()
}

#[test]
fn admitted_records_are_delivered_behind_a_slow_broker() {
    let kinds = [
        (Duration::ZERO, Metadata::Known),
        (LONG / 2, Metadata::Known),
        (LONG / 2, Metadata::ToCome),
    ];
    run_program(
        Ending::ALL.into_iter().flat_map(|ending| kinds.map(|kind| (ending, kind))),
        |(ending, (linger, metadata)), config| {
            let config = config.request_timeout(LONG / 2).linger(linger).batch_size(4096);
            ending.end(admit(config.shards(2), metadata, 3));
        },
        |(ending, _), cluster, mut program| {
            program.at_pause(|| slow_down(cluster));
            assert_eq!(program.exits_with(ending.status()), "");
            (0..3)
                .for_each(|index| assert_eq!(committed(cluster, TOPIC, index), numbers(0..COUNT)));
        },
    );
}

#[test]
fn a_dropped_commit_is_finished() {
    run_program(
        Ending::ALL,
        |ending, config| {
            let producer = TransactionalProducer::connect(config, "id").wait().unwrap();
            pause();
            let (topic, txn) = (producer.topic(TOPIC).unwrap(), producer.begin().wait().unwrap());
            drop(txn.try_send(Record::to(&topic).partition(0).value("kept")).unwrap());
            drop(txn.commit());
            ending.end(producer);
        },
        |ending, cluster, mut program| {
            program.at_pause(|| slow_down(cluster));
            assert_eq!(program.exits_with(ending.status()), "");
            assert_eq!(committed(cluster, TOPIC, 0), ["kept"]);
        },
    );
}

fn one_partition_is_left(harm: fn(&Cluster)) {
    let metadata = [Metadata::Known, Metadata::ToCome];
    run_program(
        Ending::ALL.into_iter().flat_map(|ending| metadata.map(|it| (ending, it))),
        |(ending, metadata), config| ending.end(admit(config, metadata, 3)),
        |(ending, _), cluster, mut program| {
            program.at_pause(|| {
                slow_down(cluster);
                harm(cluster);
            });
            let stderr = program.exits_with(ending.status());
            assert_mentions(&stderr, &["out of reach"]);
            assert_eq!(records_left(&stderr), COUNT);
            (0..2)
                .for_each(|index| assert_eq!(committed(cluster, TOPIC, index), numbers(0..COUNT)));
        },
    );
}

#[test]
fn a_leader_that_is_down_is_not_waited_for() {
    one_partition_is_left(|cluster| {
        cluster.crash_broker(cluster.leader(TOPIC, 2).unwrap().unwrap()).unwrap();
    });
}

#[test]
fn a_partition_whose_only_replica_is_down_is_not_waited_for() {
    one_partition_is_left(|cluster| {
        let leader = cluster.leader(TOPIC, 2).unwrap().unwrap();
        cluster.move_leader(TOPIC, 2, None).unwrap();
        cluster.crash_broker(leader).unwrap();
    });
}

#[test]
fn the_destructor_of_a_thread_local_can_send() {
    struct SendOnDrop(Producer);

    impl Drop for SendOnDrop {
        fn drop(&mut self) {
            // The shard is asleep by then, and must be woken.
            thread::sleep(BRIEF);
            send(&self.0, "last");
        }
    }

    fn send(producer: &Producer, text: &str) {
        let topic = producer.topic(TOPIC).unwrap();
        let receipt = producer.try_send(Record::to(&topic).partition(0).value(text)).unwrap();
        receipt.wait().unwrap();
    }

    thread_local!(static KEPT: OnceCell<SendOnDrop> = const { OnceCell::new() });
    run_program(
        [()],
        |(), config| {
            let producer = Producer::connect(config).wait().unwrap();
            KEPT.with(|kept| send(&kept.get_or_init(|| SendOnDrop(producer)).0, "first"));
        },
        |(), cluster, program| {
            assert_eq!(program.exits_with(0), "");
            assert_eq!(committed(cluster, TOPIC, 0), ["first", "last"]);
        },
    );
}

#[test]
fn a_cluster_that_is_down_is_not_waited_for() {
    let metadata = [Metadata::Known, Metadata::ToCome];
    run_program(
        Ending::ALL.into_iter().flat_map(|ending| metadata.map(|it| (ending, it))),
        |(ending, metadata), config| ending.end(admit(config, metadata, 3)),
        |(ending, _), cluster, mut program| {
            program.at_pause(|| (0..3).for_each(|broker| cluster.crash_broker(broker).unwrap()));
            let stderr = program.exits_with(ending.status());
            assert_mentions(&stderr, &["out of reach"]);
            assert_eq!(records_left(&stderr), 3 * COUNT);
        },
    );
}

#[test]
fn a_dropped_commit_does_not_wait_for_a_cluster_that_is_down() {
    run_program(
        Ending::ALL,
        |ending, config| {
            let producer = TransactionalProducer::connect(config, "id").wait().unwrap();
            let (topic, txn) = (producer.topic(TOPIC).unwrap(), producer.begin().wait().unwrap());
            txn.try_send(Record::to(&topic).value("lost")).unwrap().wait().unwrap();
            pause();
            drop(txn.commit());
            ending.end(producer);
        },
        |ending, cluster, mut program| {
            program.at_pause(|| (0..3).for_each(|broker| cluster.crash_broker(broker).unwrap()));
            assert_mentions(
                &program.exits_with(ending.status()),
                &["kring: at exit, ", "committed"],
            );
        },
    );
}

#[test]
fn the_wait_for_a_reply_ends_at_the_exit_timeout() {
    let timeouts = [BRIEF, Duration::ZERO];
    run_program(
        Ending::ALL.into_iter().flat_map(|ending| timeouts.map(|it| (ending, it))),
        |(ending, timeout), config| {
            ending.end(admit(config.exit_timeout(timeout), Metadata::Known, 1));
        },
        |(ending, timeout), cluster, mut program| {
            program.at_pause(|| hold_replies(cluster, Api::Produce));
            let stderr = program.exits_with(ending.status());
            assert_eq!(records_left(&stderr), COUNT);
            assert_mentions(&stderr, &[&format!("waited {timeout:?}")]);
        },
    );
}

#[test]
fn there_is_no_wait_after_close() {
    run_program(
        Ending::ALL,
        |ending, config| {
            let producer = admit(config, Metadata::Known, 1);
            producer.close(BRIEF).wait().unwrap_err();
            ending.end(producer);
        },
        |ending, cluster, mut program| {
            program.at_pause(|| hold_replies(cluster, Api::Produce));
            assert_eq!(program.exits_with(ending.status()), "", "close has told what was left");
        },
    );
}

#[test]
fn a_close_that_nobody_awaits_is_waited_for_until_its_own_timeout() {
    run_program(
        Ending::ALL.into_iter().flat_map(|ending| [LONG, Duration::ZERO].map(|it| (ending, it))),
        |(ending, timeout), config| {
            let producer = admit(config, Metadata::Known, 1);
            drop(producer.close(timeout));
            ending.end(producer);
        },
        |(ending, timeout), cluster, mut program| {
            program.at_pause(|| match timeout {
                LONG => slow_down(cluster),
                _ => hold_replies(cluster, Api::Produce),
            });
            let stderr = program.exits_with(ending.status());
            if timeout == LONG {
                assert_eq!((&*stderr, committed(cluster, TOPIC, 0)), ("", numbers(0..COUNT)));
            }
        },
    );
}

#[test]
fn an_open_transaction_is_not_waited_for() {
    run_program(
        Ending::ALL,
        |ending, config| {
            let producer = TransactionalProducer::connect(config, "id").wait().unwrap();
            let (topic, txn) = (producer.topic(TOPIC).unwrap(), producer.begin().wait().unwrap());
            let record = || Record::to(&topic).partition(0).value("aborted");
            txn.try_send(record()).unwrap().wait().unwrap();
            pause();
            drop(txn.try_send(record()).unwrap());
            ending.end((txn, producer));
        },
        |ending, cluster, mut program| {
            program.at_pause(|| {
                hold_replies(cluster, Api::Produce);
                hold_replies(cluster, Api::EndTxn);
            });
            // The last record is mentioned if the abort fails it just as the process exits.
            let stderr = program.exits_with(ending.status());
            assert!(stderr.is_empty() || records_left(&stderr) == 1, "{stderr}");
            assert_eq!(committed(cluster, TOPIC, 0), [""; 0]);
        },
    );
}

#[test]
fn a_forked_child_does_not_wait_for_its_parents_records() {
    run_program(
        [()],
        |(), config| {
            let producer = admit(config, Metadata::Known, 1);
            assert_eq!(in_forked_child(|| process::exit(STATUS)), STATUS);
            pause();
            drop(producer);
        },
        |(), cluster, mut program| {
            program.at_pause(|| hold_replies(cluster, Api::Produce));
            program.at_pause(|| cluster.clear_faults());
            assert_eq!(program.exits_with(0), "");
            assert_eq!(committed(cluster, TOPIC, 0), numbers(0..COUNT));
        },
    );
}

#[test]
fn a_forked_child_waits_for_records_of_its_own() {
    run_program(
        [()],
        |(), config| {
            let _parents = Producer::connect(&config).wait().unwrap();
            let child = || Ending::Exit.end(admit(config, Metadata::Known, 1));
            assert_eq!(in_forked_child(child), STATUS);
        },
        |(), cluster, mut program| {
            program.at_pause(|| slow_down(cluster));
            assert_eq!(program.exits_with(0), "");
            assert_eq!(committed(cluster, TOPIC, 0), numbers(0..COUNT));
        },
    );
}
