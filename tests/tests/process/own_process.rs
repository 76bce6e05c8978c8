//! Runs a test in a child process, and looks at that process through `/proc`.

use std::process::Command;
use std::{env, fs, thread};

use kring_engine::Io;

const CASE: &str = "KRING_TEST_CASE";

/// Runs the calling test again for each case, alone in a new process, where it calls `body`.
pub fn in_own_process<C>(cases: impl IntoIterator<Item = C>, body: impl FnOnce(C)) {
    let mut cases = cases.into_iter();
    if let Ok(index) = env::var(CASE) {
        return body(cases.nth(index.parse().unwrap()).unwrap());
    }
    let test = thread::current();
    for index in 0..cases.count() {
        let child = Command::new(env::current_exe().unwrap())
            .args([test.name().unwrap(), "--exact", "--nocapture"])
            .env(CASE, index.to_string())
            .output()
            .unwrap();
        let output = String::from_utf8([child.stdout, child.stderr].concat()).unwrap();
        println!("case {index}: {output}");
        assert!(child.status.success(), "case {index} ended with {}", child.status);
        assert!(output.contains(" 1 passed"), "case {index} did not run");
    }
}

pub const BACK_ENDS: [Io; 2] = [Io::Uring, Io::Epoll];

pub fn descriptors() -> usize {
    fs::read_dir("/proc/self/fd").unwrap().count()
}

/// The `/proc` status of each of the producer's threads.
pub fn kring_threads() -> Vec<String> {
    let tasks = fs::read_dir("/proc/self/task").unwrap();
    let statuses =
        tasks.filter_map(|task| fs::read_to_string(task.ok()?.path().join("status")).ok());
    statuses
        .filter(|status| {
            field(status, "Name").strip_prefix("kring-").is_some_and(|role| role != "mock")
        })
        .collect()
}

pub fn peak_resident_bytes() -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    field(&status, "VmHWM").trim_end_matches(" kB").parse::<usize>().unwrap() << 10
}

pub fn field<'a>(status: &'a str, name: &str) -> &'a str {
    status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap().trim()
}
