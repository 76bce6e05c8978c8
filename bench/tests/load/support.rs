use std::process::{Child, Command, Output, Stdio};
use std::time::Duration;

use kring_mock::{Cluster, Record};
use serde_json::Value;

/// Timeouts that a stalled machine does not hit.
const PATIENT: &str = "-X socket.connection.setup.timeout.ms=120000 -X request.timeout.ms=120000 \
    -X delivery.timeout.ms=240000 -X transaction.timeout.ms=300000 \
    -X kring.missing.topic.timeout.ms=120000";

/// A goal that gives the readers of a stalled machine time to finish.
pub const PATIENT_READERS: &str = "--max-e2e-p99 5m";

/// Starts the binary with these words: a subcommand and its flags.
pub fn start(words: &str) -> Child {
    command(words).spawn().unwrap()
}

pub fn command(words: &str) -> Command {
    let mut words = words.split_whitespace().peekable();
    let takes_properties = !matches!(words.peek(), Some(&("report" | "perf-test")));
    let patient = PATIENT.split_whitespace().filter(|_| takes_properties);
    let mut command = Command::new(env!("CARGO_BIN_EXE_kring-bench"));
    command.args(words.next()).args(patient).args(words);
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

pub fn finish(child: Child) -> Finished {
    let Output { status, stdout, stderr } = child.wait_with_output().unwrap();
    let [stdout, stderr] = [stdout, stderr].map(|text| String::from_utf8(text).unwrap());
    Finished { code: status.code(), stdout, stderr }
}

pub fn bench(words: &str) -> Finished {
    finish(start(words))
}

/// Sends a load to topic `t` of this cluster, and asks for JSON.
pub fn start_on(bootstrap: &str, words: &str) -> Child {
    start(&format!("{words} --bootstrap-server {bootstrap} --topic t --json -"))
}

pub fn bench_on(cluster: &Cluster, words: &str) -> Finished {
    finish(start_on(&cluster.bootstrap_servers(), words))
}

#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn json(&self, code: i32) -> Value {
        assert_eq!(self.code, Some(code), "{}", self.stderr);
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// The result of a timed load, which a machine that stalls may leave short of its plan.
    #[track_caller]
    pub fn timed_json(&self) -> Value {
        let result: Value = serde_json::from_str(&self.stdout).expect(&self.stderr);
        let [sent, unsent] = ["sent", "never_sent"].map(|count| number(&result["records"][count]));
        self.json(i32::from(unsent * 100.0 > sent + unsent))
    }
}

pub fn mock(partitions: u32) -> Cluster {
    Cluster::builder().brokers(3).topic("t", partitions).start().unwrap()
}

/// The committed records of topic `t`, one partition after another.
pub fn committed(cluster: &Cluster) -> Vec<Record> {
    let partitions = 0..cluster.partitions("t").unwrap();
    partitions.flat_map(|partition| cluster.committed_records("t", partition).unwrap()).collect()
}

pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

/// The amount of a resource that a sizing needs, if it has one.
pub fn need(sizing: &Value, resource: &str) -> Option<f64> {
    let mut needs = sizing["needs"].as_array().unwrap().iter();
    needs.find(|need| need["resource"] == resource).map(|need| number(&need["amount"]))
}

/// Three brokers that each take 3 ms over a request.
pub fn slow_mock() -> Cluster {
    let cluster = Cluster::builder().brokers(3).topic("t", 12).retention_bytes(0).start().unwrap();
    (0..3).for_each(|id| cluster.set_broker_delay(id, Duration::from_millis(3)).unwrap());
    cluster
}

/// The sum of one field over a list.
pub fn sum(list: &Value, pointer: &str) -> f64 {
    list.as_array().unwrap().iter().map(|item| number(item.pointer(pointer).unwrap())).sum()
}
