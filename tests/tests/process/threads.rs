//! The producer's threads sleep when idle, and leave nothing behind.

use std::sync::mpsc;
use std::thread::{self, sleep};
use std::time::Duration;

use kring::{Producer, Record, TransactionalProducer};

use crate::allocator::measure;
use crate::fixture::{BRIEF, Fixture, LONG, TOPIC, cluster, config, outcome};
use crate::own_process::{BACK_ENDS, descriptors, field, in_own_process, kring_threads};
use crate::support::{DeadPort, wait_until};

#[test]
fn the_list_of_threads_is_whole_while_others_end() {
    in_own_process([()], |()| {
        for _ in 0..1000 {
            let ((running, started), (stop, stopped)) = (mpsc::channel(), mpsc::channel::<()>());
            let (end, ended) = mpsc::channel::<()>();
            let leaver = thread::spawn(move || ended.recv());
            let stayer = thread::Builder::new().name("kring-stayer".into());
            let stayer = stayer.spawn(move || (running.send(()), stopped.recv())).unwrap();
            started.recv().unwrap();
            drop(end);
            (0..3).for_each(|_| assert!(!kring_threads().is_empty()));
            drop(stop);
            let _ = (leaver.join(), stayer.join());
        }
    });
}

#[test]
fn an_idle_producer_does_not_wake() {
    in_own_process(BACK_ENDS, |io| {
        let it = Fixture::on(cluster(2, 4), io, |config| {
            config.shards(2).linger(Duration::from_micros(200)).spin(Duration::from_micros(50))
        });
        (0..20).for_each(|_| assert!(it.deliver("v").offset.is_some()));
        let activity = || -> Vec<_> {
            let names = ["State", "voluntary_ctxt_switches", "nonvoluntary_ctxt_switches"];
            kring_threads()
                .iter()
                .map(|status| names.map(|it| field(status, it).to_owned()))
                .collect()
        };
        wait_until("both shards sleep for two seconds on end", || {
            let before = activity();
            sleep(Duration::from_secs(2));
            let asleep = before.iter().filter(|[state, ..]| state.starts_with('S'));
            asleep.count() == 2 && activity() == before
        });
    });
}

#[test]
fn a_thousand_producers_leave_no_descriptor_thread_or_memory_behind() {
    in_own_process(BACK_ENDS, |io| {
        let (cluster, silent) = (cluster(1, 2), DeadPort::silent());
        let working = config(cluster.bootstrap_servers(), io).shards(2);
        let cycle = |number: usize| match number % 10 {
            0 => drop(Producer::connect(config(silent.address, io))),
            1 => {
                let producer =
                    TransactionalProducer::connect(working.clone(), "id").wait().unwrap();
                let (topic, open) =
                    (producer.topic(TOPIC).unwrap(), producer.begin().wait().unwrap());
                outcome(&open.try_send(Record::to(&topic)).unwrap()).unwrap();
                producer.close(LONG).wait().unwrap();
            }
            ending => {
                let producer = Producer::connect(working.clone()).wait().unwrap();
                let topic = producer.topic(TOPIC).unwrap();
                drop(producer.try_send(Record::to(&topic).value(&[0; 1000])).unwrap());
                match ending {
                    2 => drop(producer),
                    3 => drop(producer.close(BRIEF / 1000).wait()),
                    _ => producer.close(LONG).wait().unwrap(),
                }
            }
        };
        let cycles = |count| {
            (0..count).for_each(cycle);
            wait_until("the threads are gone", || kring_threads().is_empty());
        };
        let settled_descriptors = || {
            wait_until("the mock has hung up", || cluster.counters().open_connections == 0);
            descriptors()
        };
        cycles(10);
        let before = settled_descriptors();
        let usage = measure(|| cycles(1000));
        println!("{usage:?}");
        assert!(usage.bytes_kept < 1000, "less than a byte for each producer");
        wait_until("the descriptors are closed", || settled_descriptors() <= before);
    });
}
