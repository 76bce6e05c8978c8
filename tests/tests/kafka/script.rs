//! `scripts/kafka`, as a user runs it.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use kring_tests::kafka::{eventually, output, repository};

fn script(action: &str, dir: &Path) -> Command {
    let mut script = Command::new(repository().join("scripts/kafka"));
    script.arg(action).arg("--dir").arg(dir);
    script
}

#[test]
#[ignore = "needs Kafka: run scripts/test kafka"]
fn a_cluster_ends_when_its_owner_is_killed() {
    let scratch = tempfile::tempdir().unwrap();
    let dir = scratch.path().join("a cluster");
    let mut owner = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    let owner_id = owner.id().to_string();
    let address = output(script("start", &dir).args(["--port", "free", "--owner", &owner_id]));
    assert_eq!(output(&mut script("status", &dir)), format!("broker 0 {address} running"));
    let process = fs::read_to_string(dir.join("0/process")).unwrap();
    let command_line = format!("/proc/{}/cmdline", process.split(' ').next().unwrap());
    let is_running = || fs::read_to_string(&command_line).is_ok_and(|s| s.contains("kafka.Kafka"));
    assert!(is_running());

    owner.kill().unwrap();
    eventually("the broker and its data to go", || (!is_running() && !dir.exists()).then_some(()));
    owner.wait().unwrap();
}

#[test]
#[ignore = "needs Kafka: run scripts/test kafka"]
fn a_directory_that_holds_something_else_is_left_alone() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("notes"), "precious").unwrap();
    let refusal = script("start", dir.path()).args(["--port", "free"]).output().unwrap();
    output(&mut script("stop", dir.path()));

    assert_eq!(refusal.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&refusal.stderr).contains("holds no cluster"));
    assert_eq!(fs::read_to_string(dir.path().join("notes")).unwrap(), "precious");
}
