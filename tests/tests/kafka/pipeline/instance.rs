//! An instance of the pipeline as a process, which is this test binary run again. It reports its
//! faults on its output, and stops when its input closes.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::{env, io, thread};

use kring::{Config, ErrorKind, Record, Topic, Transaction, TransactionalProducer};
use kring_tests::kafka::{PATIENCE, eventually};
use rdkafka::consumer::Consumer;
use rdkafka::{ClientConfig, Message};
use rustix::process::{Signal, set_parent_process_death_signal};

use super::example::{Error, Outcome, Pipeline};
use super::input::Input;

const ROLE: &str = "KRING_TEST_PIPELINE";
/// Any test that begins with [`serve_if_spawned`].
const ENTRY: &str = "pipeline::exactly_once::on_v2";
const REPORT: &str = "fault: ";

/// Each happens in a transaction whose records the broker has stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// One more record, which is too large, forces an abort.
    Abort,
    /// Processing fails, so the transaction is dropped.
    Drop,
    /// The instance waits to be put out of its group, and then tries to commit.
    Zombie,
    /// The instance waits to be killed.
    KillWhileOpen,
    /// The instance asks to be killed, and commits meanwhile.
    KillWhileCommitting,
}

impl Fault {
    const ALL: [Self; 5] =
        [Self::Abort, Self::Drop, Self::Zombie, Self::KillWhileOpen, Self::KillWhileCommitting];

    fn named(name: &str) -> Self {
        Self::ALL.into_iter().find(|fault| format!("{fault:?}") == name).unwrap()
    }

    fn report(self) {
        println!("{REPORT}{self:?}");
    }
}

/// What all instances share.
pub struct Job<'a> {
    pub bootstrap: &'a str,
    pub group: &'a str,
    pub input: &'a str,
    pub output: &'a str,
}

pub struct Instance(Child);

impl Instance {
    /// `id` is both its transactional id and its id as a static member.
    pub fn spawn(job: &Job, id: &str, faults: &[Fault], reports: Sender<(String, Fault)>) -> Self {
        let mut role = [job.bootstrap, job.group, job.input, job.output, id].join(" ");
        role.extend(faults.iter().map(|fault| format!(" {fault:?}")));
        let mut child = Command::new(env::current_exe().unwrap())
            .args([ENTRY, "--exact", "--ignored", "--nocapture"])
            .env(ROLE, role)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (lines, id) = (BufReader::new(child.stdout.take().unwrap()).lines(), id.to_owned());
        thread::spawn(move || {
            for line in lines.map_while(Result::ok) {
                if let Some((_, name)) = line.split_once(REPORT) {
                    let _ = reports.send((id.clone(), Fault::named(name)));
                }
            }
        });
        Self(child)
    }

    pub fn assert_running(&mut self) {
        assert_eq!(self.0.try_wait().unwrap(), None, "an instance ended by itself");
    }

    pub fn wake(&mut self) {
        writeln!(self.0.stdin.as_mut().unwrap()).unwrap();
    }

    pub fn kill(mut self) {
        self.0.kill().unwrap();
        assert_eq!(self.0.wait().unwrap().signal(), Some(libc::SIGKILL));
    }

    pub fn stop(mut self) {
        drop(self.0.stdin.take());
        let status = eventually("an instance to stop", || self.0.try_wait().unwrap());
        assert!(status.success(), "an instance ended with {status}");
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Is the instance, if this process was spawned as one. Tells whether it was.
pub fn serve_if_spawned() -> bool {
    let Ok(role) = env::var(ROLE) else { return false };
    set_parent_process_death_signal(Some(Signal::KILL)).unwrap();
    let words: Vec<_> = role.split(' ').collect();
    let [bootstrap, group, input, output, id, ref faults @ ..] = words[..] else {
        panic!("{ROLE} is incomplete")
    };
    let pipeline = connect(&Job { bootstrap, group, input, output }, id);
    let (wake, woken) = mpsc::channel();
    thread::spawn(move || io::stdin().lines().try_for_each(|_| wake.send(())));
    let server = Server { output: pipeline.producer.topic(output).unwrap(), pipeline, woken };

    for name in faults {
        // Shows that the instance has got over the last fault, and is a member of the group.
        while !matches!(server.step(None), Outcome::Committed) {}
        server.run_with(Fault::named(name));
    }
    while server.woken.try_recv() != Err(TryRecvError::Disconnected) {
        server.step(None);
    }
    server.pipeline.producer.close(PATIENCE).wait().unwrap();
    true
}

fn connect(job: &Job, id: &str) -> Pipeline {
    // The transaction timeout outlasts the test's patience, so it hides no open transaction.
    let config = Config::new(job.bootstrap)
        .connect_timeout(PATIENCE)
        .request_timeout(PATIENCE)
        .missing_topic_timeout(PATIENCE)
        .transaction_timeout(5 * PATIENCE);
    let producer = TransactionalProducer::connect(config, id).wait().unwrap();
    let mut config = ClientConfig::new();
    config
        .set("bootstrap.servers", job.bootstrap)
        .set("group.id", job.group)
        .set("group.instance.id", id)
        .set("session.timeout.ms", "240000")
        .set("heartbeat.interval.ms", "50")
        .set("fetch.wait.max.ms", "20")
        // Every rewind throws away what was fetched ahead.
        .set("max.partition.fetch.bytes", "16384")
        .set("queued.min.messages", "2000")
        .set("fetch.queue.backoff.ms", "10");
    let input = Input::new(config).unwrap();
    input.consumer.subscribe(&[job.input]).unwrap();
    Pipeline { input, producer }
}

struct Server {
    pipeline: Pipeline,
    output: Topic,
    woken: Receiver<()>,
}

impl Server {
    fn run_with(&self, fault: Fault) {
        let mut outcome = Outcome::Idle;
        while let Outcome::Idle = outcome {
            outcome = self.step(Some(fault));
        }
        match (fault, outcome) {
            (Fault::Abort, Outcome::Aborted(cause)) => {
                assert_eq!(cause.kind(), ErrorKind::TooLarge, "{cause}");
                fault.report();
            }
            (Fault::Drop, Outcome::Dropped(_)) => fault.report(),
            (Fault::Zombie, Outcome::Aborted(cause)) => {
                assert_eq!(cause.kind(), ErrorKind::Rebalanced, "{cause}");
            }
            (Fault::KillWhileCommitting, _) => {}
            (_, outcome) => panic!("{fault:?} led to {outcome:?}"),
        }
    }

    /// Copies a batch.
    fn step(&self, fault: Option<Fault>) -> Outcome {
        let outcome = self.pipeline.step(|transaction, batch| {
            for number in batch.iter().map(|record| record.payload().unwrap()) {
                let record = Record::to(&self.output).key(number).value(number);
                transaction.send(record).wait().unwrap();
            }
            fault.map_or(Ok(()), |fault| self.inject(fault, transaction))
        });
        match (outcome.unwrap(), fault) {
            (Outcome::Dropped(error), None) => panic!("{error}"),
            (outcome, _) => outcome,
        }
    }

    fn inject(&self, fault: Fault, transaction: &Transaction) -> Result<(), Error> {
        transaction.flush().wait().unwrap();
        match fault {
            Fault::Abort => {
                let huge = vec![0; 4 << 20];
                transaction.send(Record::to(&self.output).value(&huge)).wait().unwrap_err();
            }
            Fault::Drop => return Err("processing failed".into()),
            Fault::Zombie | Fault::KillWhileOpen => {
                fault.report();
                self.woken.recv().unwrap();
            }
            Fault::KillWhileCommitting => fault.report(),
        }
        Ok(())
    }
}
