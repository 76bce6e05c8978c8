//! franz-go's fake cluster, from `tests/kfake`: a server that is neither Kafka nor ours.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use super::java::Java;
use super::support::repository;
use super::version::Version;

pub struct Kfake {
    pub bootstrap: String,
    pub java: Java,
    process: Child,
}

impl Kfake {
    pub fn start() -> Self {
        let mut go = Command::new("go");
        go.current_dir(repository().join("tests/kfake")).args(["run", "."]);
        let spawned = go.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut process = spawned.expect("Go is installed");
        let mut lines = BufReader::new(process.stdout.as_mut().unwrap()).lines();
        let bootstrap = lines.next().expect("kfake starts").unwrap();
        Self { java: Java::new(Version::V4_4, &bootstrap), bootstrap, process }
    }
}

impl Drop for Kfake {
    fn drop(&mut self) {
        self.java.close();
        // This closes its input, which ends it.
        let _ = self.process.wait();
    }
}
