use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Child;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use super::{assert_refused, spawn, stdout, tool};
use crate::support::{Finished, bench, finish, number, start_on, sum};

const API_VERSIONS: (u8, u8) = (18, 0);
const UNKNOWN: (u8, u8) = (255, 0);

struct Served {
    child: Option<Child>,
    address: String,
}

impl Served {
    fn start(flags: &str) -> Self {
        let mut child = spawn(&format!("mock --topic t:2 --duration 10m {flags}"));
        let address = first_line(child.stdout.as_mut().unwrap());
        Self { child: Some(child), address }
    }

    fn load(&self, flags: &str) -> Finished {
        finish(start_on(&self.address, &format!("run {flags}")))
    }

    /// Sends requests that have no body, each a key and a version, on a new connection.
    fn send(&self, requests: &[(u8, u8)]) -> TcpStream {
        let frame =
            |&(key, version): &(u8, u8)| [0, 0, 0, 10, 0, key, 0, version, 0, 0, 0, 1, 0, 0];
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        stream.write_all(&Vec::from_iter(requests.iter().flat_map(frame))).unwrap();
        stream
    }

    /// Presses Ctrl-C, and gives the closing line.
    fn stop(mut self) -> String {
        let child = self.child.take().unwrap();
        kill_process(Pid::from_child(&child), Signal::INT).unwrap();
        let finished = finish(child);
        assert_eq!(finished.code, Some(0), "{finished:?}");
        finished.stderr
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        if let Some(child) = &mut self.child {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

fn first_line(pipe: impl Read) -> String {
    BufReader::new(pipe).lines().next().unwrap().unwrap()
}

#[test]
fn faults_strike_and_ctrl_c_gives_the_counts() {
    let served = Served::start("--fault produce:drop-reply --fault produce:error=19,times=2");
    assert!(served.address.starts_with("127.0.0.1:"));
    let result = served.load("--records 100 --verify").json(0);
    assert_eq!(result["verification"]["read"], 100);
    let counts = served.stop();
    assert!(
        counts.starts_with("records: 100 ") && counts.ends_with("faults fired: 3\n"),
        "{counts}"
    );
}

#[test]
fn a_ceiling_holds_while_records_are_discarded() {
    let served = Served::start("--discard --capacity 1k");
    let result = served.load("--records 500").json(0);
    assert!(number(&result["records_per_sec"]) < 1200.0, "{}", result["records_per_sec"]);
    assert!(served.stop().starts_with("records: 500 "));
}

#[test]
fn a_network_delay_slows_api_versions_and_a_delay_does_not() {
    let served = Served::start("--network-delay 200ms --delay 1h");
    let start = Instant::now();
    served.send(&[API_VERSIONS]).read_exact(&mut [0; 4]).unwrap();
    assert!(start.elapsed() >= Duration::from_millis(200));
}

#[test]
fn only_an_overlapping_request_runs_behind_a_held_reply() {
    for (flag, fired) in [("", 1), ("--overlap-requests", 2)] {
        let served = Served::start(&format!("--fault api-versions:hold-reply=1h,times=2 {flag}"));
        let _held = served.send(&[API_VERSIONS; 2]);
        // The mock reads connections in order, so this close shows that it has read the first.
        assert_eq!(served.send(&[UNKNOWN]).read(&mut [0]).unwrap(), 0);
        let counts = served.stop();
        assert!(counts.ends_with(&format!("faults fired: {fired}\n")), "{counts}");
    }
}

#[test]
fn a_scheduled_change_happens() {
    let mut served = Served::start("--brokers 2 --at 10ms:move-leader=t:0:1");
    let announced = first_line(served.child.as_mut().unwrap().stderr.as_mut().unwrap());
    assert_eq!(announced, "10ms:move-leader=t:0:1");
    let result = served.load("--records 10").json(0);
    assert_eq!(sum(&result["partitions"], "/leader"), 2.0);
}

#[test]
fn limited_versions_reach_clients() {
    let served = Served::start("--limit-versions produce:3-6");
    let findings = stdout(bench(&format!("doctor -b {}", served.address)), 3);
    assert!(findings.contains("to v6, not v7"), "{findings}");
}

#[test]
fn it_stops_by_itself_after_its_duration() {
    let address = stdout(tool("mock --brokers 3 --duration 1ms"), 0);
    assert_eq!(address.trim().split(',').count(), 3);
}

#[test]
fn bad_flags_are_refused_before_it_serves() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    for (flags, cause) in [
        ("--fault produce:close,broker=1", "--fault: the mock has no broker 1"),
        ("--at 1ms:stop-broker=4", "--at 1ms:stop-broker=4: the mock has no broker 4"),
        ("--at 1ms:move-leader=t:0:0", "no topic \"t\""),
        ("--at 1h:clear-faults", "later than --duration"),
        ("--delay 2=5ms", "--delay: the mock has no broker 2"),
        ("--network-delay 2=5ms", "--network-delay: the mock has no broker 2"),
        ("--capacity 0", "must be above zero"),
        ("--topic t", "NAME:PARTITIONS"),
        ("--discard --retention-bytes 1MiB", "--retention-bytes"),
        (
            &format!("--port {}", taken.local_addr().unwrap().port()),
            "--port: the mock cannot listen",
        ),
    ] {
        assert_refused(&format!("mock --duration 1s {flags}"), cause);
    }
}
