//! Two instances of the pipeline give one output for each input, whatever happens to them.

use std::collections::BTreeMap;
use std::sync::mpsc;

use kring::{Producer, Record, Topic};
use kring_tests::kafka::{Cluster, Isolation, eventually, unique};
use serde_json::json;

use super::instance::{Fault, Instance, Job, serve_if_spawned};

const INPUTS: u32 = 100_000;
const PARTITIONS: u32 = 4;
const KILLS: usize = 20;
/// Spreads most of the input over the run. A multiple of the partitions.
const INPUTS_PER_FAULT: u32 = 1_200;

#[test]
#[ignore = "needs Kafka: run scripts/test kafka"]
fn on_v2() {
    if !serve_if_spawned() {
        each_input_gives_one_output(Cluster::v2());
    }
}

mod long {
    use super::*;

    #[test]
    #[ignore = "needs Kafka: run scripts/test long"]
    fn on_v1() {
        each_input_gives_one_output(Cluster::v1());
    }

    #[test]
    #[ignore = "needs Kafka: run scripts/test long"]
    fn on_v3_9() {
        each_input_gives_one_output(Cluster::v3_9());
    }
}

fn each_input_gives_one_output(cluster: &Cluster) {
    let [input, output] = ["numbers", "copies"].map(|name| cluster.topic(name, PARTITIONS));
    let group = unique("copiers");
    let job = Job { bootstrap: cluster.bootstrap(), group: &group, input: &input, output: &output };
    let mut feed = Feed::new(cluster, &input);
    let mut survivors = run_through_faults(cluster, &job, &mut feed);

    let java = cluster.java();
    let inputs = feed.finish();
    let ends = vec![Some(i64::from(inputs / PARTITIONS)); PARTITIONS as usize];
    eventually("the group to commit all input", || {
        survivors.values_mut().for_each(Instance::assert_running);
        (java.committed_offsets(&group, &input) == ends).then_some(())
    });
    for (id, instance) in survivors {
        java.ended_transaction(&id);
        instance.stop();
    }

    let mut copies = vec![0; inputs as usize];
    // This also waits until no partition has a transaction open.
    java.read_each(&output, Isolation::Committed, |record| {
        copies[record.text().parse::<usize>().unwrap()] += 1;
    });
    let wrong: Vec<_> = copies.iter().enumerate().filter(|(_, copies)| **copies != 1).collect();
    let first = &wrong[..wrong.len().min(10)];
    assert!(wrong.is_empty(), "{} are wrong; the first, with their copies: {first:?}", wrong.len());
    assert_eq!(java.committed_offsets(&group, &input), ends);
}

/// Replaces each instance that is killed, and gives the last two, which have no faults.
fn run_through_faults(cluster: &Cluster, job: &Job, feed: &mut Feed) -> BTreeMap<String, Instance> {
    let (report, reports) = mpsc::channel();
    let mut runs = (0..KILLS).map(faults_of_run);
    let mut spawn = |id: String| {
        let instance = Instance::spawn(job, &id, &runs.next().unwrap_or_default(), report.clone());
        (id, instance)
    };
    // Starts the rebalance that the end of a session would, with no timeout for a stall to hit.
    let evict = |id: &str| {
        let member = json!({"group": job.group, "instance": id});
        cluster.java().call("admin.remove_member", member).unwrap();
    };

    let mut instances = BTreeMap::from(["a", "b"].map(|name| spawn(unique(name))));
    let (mut kills, mut counts) = (0, BTreeMap::<Fault, usize>::new());
    while kills < KILLS {
        feed.write(INPUTS_PER_FAULT);
        let (id, fault) = eventually("the next fault", || {
            instances.values_mut().for_each(Instance::assert_running);
            // A fault needs a batch to act on, whichever partitions the instance has.
            feed.write(PARTITIONS);
            reports.try_recv().ok()
        });
        *counts.entry(fault).or_default() += 1;
        match fault {
            Fault::Abort | Fault::Drop => {}
            Fault::Zombie => {
                evict(&id);
                instances.get_mut(&id).unwrap().wake();
            }
            Fault::KillWhileOpen | Fault::KillWhileCommitting => {
                instances.remove(&id).unwrap().kill();
                kills += 1;
                evict(&id);
                instances.extend([spawn(id)]);
            }
        }
    }
    println!("{counts:?}");
    assert_eq!([counts[&Fault::Abort], counts[&Fault::Drop]], [KILLS; 2]);
    instances
}

fn faults_of_run(run_number: usize) -> Vec<Fault> {
    match run_number % 4 {
        0 => vec![Fault::Abort, Fault::Drop, Fault::KillWhileOpen],
        1 => vec![Fault::Drop, Fault::Abort, Fault::KillWhileCommitting],
        2 => vec![Fault::Drop, Fault::Zombie, Fault::Abort, Fault::KillWhileOpen],
        _ => vec![Fault::Abort, Fault::Drop, Fault::KillWhileCommitting],
    }
}

/// Writes the numbers from 0 to the partitions in turn.
struct Feed {
    producer: Producer,
    topic: Topic,
    written: u32,
}

impl Feed {
    fn new(cluster: &Cluster, topic: &str) -> Self {
        let producer = Producer::connect(cluster.config()).wait().unwrap();
        Self { topic: producer.topic(topic).unwrap(), producer, written: 0 }
    }

    fn write(&mut self, count: u32) {
        for number in self.written..self.written + count {
            let text = number.to_string();
            let record = Record::to(&self.topic).partition(number % PARTITIONS).value(&text);
            self.producer.send(record).wait().unwrap();
        }
        self.written += count;
    }

    /// Gives how many were written: `INPUTS`, or more if the faults took very long.
    fn finish(mut self) -> u32 {
        self.write(INPUTS.saturating_sub(self.written));
        self.producer.flush().wait().unwrap();
        self.written
    }
}
