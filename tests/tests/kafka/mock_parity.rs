//! The mock is true to Kafka: a real broker gives the answers that the mock's own tests demand of
//! it, and Apache's clients work against the mock.

#[path = "../../../mock/tests/cluster/conformance/mod.rs"]
mod conformance;

use kring_tests::kafka::{Cluster, Isolation, Java, Member, Outgoing, Version};

macro_rules! kafka_agrees {
    ($module:ident: $($case:ident),+) => {$(
        #[test]
        #[ignore = "needs Kafka: run scripts/test kafka"]
        fn $case() {
            for (cluster, v2) in [(Cluster::v2(), true), (Cluster::v1(), false)] {
                conformance::Broker::examine(cluster.bootstrap(), v2, conformance::$module::$case);
            }
        }
    )+};
}

conformance::for_each_case!(kafka_agrees);

fn record(partition: u32, value: &str) -> Outgoing<'_> {
    Outgoing { partition: Some(partition), key: Some(b"key"), value: Some(value.as_bytes()) }
}

#[test]
#[ignore = "needs Kafka: run scripts/test kafka"]
fn java_writes_every_codec_to_the_mock() {
    let mock = kring_mock::Cluster::builder().brokers(3).topic("codecs", 1).start().unwrap();
    let java = Java::new(Version::V4_4, &mock.bootstrap_servers());
    let codecs = ["none", "gzip", "snappy", "lz4", "zstd"];
    // Large enough for several snappy and lz4 blocks.
    let values = codecs.map(|codec| codec.repeat(50_000));
    for (codec, value) in codecs.iter().zip(&values) {
        let producer = java.producer(&[("compression.type", codec)]).unwrap();
        producer.send("codecs", &[record(0, value)]).unwrap();
    }
    let batches = mock.batches("codecs", 0).unwrap();
    assert_eq!(batches.iter().map(|batch| batch.codec).collect::<Vec<_>>(), [0, 1, 2, 3, 4]);
    let stored = mock.records("codecs", 0).unwrap();
    assert!(stored.into_iter().map(|record| record.value.unwrap()).eq(values.clone()));
    let read = java.read("codecs", Isolation::Committed);
    assert!(read.iter().map(|record| record.text()).eq(&values));
}

#[test]
#[ignore = "needs Kafka: run scripts/test kafka"]
fn java_runs_transactions_on_the_mock() {
    for level in [1, 2] {
        // The epoch overflows on the way under V2.
        let builder = kring_mock::Cluster::builder().transaction_version(level).first_epoch(32765);
        let mock = builder.brokers(3).topic("ledger", 2).start().unwrap();
        let member = Member { group: "readers".into(), generation: 4, id: "reader".into() };
        mock.set_group(&member.group, member.generation, &[(&member.id, None)]);
        let java = Java::new(Version::V4_4, &mock.bootstrap_servers());
        let producer = java.producer(&[("transactional.id", "writer")]).unwrap();
        for (round, value) in (1..).zip(["kept", "dropped", "kept too", "dropped"]) {
            producer.begin().unwrap();
            producer.send("ledger", &[record(0, value), record(1, value)]).unwrap();
            producer.send_offsets(&[("ledger", 0, round)], &member).unwrap();
            if value == "dropped" { producer.abort() } else { producer.commit() }.unwrap();
        }
        let read = java.read("ledger", Isolation::Committed);
        let read: Vec<_> = read.iter().map(|record| (record.offset, record.text())).collect();
        assert_eq!(read, [(0, "kept"), (4, "kept too")].repeat(2));
        assert_eq!(java.read("ledger", Isolation::Uncommitted).len(), 8);
        assert_eq!(java.committed_offsets("readers", "ledger"), [Some(3), None]);
        assert_eq!(mock.committed_records("ledger", 1).unwrap().len(), 2);
    }
}

#[test]
#[ignore = "needs Kafka: run scripts/test kafka"]
fn java_logs_in_to_the_mock() {
    let sasl = kring_mock::Sasl::new().user("alice", "secret");
    let mock = kring_mock::Cluster::builder().sasl(sasl).topic("private", 1).start().unwrap();
    let java = Java::new(Version::V4_4, &mock.bootstrap_servers());
    let scram = "scram.ScramLoginModule";
    for (mechanism, module) in
        [("PLAIN", "plain.PlainLoginModule"), ("SCRAM-SHA-256", scram), ("SCRAM-SHA-512", scram)]
    {
        let write = |password: &str| {
            let jaas = format!(
                r#"org.apache.kafka.common.security.{module} required username="alice" password="{password}";"#
            );
            let properties = [
                ("security.protocol", "SASL_PLAINTEXT"),
                ("sasl.mechanism", mechanism),
                ("sasl.jaas.config", &jaas),
            ];
            java.producer(&properties)?.send("private", &[record(0, mechanism)])
        };
        write("secret").unwrap();
        let refusal = write("wrong").unwrap_err();
        assert!(refusal.contains("SaslAuthenticationException"), "{refusal}");
    }
    assert_eq!(mock.records("private", 0).unwrap().len(), 3);
}
