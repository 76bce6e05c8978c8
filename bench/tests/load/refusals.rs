use crate::support::*;

#[test]
fn bad_input_is_refused_by_name_before_any_connection() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("blank"), "\r\n\n").unwrap();
    std::fs::write(folder.path().join("avro"), b"\n\0\0\0\0\x07").unwrap();
    std::fs::write(folder.path().join("records"), "{}\n{\"secret\": 1}").unwrap();
    let cluster = mock(1);
    for (words, name) in [
        ("run --rate 0", "--rate"),
        ("run --rate -5", "--rate"),
        ("run --records -5", "--records"),
        ("run --duration 30", "--duration"),
        ("run --duration -1s", "--duration"),
        ("run --linger 3parsecs", "--linger"),
        ("run --records 5 --duration 1s", "--duration"),
        ("run --rate 5 --steps 1,2", "--steps"),
        ("run --arrivals poisson", "--arrivals"),
        ("run --record-size 2MiB", "--record-size"),
        ("run --payload-file DIR/missing", "missing"),
        ("run --payload-file DIR/blank", "blank"),
        ("run --payload-file DIR/blank --record-size 5", "--record-size"),
        ("run --payload-file DIR/avro", "avro: line 2 has the byte 0x00"),
        ("run --sample-file DIR/records", "records: line 2: "),
        ("run --sample-file DIR/blank", "blank: it has no records"),
        ("run --sample-file DIR/records --payload-file DIR/blank", "--sample-file"),
        ("run --header secret", "--header"),
        ("run --header kring=1", "--header"),
        ("run --rate 10Mb", "--rate"),
        ("run --rate 1MB --record-size 0", "--rate"),
        ("run --topic a,b --topic-rate a=5", "\"b\" has none"),
        ("run --topic a --topic-record-size b=5", "--topic-record-size"),
        ("run --isolation read_uncommitted", "--isolation needs readers"),
        ("run --max-e2e-p99 1s", "--max-e2e-p99 needs readers"),
        ("run --consumers 2 --subscriptions 0", "--consumers needs readers"),
        ("run --consumers 1 --consumer-property group.id=a", "--consumer-property"),
        ("run --consumers 1 --backlog 1MB", "--rate"),
        ("run --consumers 1 --worker 0/2", "--start-at"),
        ("run --producers 40001", "--producers"),
        ("run --compression-ratio 3", "--compression"),
        ("run --compression lz4 --compression-ratio 900", "--compression-ratio"),
        ("run --txn-records 5", "--transactional-id"),
        ("run --transactional-id x --abort-ratio 2", "--abort-ratio"),
        ("run --transactional-id x --threads 2 --producers 1", "--producers"),
        ("run --transactional-id x --txn-duration 1h", "--txn-duration"),
        ("run --local --shards 2", "--shards"),
        ("run --local -X kring.shards=2", "kring.shards"),
        ("run --local -X kring.cores=0", "kring.cores"),
        ("run --local --producers 2", "--producers"),
        ("run --local --threads 2 --producers 1", "--producers"),
        ("run --replication-factor 3", "--partitions"),
        ("run --topic a --topic a", "--topic"),
        ("run --worker 2/2", "--worker"),
        ("run --start-at 1000", "--start-at"),
        ("run --verify -X acks=0", "--verify"),
        ("run -X lingr.ms=5", "lingr.ms"),
        ("run -X secret", "-X"),
        ("run --command-config DIR/missing", "--command-config"),
        ("run --json DIR/missing/result.json", "--json"),
        ("capacity", "--p99"),
        ("capacity --p99 10ms --worker 0/2", "--worker"),
        ("capacity --p99 10ms --retention 7d", "--target-rate"),
        ("capacity --p99 10ms --target-rate 1k --headroom 100%", "--headroom"),
        ("capacity --e2e-p99 10ms", "--e2e-p99 needs readers"),
        ("capacity --p99 10ms --target-rate 0x", "--target-rate"),
        ("capacity --p99 10ms --consumers 1 --backlog 1s", "--backlog"),
        ("sweep --vary record-size=1,2 --topic t --topic-record-size t=5", "--vary record-size"),
        ("sweep --vary acks=2", "acks=2"),
        ("sweep --vary linger=0 --csv DIR/a --json DIR/a", "--csv and --json"),
        ("sweep --vary compression=none,brotli", "compression=brotli"),
        ("sweep --vary record-size=100,2MiB", "--record-size"),
        ("sweep --vary linger=0,1ms --linger 5ms", "--vary linger"),
        ("sweep --vary shards=1,2 --local", "--local"),
        ("sweep --vary colour=red", "colour"),
        ("sweep --vary linger=0 --csv DIR", "--csv"),
    ] {
        let words = words.replace("DIR", folder.path().to_str().unwrap());
        let run = bench(&format!("{words} --bootstrap-server {}", cluster.bootstrap_servers()));
        assert_eq!((run.code, run.stdout.as_str()), (Some(2), ""), "{words}: {run:?}");
        let complaint = run.stderr.split("\n\n").next().unwrap();
        assert!(complaint.contains(name) && !complaint.contains("secret"), "{words}: {run:?}");
    }
    assert_eq!(cluster.counters().accepted_connections, 0);
}

#[test]
fn a_topic_that_cannot_be_made_is_bad_configuration() {
    for (flags, words) in
        [("--topic a/b", "a/b"), ("--partitions 1 --replication-factor 9", "create")]
    {
        let run = bench(&format!("run {flags}"));
        assert_eq!(run.code, Some(2), "{run:?}");
        assert!(run.stderr.contains(words), "{run:?}");
    }
}

#[test]
fn a_cluster_that_does_not_answer_exits_with_three() {
    let cluster = mock(1);
    cluster.pause(std::time::Duration::from_secs(3600));
    let run = bench_on(&cluster, "run -X socket.connection.setup.timeout.ms=200");
    assert_eq!((run.code, run.stdout.as_str()), (Some(3), ""), "{run:?}");
}
