//! The files that a command reads and writes.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::{Command, Stdio};

use kring_tests::kafka::eventually;

use crate::support::*;

const RESULT: &str = include_str!("../fixtures/format-1.json");
const CAPACITY: &str = "capacity --p99 1m --duration 10ms --warmup 0 --rate 200 --max-rate 200";

fn run_in(folder: &Path, mut command: Command) -> Finished {
    finish(command.current_dir(folder).spawn().unwrap())
}

#[test]
fn no_output_replaces_an_input_by_any_name() {
    let tls = "-X security.protocol=SSL -X ssl.ca.location";
    let ca = include_str!("../fixtures/ca.pem");
    for (words, contents, name) in [
        ("run --payload-file in/file --json", "a\n", "--payload-file"),
        ("run --command-config in/file --html", "linger.ms=1\n", "--command-config"),
        (&format!("run {tls}=in/file --json"), ca, "ssl.ca.location"),
        (&format!("run {tls}=in --json"), ca, "ssl.ca.location"),
        ("run --sample-file in/file --json", "{}", "--sample-file"),
        ("run --driver in/file --json", "driverClass: a.kafka.b", "--driver"),
        ("capacity --p99 1s --payload-file in/file --html", "a\n", "--payload-file"),
        ("sweep --vary linger=0 --payload-file in/file --csv", "a\n", "--payload-file"),
        ("report in/file --html", RESULT, "a result"),
        ("report other --baseline in/file --json", RESULT, "--baseline"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let at = |name| folder.path().join(name);
        fs::create_dir(at("in")).unwrap();
        fs::write(at("in/file"), contents).unwrap();
        fs::write(at("other"), RESULT).unwrap();
        symlink("in/file", at("soft")).unwrap();
        fs::hard_link(at("in/file"), at("hard")).unwrap();
        for output in ["in/file", "./in/../in/file", "soft", "hard"] {
            let run = run_in(folder.path(), command(&format!("{words} {output}")));
            assert_eq!(run.code, Some(2), "{words} {output}: {run:?}");
            assert!(run.stderr.contains(&format!("{output} is also read, as {name}")), "{run:?}");
            assert_eq!(fs::read_to_string(at(output)).unwrap(), contents);
        }
    }
}

#[test]
fn files_are_written_whatever_becomes_of_stdout_and_stderr() {
    let full = || Stdio::from(File::create("/dev/full").unwrap());
    let closed = || Stdio::from(io::pipe().unwrap().1);
    for (words, files) in [
        ("run --records 1 --json a --html b", &["a", "b"][..]),
        ("run --records 1 --json - --html b", &["b"]),
        (&format!("{CAPACITY} --json a --html b"), &["a", "b"]),
        ("sweep --vary linger=0 --repeats 1 --records 1 --csv a", &["a"]),
        ("report result --json a --html b", &["a", "b"]),
    ] {
        for (stream, is_full) in [(&full as &dyn Fn() -> Stdio, true), (&closed, false)] {
            let folder = tempfile::tempdir().unwrap();
            fs::write(folder.path().join("result"), RESULT).unwrap();
            let mut command = command(words);
            command.stdout(stream()).stderr(stream());
            let code = run_in(folder.path(), command).code;
            // Whether `capacity` finds its rate depends on the machine.
            if is_full || !words.starts_with("capacity") {
                assert_eq!(code, Some(i32::from(is_full)), "{words}");
            }
            for file in files {
                let text = fs::read_to_string(folder.path().join(file)).expect(words);
                assert!(text.contains("p99"), "{words}: {text}");
            }
        }
    }
}

#[test]
fn one_output_that_fails_stops_no_other() {
    let folder = tempfile::tempdir().unwrap();
    let run = run_in(folder.path(), command("run --records 1 --json /dev/full --html page"));
    assert_eq!(run.code, Some(1), "{run:?}");
    assert!(run.stderr.contains("--json: cannot write"), "{run:?}");
    assert!(run.stdout.contains("1 acknowledged") && folder.path().join("page").exists());
}

#[test]
fn a_file_that_is_replaced_keeps_its_mode() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("result");
    for mode in [0o600, 0o640, 0o666] {
        fs::write(&path, "old").unwrap();
        fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
        assert_eq!(run_in(folder.path(), command("run --records 1 --json result")).code, Some(0));
        assert!(fs::read_to_string(&path).unwrap().contains("acked"));
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o7777, mode);
    }
}

/// The peak memory of a slow load by the time of its first record.
fn peak_memory(words: &str, payloads: &str) -> usize {
    let (cluster, file) = (mock(1), tempfile::NamedTempFile::new().unwrap());
    fs::write(&file, payloads).unwrap();
    let (path, brokers) = (file.path().display(), cluster.bootstrap_servers());
    let flags = format!("--payload-file {path} --topic t --bootstrap-server {brokers}");
    let mut child = start(&format!("{words} {flags}"));
    eventually("a record", || (cluster.counters().records > 0).then_some(()));
    let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
    child.kill().unwrap();
    child.wait().unwrap();
    let kib = status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap();
    kib.parse::<usize>().unwrap() << 10
}

#[test]
fn a_payload_file_takes_its_own_size_in_memory_and_four_bytes_a_line() {
    const SLACK: usize = 8 << 20;
    for words in [
        "run --rate 1 --duration 1h",
        "perf-test --num-records 3600 --throughput 1 \
         --producer-props socket.connection.setup.timeout.ms=120000",
    ] {
        let least = peak_memory(words, "a\n");
        for (length, lines) in [(1, 2 << 20), (1000, 24 << 10)] {
            let text = format!("\u{feff}{}", ("a".repeat(length) + "\n").repeat(lines));
            let taken = peak_memory(words, &text).saturating_sub(least);
            assert!(taken < text.len() + 4 * lines + SLACK, "{words}: {taken} for {lines} lines");
        }
    }
}

#[test]
fn a_delimiter_names_the_line_that_is_not_utf8() {
    let (cluster, file) = (mock(1), tempfile::NamedTempFile::new().unwrap());
    fs::write(&file, b"a;b\n\xe9;c\n").unwrap();
    let (path, brokers) = (file.path().display(), cluster.bootstrap_servers());
    let words = format!(
        "perf-test --topic t --num-records 1 --throughput -1 --bootstrap-server {brokers} \
         --payload-file {path}"
    );
    assert_eq!(finish(start(&words)).code, Some(0));
    let run = finish(start(&format!("{words} --payload-delimiter ;")));
    assert!(run.code == Some(2) && run.stderr.contains("line 2 is not UTF-8"), "{run:?}");
}
