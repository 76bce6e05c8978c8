//! Runs a program in a child process, against a mock cluster that outlives it.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};
use std::{env, iter};

use kring::Config;
use kring_mock::Cluster;

use crate::fixture::{LONG, cluster, config};
use crate::own_process::{BACK_ENDS, own_case, this_test};
use crate::support::wait_until;

const BOOTSTRAP: &str = "KRING_TEST_BOOTSTRAP";
const PAUSED: &str = "the program has paused";

/// For each case and back end, runs `main` in a new process, and `watch` in this one. The cluster
/// has three brokers, each the leader of one partition. The exit timeout outlasts any test.
pub fn run_program<C: Copy>(
    cases: impl IntoIterator<Item = C>,
    main: impl FnOnce(C, Config),
    watch: impl Fn(C, &Cluster, Program),
) {
    let cases: Vec<_> =
        cases.into_iter().flat_map(|case| iter::repeat(case).zip(BACK_ENDS)).collect();
    if let Some(index) = own_case() {
        let (case, io) = cases[index];
        return main(case, config(env::var(BOOTSTRAP).unwrap(), io).exit_timeout(LONG));
    }
    for (index, (case, io)) in cases.into_iter().enumerate() {
        println!("case {}, on {io:?}", index / BACK_ENDS.len());
        let cluster = cluster(3, 3);
        let mut child = this_test(index)
            .env(BOOTSTRAP, cluster.bootstrap_servers())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        watch(case, &cluster, Program { child, stdout });
    }
}

/// In the program: waits for [`Program::at_pause`].
pub fn pause() {
    println!("{PAUSED}");
    io::stdin().read_line(&mut String::new()).unwrap();
}

pub struct Program {
    child: Child,
    stdout: BufReader<ChildStdout>,
}

impl Program {
    pub fn at_pause(&mut self, act: impl FnOnce()) {
        let has_paused = (&mut self.stdout).lines().any(|line| line.unwrap().ends_with(PAUSED));
        assert!(has_paused, "the program ended early: {}", self.stderr());
        act();
        writeln!(self.child.stdin.as_ref().unwrap()).unwrap();
    }

    /// Waits until it ends with this status, and gives its stderr.
    #[track_caller]
    pub fn exits_with(mut self, code: i32) -> String {
        wait_until("the program has ended", || self.child.try_wait().unwrap().is_some());
        let (status, stderr) = (self.child.wait().unwrap(), self.stderr());
        println!("{stderr}");
        assert_eq!(status.code(), Some(code), "{status}");
        stderr
    }

    fn stderr(&mut self) -> String {
        io::read_to_string(self.child.stderr.as_mut().unwrap()).unwrap()
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}
