//! Real Apache Kafka for tests, with Apache's Java clients as the judge.
//!
//! A test that uses it is marked `#[ignore = "needs Kafka: run scripts/test kafka"]`, so that plain
//! `cargo test` passes without Java. CI leaves out those in a module named `long`.
//!
//! Take a shared cluster ([`Cluster::v2`]) unless the test harms it or needs settings of its own
//! ([`Cluster::builder`]), and name topics, groups and transactional ids with [`unique`].

mod cluster;
mod java;
mod oracle;
mod proxy;

use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

pub use cluster::{Cluster, ClusterBuilder};
pub use java::{Isolation, Java, JavaProducer, Member, Outgoing, Stored, TransactionState};
pub use proxy::{Proxy, Request, Verdict};

/// For timeouts that a test does not mean to hit.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// A release of Kafka: its broker, and its Java clients.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    V4_4,
    V3_9,
}

impl Version {
    fn name(self) -> &'static str {
        match self {
            Self::V4_4 => "4.4.0",
            Self::V3_9 => "3.9.2",
        }
    }

    /// A `java` command with this release's jars on its class path, to run one of Kafka's tools.
    pub fn java(self) -> Command {
        let mut java = Command::new("java");
        java.env("CLASSPATH", self.classpath()).args(QUICK_JVM);
        java
    }

    fn classpath(self) -> String {
        output(script().args(["classpath", "--version", self.name()]))
    }
}

const QUICK_JVM: [&str; 5] = [
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=off",
];

/// A name that no other test of this process has.
pub fn unique(prefix: &str) -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    format!("{prefix}-{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

/// Polls until `probe` gives something.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let expired = Instant::now() > deadline;
        match probe() {
            Some(found) => return found,
            None if expired => panic!("gave up waiting for {what}"),
            None => std::thread::sleep(Duration::from_millis(20)),
        }
    }
}

/// The root of the repository.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn script() -> Command {
    Command::new(repository().join("scripts/kafka"))
}

/// Runs a command that must succeed, and gives what it printed.
#[track_caller]
pub fn output(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|s| String::from_utf8_lossy(s));
    assert!(output.status.success(), "{command:?}: {}\n{stdout}{stderr}", output.status);
    stdout.trim().to_owned()
}
