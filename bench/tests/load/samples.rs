//! Records that the user supplies, and topics with rates and sizes of their own.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use kring_mock::{Cluster, Record};
use serde_json::Value;

use crate::support::*;

const SAMPLES: &str = concat!(
    "\u{feff}",
    r#"{"key": "a", "value_base64": "AAoNCv8=", "headers": [{"name": "h", "value": "1"}, {"name": "h"}]}"#,
    "\r\n\r\n",
    r#"{"key_base64": "Cg==", "value": null}"#,
    "\r\n",
    r#"{"value": ""}"#,
);

fn contents(records: &[Record]) -> Vec<String> {
    records.iter().map(|it| format!("{:?}", (&it.key, &it.value, &it.headers))).collect()
}

#[test]
fn samples_keep_their_keys_headers_and_bytes_through_a_file_and_a_topic() {
    let (cluster, folder) = (mock(1), tempfile::tempdir().unwrap());
    let (file, saved) = (folder.path().join("in"), folder.path().join("out"));
    fs::write(&file, SAMPLES).unwrap();
    let flags = format!("run --records 3 --sample-file {} --header env=a=b", file.display());
    assert_eq!(bench_on(&cluster, &flags).json(0)["payload_bytes"], 9 + 1 + 3 * 6);
    let sent = committed(&cluster);
    assert_eq!(
        Vec::from_iter(sent.iter().map(|it| it.key.as_deref())),
        [Some(&b"a"[..]), Some(b"\n"), None]
    );
    assert_eq!(
        Vec::from_iter(sent.iter().map(|it| it.value.as_deref())),
        [Some(&b"\0\n\r\n\xff"[..]), None, Some(b"")]
    );
    let headers = sent[0].headers.iter().map(|(name, value)| (name.as_str(), value.as_deref()));
    assert!(headers.eq([("h", Some(&b"1"[..])), ("h", None), ("env", Some(b"a=b"))]));

    let brokers = cluster.bootstrap_servers();
    let run = bench(&format!("sample -b {brokers} --topic t --output {}", saved.display()));
    assert_eq!((run.code, run.stdout.as_str()), (Some(0), "3 records of t\n"), "{run:?}");
    assert_eq!(fs::metadata(&saved).unwrap().permissions().mode() & 0o077, 0);
    for (topic, source) in
        [("u", "--sample-topic t".into()), ("v", format!("--sample-file {}", saved.display()))]
    {
        bench(&format!("run -b {brokers} --topic {topic} --records 3 {source} --json -")).json(0);
        assert_eq!(contents(&cluster.records(topic, 0).unwrap()), contents(&sent));
    }
}

#[test]
fn a_topics_samples_are_committed_records_without_the_generators_headers() {
    let cluster = mock(3);
    let load = "run --records 40 --keys sequential --transactional-id x --txn-records 10 \
                --abort-ratio 50% --verify --consumers 1";
    bench_on(&cluster, &format!("{load} {PATIENT_READERS}")).json(0);
    let run = bench(&format!("sample -b {} --topic t --output -", cluster.bootstrap_servers()));
    let lines = run.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let mut keys = Vec::from_iter(lines.map(|line| {
        assert!(line.get("headers").is_none());
        line["key"].as_str().unwrap().parse::<u32>().unwrap()
    }));
    keys.sort_unstable();
    assert_eq!(keys, Vec::from_iter((0..10).chain(20..30)));
    for count in [1, 9] {
        let brokers = cluster.bootstrap_servers();
        let run = bench(&format!("sample -b {brokers} --topic t --records {count} --output -"));
        assert_eq!(run.stdout.lines().count(), count, "{run:?}");
    }
}

#[test]
fn repeats_do_not_shrink_the_disks() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
    let (file, stored) = (folder.path().join("lines"), folder.path().join("result"));
    let [one, twenty, many] = [1, 20, 30_000].map(|lines| {
        let mut line = |_| String::from_iter((0..200).map(|_| random.digit(16))) + "\n";
        fs::write(&file, String::from_iter((0..lines).map(&mut line))).unwrap();
        let (file, stored) = (file.display(), stored.display());
        let load = "run --records 3000 --compression zstd --linger 1m --batch-size 64KiB";
        assert_eq!(bench(&format!("{load} --payload-file {file} --json {stored}")).code, Some(0));
        let run = bench(&format!(
            "report {stored} --target-rate 1k --headroom 0 --retention 1s --json -"
        ));
        let result = run.json(0);
        let is_inflated = number(&result["compression_ratio"]) > 2.5;
        assert_eq!(
            (is_inflated, run.stderr.contains("samples repeat")),
            (lines < 100, lines < 100)
        );
        need(&result["sizing"], "disk_bytes").unwrap() / 3000.0
    });
    // Hex digits hold four bits each.
    assert!((100.0..125.0).contains(&many), "{many}");
    assert!((100.0..125.0).contains(&twenty) && (100.0..160.0).contains(&one), "{twenty}, {one}");
}

#[test]
fn disks_are_not_sized_from_bytes_that_brokers_store_with_another_codec() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path().display();
    for (sent, stored, is_sized) in
        [("zstd", "uncompressed", false), ("none", "uncompressed", true), ("lz4", "lz4", true)]
    {
        let topic = format!("--partitions 1 --topic-config compression.type={stored}");
        assert_eq!(
            bench(&format!("run --records 10 --compression {sent} {topic} --json {path}")).code,
            Some(0)
        );
        let result =
            bench(&format!("report {path} --target-rate 1k --retention 1d --json -")).json(0);
        assert_eq!(need(&result["sizing"], "disk_bytes").is_some(), is_sized, "{sent}, {stored}");
    }
}

#[test]
fn the_generators_own_headers_are_not_sized() {
    for codec in ["none", "zstd"] {
        let [plain, stamped] = ["", "--verify --consumers 1 --max-e2e-p99 5m"].map(|flags| {
            let load =
                format!("run --records 1000 --linger 1m --payload random --compression {codec}");
            let result = bench(&format!("{load} {flags} --json -")).json(0);
            assert!(result.get("compression_ratio_without_repeats").is_none());
            number(&result["bytes_per_record"])
        });
        assert!(
            (101.0..112.0).contains(&plain) && (stamped / plain - 1.0).abs() < 0.03,
            "{plain}, {stamped}"
        );
    }
}

#[test]
fn topics_have_their_own_rates_and_sizes_in_records_or_bytes() {
    let cluster = Cluster::builder().start().unwrap();
    let run = |flags: &str| {
        let brokers = cluster.bootstrap_servers();
        let topics = "--topic-rate a=9k --topic-rate b=1MB --topic-record-size b=1000";
        bench(&format!("run -b {brokers} {topics} --records 1000 --threads 2 {flags} --json -"))
            .json(0)
    };
    assert_eq!(run("")["planned_rate"], 10_000.0);
    for (topic, count, size) in [("a", 900, 100), ("b", 100, 1000)] {
        let records = cluster.records(topic, 0).unwrap();
        assert!(records.len().abs_diff(count) <= 4, "{topic}: {}", records.len());
        assert!(records.iter().all(|record| record.value.as_ref().unwrap().len() == size));
    }
    // A record has 190 bytes on average.
    assert_eq!(run("--rate 3.8MB")["planned_rate"], 20_000.0);
}
