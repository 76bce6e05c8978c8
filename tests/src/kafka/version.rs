//! The releases of Kafka that tests run, and how to start their Java programs.

use std::process::Command;

use super::support::{output, script};

/// A release of Kafka: its broker, and its Java clients.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    V4_4,
    V3_9,
    V2_8,
    V2_1,
}

impl Version {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::V4_4 => "4.4.0",
            Self::V3_9 => "3.9.2",
            Self::V2_8 => "2.8.2",
            Self::V2_1 => "2.1.1",
        }
    }

    /// The release whose clients check this one's brokers.
    pub(super) fn of_clients(self) -> Self {
        if self == Self::V4_4 { self } else { Self::V3_9 }
    }

    /// A `java` command with this release's jars on its class path, to run one of Kafka's tools.
    pub fn java(self) -> Command {
        let mut java = Command::new("java");
        java.env("CLASSPATH", self.classpath()).args(QUICK_JVM);
        java
    }

    pub(super) fn classpath(self) -> String {
        output(script().args(["classpath", "--version", self.name()]))
    }
}

pub const QUICK_JVM: [&str; 5] = [
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=off",
];
