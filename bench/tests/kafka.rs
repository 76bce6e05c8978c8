//! The whole path on real Kafka: a file of text goes in, and Apache's consumer reads it back.

use std::fs;
use std::path::Path;
use std::process::Command;

use kring_tests::kafka::{Cluster, Isolation, Kfake, PATIENCE, Stored, output, repository, unique};
use kring_tests::server::SERVERS;
use serde_json::Value;

const TRANSACTIONS: usize = 8;
/// Enough for a transaction to spread over both shards.
const RECORDS_EACH: usize = 2000;

#[test]
#[ignore = "needs Kafka: run scripts/test kafka"]
fn exactly_the_committed_lines_are_read_on_4_4() {
    exactly_the_committed_lines_are_read(Cluster::v2());
}

#[test]
#[ignore = "needs Kafka: run scripts/test kafka"]
fn exactly_the_committed_lines_are_read_on_3_9() {
    exactly_the_committed_lines_are_read(Cluster::v3_9());
}

#[test]
#[ignore = "needs Kafka: run scripts/test kafka"]
fn a_load_makes_its_topic_and_is_verified_in_each_servers_versions() {
    for server in SERVERS {
        let id = unique("imitated");
        Cluster::v2().proxy().imitate(&id, server);
        verify(&Cluster::v2().proxy().bootstrap(), &id, server.has_transactions());
    }
    verify(Cluster::v2_1().bootstrap(), "old", true);
    verify(&Kfake::start().bootstrap, "other", true);
}

fn verify(bootstrap: &str, name: &str, has_transactions: bool) {
    let mut bench = Command::new(env!("CARGO_BIN_EXE_kring-bench"));
    bench.args(["run", "-b", bootstrap, "--topic", name, "-X", &format!("client.id={name}")]);
    bench.args(["--partitions", "3", "--records", "20000", "--verify", "--json", "-"]);
    let transactions =
        ["--transactional-id", name, "--txn-records", "2000", "--abort-ratio", "0.2"];
    bench.args(transactions.iter().filter(|_| has_transactions));
    let report: Value = serde_json::from_str(&output(&mut bench)).unwrap();
    assert_eq!(
        report["verification"]["read"],
        if has_transactions { 16_000 } else { 20_000 },
        "{name}"
    );
}

fn exactly_the_committed_lines_are_read(cluster: &Cluster) {
    let (lines, file) = (real_text(), tempfile::NamedTempFile::new().unwrap());
    fs::write(&file, lines.join("\n")).unwrap();
    let committed: Vec<_> =
        (0..TRANSACTIONS * RECORDS_EACH).filter(|number| number / RECORDS_EACH % 4 != 3).collect();
    for codec in ["none", "gzip", "snappy", "lz4", "zstd"] {
        for io in ["uring", "epoll"] {
            let topic = unique(&format!("lines-{codec}-{io}"));
            let report = run(cluster, &topic, file.path(), ["--compression", codec, "--io", io]);
            assert_eq!(report["io"], io);
            assert_eq!(report["records"]["acked"], TRANSACTIONS * RECORDS_EACH);
            assert_eq!(report["transactions"]["committed"], TRANSACTIONS / 4 * 3);
            assert_eq!(report["transactions"]["aborted"], TRANSACTIONS / 4);

            let stored = cluster.java().read(&topic, Isolation::Committed);
            let partitions: Vec<_> = stored.chunk_by(|a, b| a.partition == b.partition).collect();
            assert_eq!(partitions.len(), 16, "{topic}");
            assert!(partitions.iter().all(|all| all.iter().map(number).is_sorted()), "{topic}");
            for record in &stored {
                assert_eq!(record.text(), lines[number(record) % lines.len()], "{topic}");
            }
            let mut numbers: Vec<_> = stored.iter().map(number).collect();
            numbers.sort_unstable();
            assert!(numbers == committed, "{topic} has other records than were committed");
        }
    }
}

/// The lines of the manual and the licences, without the empty ones, which are not sent.
fn real_text() -> Vec<String> {
    let manual = fs::read_dir(repository().join("docs")).unwrap().map(|page| page.unwrap().path());
    let pages = manual.filter(|page| page.extension().is_some_and(|extension| extension == "md"));
    let others = ["README.md", "LICENSE-APACHE"].map(|name| repository().join(name));
    let texts: Vec<_> = pages.chain(others).map(|path| fs::read_to_string(path).unwrap()).collect();
    let lines = texts.iter().flat_map(|text| text.lines());
    lines.filter(|line| !line.is_empty()).map(String::from).collect()
}

/// Every fourth transaction is aborted, and each record's key is its number.
fn run(cluster: &Cluster, topic: &str, file: &Path, choices: [&str; 4]) -> Value {
    let mut bench = Command::new(env!("CARGO_BIN_EXE_kring-bench"));
    bench.args(["run", "--bootstrap-server", cluster.bootstrap(), "--json", "-"]).args(choices);
    bench.args(["--topic", topic, "--partitions", "16", "--shards", "2", "--keys", "sequential"]);
    bench.args(["--transactional-id", topic, "--abort-ratio", "0.25"]);
    bench.args(["--txn-records", &RECORDS_EACH.to_string()]);
    bench.args(["--records", &(TRANSACTIONS * RECORDS_EACH).to_string()]);
    for timeout in ["socket.connection.setup", "request", "transaction"] {
        bench.args(["-X", &format!("{timeout}.timeout.ms={}", PATIENCE.as_millis())]);
    }
    serde_json::from_str(&output(bench.arg("--payload-file").arg(file))).unwrap()
}

fn number(record: &Stored) -> usize {
    str::from_utf8(record.key.as_deref().unwrap()).unwrap().parse().unwrap()
}
