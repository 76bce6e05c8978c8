//! Each scenario runs with Apache's producer and with kring, and must leave the same in the log.

use std::time::Duration;

use kring::{GroupMetadata, Transaction, TransactionalProducer};
use kring_tests::kafka::{Cluster, Isolation, JavaProducer, Member, Outgoing, PATIENCE, unique};

use crate::support::{ShortTimeout, texts, write};

test_on!([v2, v1, v3_9]:
    a_commit_shows_and_an_abort_hides,
    an_open_transaction_holds_back_later_commits,
    a_successor_fences_its_predecessor,
    a_successor_aborts_what_a_crash_left_open,
    a_transaction_that_times_out_is_aborted,
    offsets_move_only_with_a_commit,
);

type Outcome = Result<(), String>;

trait Client {
    /// Begins a transaction and has each word acknowledged, in partitions 0, 1, 0 and so on.
    fn open(&mut self, topic: &str, words: &[&str]) -> Outcome;
    fn send_offset(&mut self, topic: &str, offset: i64, member: &Member) -> Outcome;
    fn commit(&mut self) -> Outcome;
    fn abort(&mut self) -> Outcome;
}

impl Client for JavaProducer<'_> {
    fn open(&mut self, topic: &str, words: &[&str]) -> Outcome {
        self.begin()?;
        let records = (0..).zip(words).map(|(index, word)| Outgoing {
            partition: Some(index % 2),
            key: None,
            value: Some(word.as_bytes()),
        });
        self.send(topic, &records.collect::<Vec<_>>()).map(drop)
    }

    fn send_offset(&mut self, topic: &str, offset: i64, member: &Member) -> Outcome {
        self.send_offsets(&[(topic, 0, offset)], member)
    }

    fn commit(&mut self) -> Outcome {
        JavaProducer::commit(self)
    }

    fn abort(&mut self) -> Outcome {
        JavaProducer::abort(self)
    }
}

struct Kring {
    txn: Option<Transaction>,
    producer: TransactionalProducer,
}

impl Client for Kring {
    fn open(&mut self, topic: &str, words: &[&str]) -> Outcome {
        let topic = self.producer.topic(topic).unwrap();
        let txn = self.txn.insert(self.producer.begin().wait().map_err(|e| e.to_string())?);
        for (index, word) in (0..).zip(words) {
            write(txn, &topic, index % 2, word).map_err(|error| error.to_string())?;
        }
        Ok(())
    }

    fn send_offset(&mut self, topic: &str, offset: i64, member: &Member) -> Outcome {
        let group = GroupMetadata::new(&member.group).member(member.generation, &member.id);
        self.txn.as_ref().unwrap().send_offsets([(topic, 0, offset)], &group);
        Ok(())
    }

    fn commit(&mut self) -> Outcome {
        self.txn.take().unwrap().commit().wait().map_err(|error| error.to_string())
    }

    fn abort(&mut self) -> Outcome {
        self.txn.take().unwrap().abort().wait().map(drop).map_err(|error| error.to_string())
    }
}

/// One run of a scenario: with one of the two clients, on a topic of two partitions.
struct Scenario<'a> {
    cluster: &'a Cluster,
    java: bool,
    topic: String,
}

impl<'a> Scenario<'a> {
    fn new(cluster: &'a Cluster, java: bool) -> Self {
        println!("With {}:", if java { "Apache's producer" } else { "kring" });
        Self { cluster, java, topic: cluster.topic("scenario", 2) }
    }

    fn both(cluster: &'a Cluster) -> impl Iterator<Item = Self> {
        [true, false].into_iter().map(|java| Self::new(cluster, java))
    }

    fn id(&self, name: &str) -> String {
        format!("{}-{name}", self.topic)
    }

    fn connect(&self, name: &str) -> Box<dyn Client + 'a> {
        self.connect_with_timeout(name, 3 * PATIENCE)
    }

    fn connect_with_timeout(&self, name: &str, timeout: Duration) -> Box<dyn Client + 'a> {
        let id = self.id(name);
        if self.java {
            let millis = timeout.as_millis().to_string();
            let properties = [("transactional.id", &*id), ("transaction.timeout.ms", &millis)];
            Box::new(self.cluster.java().producer(&properties).unwrap())
        } else {
            let config = self.cluster.config().transaction_timeout(timeout);
            let producer = TransactionalProducer::connect(config, &id).wait().unwrap();
            Box::new(Kring { txn: None, producer })
        }
    }

    fn commit(&self, client: &mut dyn Client, words: &[&str]) {
        client.open(&self.topic, words).unwrap();
        client.commit().unwrap();
    }

    #[track_caller]
    fn expect(&self, committed: &[&str], uncommitted: &[&str]) {
        assert_eq!(texts(self.cluster, &self.topic, Isolation::Committed), committed);
        assert_eq!(texts(self.cluster, &self.topic, Isolation::Uncommitted), uncommitted);
    }
}

fn a_commit_shows_and_an_abort_hides(cluster: &Cluster) {
    for scenario in Scenario::both(cluster) {
        let mut client = scenario.connect("only");
        scenario.commit(&mut *client, &["a0", "a1"]);
        client.open(&scenario.topic, &["b0", "b1"]).unwrap();
        client.abort().unwrap();
        scenario.commit(&mut *client, &[]);
        scenario.commit(&mut *client, &["c0"]);
        scenario.expect(&["a0", "c0", "a1"], &["a0", "b0", "c0", "a1", "b1"]);
    }
}

fn an_open_transaction_holds_back_later_commits(cluster: &Cluster) {
    for scenario in Scenario::both(cluster) {
        let (mut slow, mut quick) = (scenario.connect("slow"), scenario.connect("quick"));
        slow.open(&scenario.topic, &["s0", "s1"]).unwrap();
        scenario.commit(&mut *quick, &["q0", "q1"]);
        cluster.java().ended_transaction(&scenario.id("quick"));
        assert_eq!(cluster.java().read_while_open(&scenario.topic, Isolation::Committed), []);

        quick.open(&scenario.topic, &["r0"]).unwrap();
        slow.commit().unwrap();
        quick.abort().unwrap();
        scenario.expect(&["s0", "q0", "s1", "q1"], &["s0", "q0", "r0", "s1", "q1"]);
    }
}

fn a_successor_fences_its_predecessor(cluster: &Cluster) {
    for scenario in Scenario::both(cluster) {
        let mut old = scenario.connect("shared");
        old.open(&scenario.topic, &["old0", "old1"]).unwrap();
        let mut new = scenario.connect("shared");
        new.open(&scenario.topic, &["new0"]).unwrap();

        old.commit().unwrap_err();
        old.open(&scenario.topic, &["zombie"]).unwrap_err();
        new.commit().unwrap();
        scenario.expect(&["new0"], &["old0", "new0", "old1"]);
    }
}

fn a_successor_aborts_what_a_crash_left_open(cluster: &Cluster) {
    for scenario in Scenario::both(cluster) {
        let mut crashed = scenario.connect("shared");
        scenario.commit(&mut *crashed, &["a0"]);
        crashed.open(&scenario.topic, &["b0", "b1"]).unwrap();
        // To the cluster, a client that never speaks again has crashed.
        assert_eq!(cluster.java().transaction(&scenario.id("shared")).state, "Ongoing");

        let mut successor = scenario.connect("shared");
        scenario.expect(&["a0"], &["a0", "b0", "b1"]);
        scenario.commit(&mut *successor, &["c0", "c1"]);
        scenario.expect(&["a0", "c0", "c1"], &["a0", "b0", "c0", "b1", "c1"]);
    }
}

fn a_transaction_that_times_out_is_aborted(cluster: &Cluster) {
    for java in [true, false] {
        ShortTimeout::run(|timeout| {
            let scenario = Scenario::new(cluster, java);
            let mut client = scenario.connect_with_timeout("slow", timeout.0);
            timeout.succeed_within(|| client.open(&scenario.topic, &["late0", "late1"]))?;
            assert_eq!(
                cluster.java().ended_transaction(&scenario.id("slow")).state,
                "CompleteAbort"
            );

            client.commit().unwrap_err();
            scenario.commit(&mut *scenario.connect("slow"), &["next"]);
            scenario.expect(&["next"], &["late0", "next", "late1"]);
            Some(())
        });
    }
}

fn offsets_move_only_with_a_commit(cluster: &Cluster) {
    let (java, input) = (cluster.java(), cluster.topic("input", 1));
    for scenario in Scenario::both(cluster) {
        let member = java.join(&unique("group"), &input);
        let mut client = scenario.connect("only");
        let mut run = |words: &[&str], offset, commit| {
            client.open(&scenario.topic, words).unwrap();
            client.send_offset(&input, offset, &member).unwrap();
            if commit { client.commit() } else { client.abort() }.unwrap();
            java.committed_offsets(&member.group, &input)
        };

        assert_eq!(run(&["a"], 5, false), [None]);
        assert_eq!(run(&["b"], 6, true), [Some(6)]);
        assert_eq!(run(&["c"], 7, false), [Some(6)]);
        assert_eq!(run(&[], 8, true), [Some(8)]);
        scenario.expect(&["b"], &["a", "b", "c"]);
        java.leave(&member.group);
    }
}
