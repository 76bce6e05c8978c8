//! Every request, at every version, has the bytes that kafka-protocol gives it.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::txn_offset_commit_request::*;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{self as oracle, Encodable};
use kring_engine::protocol::{self, *};
use uuid::Uuid;

use crate::allocation::measure;
use crate::random::{Random, cases, maybe_text, text};

const SEEDS: u64 = 100;

fn header(version: i16) -> Header<'static> {
    Header { version, correlation: 0x0102_0304, client_id: "clïent" }
}

fn their_frame<R: oracle::Request>(request: &R, header: Header<'_>) -> Vec<u8> {
    let mut frame = Vec::new();
    let their_header = RequestHeader::default()
        .with_request_api_key(R::KEY)
        .with_request_api_version(header.version)
        .with_correlation_id(header.correlation)
        .with_client_id(Some(text(header.client_id)));
    their_header.encode(&mut frame, R::header_version(header.version)).unwrap();
    request.encode(&mut frame, header.version).unwrap();
    [&(frame.len() as i32).to_be_bytes(), &frame[..]].concat()
}

#[track_caller]
fn assert_same(random: &Random, ours: impl Request, theirs: impl oracle::Request) {
    let header = header(random.version);
    assert_eq!(protocol::frame(&ours, header), their_frame(&theirs, header), "{}", random.case);
}

#[test]
fn api_versions() {
    for mut r in cases(ApiVersions::VERSIONS, SEEDS) {
        let (name, version) = (r.string(), r.string());
        let theirs = ApiVersionsRequest::default()
            .with_client_software_name(text(&name))
            .with_client_software_version(text(&version));
        assert_same(&r, ApiVersions { software_name: &name, software_version: &version }, theirs);
    }
}

#[test]
fn sasl_handshake() {
    for mut r in cases(SaslHandshake::VERSIONS, SEEDS) {
        let mechanism = &r.string();
        let theirs = SaslHandshakeRequest::default().with_mechanism(text(mechanism));
        assert_same(&r, SaslHandshake { mechanism }, theirs);
    }
}

#[test]
fn sasl_authenticate() {
    for mut r in cases(SaslAuthenticate::VERSIONS, SEEDS) {
        let bytes = r.bytes(20_000);
        let theirs = SaslAuthenticateRequest::default().with_auth_bytes(bytes.clone());
        assert_same(&r, SaslAuthenticate { bytes: &bytes }, theirs);
    }
}

#[test]
fn metadata() {
    for mut r in cases(Metadata::VERSIONS, SEEDS) {
        let (names, auto_create): (Vec<_>, _) = (r.some(Random::string), r.rng.bool());
        let topics: &Vec<_> = &names.iter().map(String::as_str).collect();
        let topic = |name: &&str| MetadataRequestTopic::default().with_name(Some(text(name)));
        let theirs = MetadataRequest::default()
            .with_topics(Some(topics.iter().map(topic).collect()))
            .with_allow_auto_topic_creation(auto_create);
        assert_same(&r, Metadata { topics, auto_create }, theirs);
    }
}

#[test]
fn find_coordinator() {
    for mut r in cases(FindCoordinator::VERSIONS, SEEDS) {
        for (kind, number) in [(CoordinatorKind::Group, 0), (CoordinatorKind::Transaction, 1)] {
            let key = &r.string();
            let theirs = FindCoordinatorRequest::default().with_key(text(key));
            assert_same(&r, FindCoordinator { key, kind }, theirs.with_key_type(number));
        }
    }
}

#[test]
fn init_producer_id() {
    for mut r in cases(InitProducerId::VERSIONS, SEEDS) {
        let (id, (millis, timeout), identity) = (r.maybe_string(), r.millis(), r.identity());
        let identity = r.since(3, identity, ProducerIdAndEpoch::NONE);
        let theirs = InitProducerIdRequest::default()
            .with_transactional_id(maybe_text(&id))
            .with_transaction_timeout_ms(millis)
            .with_producer_id(identity.producer_id.into())
            .with_producer_epoch(identity.epoch);
        let ours = InitProducerId { transactional_id: id.as_deref(), timeout, identity };
        assert_same(&r, ours, theirs);
    }
}

#[test]
fn describe_producers() {
    for mut r in cases(DescribeProducers::VERSIONS, SEEDS) {
        let (topic, partition) = (&r.string(), r.i32());
        let asked =
            TopicRequest::default().with_name(text(topic)).with_partition_indexes(vec![partition]);
        let theirs = DescribeProducersRequest::default().with_topics(vec![asked]);
        assert_same(&r, DescribeProducers { topic, partition }, theirs);
    }
}

#[test]
fn list_offsets() {
    for mut r in cases(ListOffsets::VERSIONS, SEEDS) {
        for (end, replica) in [(LogEnd::Replicated, -1), (LogEnd::Appended, -2)] {
            let (topic, partition, leader_epoch) = (&r.string(), r.i32(), r.i32());
            let latest = ListOffsetsPartition::default()
                .with_partition_index(partition)
                .with_current_leader_epoch(leader_epoch)
                .with_timestamp(-1);
            let asked =
                ListOffsetsTopic::default().with_name(text(topic)).with_partitions(vec![latest]);
            let theirs = ListOffsetsRequest::default()
                .with_replica_id(replica.into())
                .with_topics(vec![asked]);
            assert_same(&r, ListOffsets { topic, partition, leader_epoch, end }, theirs);
        }
    }
}

/// Entries whose topics repeat, in no order.
fn partitions(r: &mut Random) -> Vec<(&'static str, i32)> {
    (0..r.rng.usize(..9)).map(|_| (r.rng.choice(["b", "a", "c"]).unwrap(), r.i32())).collect()
}

fn by_topic<T>(entries: impl Iterator<Item = (&'static str, T)>) -> BTreeMap<TopicName, Vec<T>> {
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    entries.for_each(|(topic, entry)| topics.entry(text(topic)).or_default().push(entry));
    topics
}

#[test]
fn add_partitions_to_txn() {
    for mut r in cases(AddPartitionsToTxn::VERSIONS, SEEDS) {
        let (id, identity, partitions) = (&r.string(), r.identity(), &partitions(&mut r));
        let topics = by_topic(partitions.iter().copied()).into_iter().map(|(name, indexes)| {
            AddPartitionsToTxnTopic::default().with_name(name).with_partitions(indexes)
        });
        let theirs = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(text(id))
            .with_v3_and_below_producer_id(identity.producer_id.into())
            .with_v3_and_below_producer_epoch(identity.epoch)
            .with_v3_and_below_topics(topics.collect());
        assert_same(&r, AddPartitionsToTxn { transactional_id: id, identity, partitions }, theirs);
    }
}

#[test]
fn add_offsets_to_txn() {
    for mut r in cases(AddOffsetsToTxn::VERSIONS, SEEDS) {
        let (id, identity, group_id) = (&r.string(), r.identity(), &r.string());
        let theirs = AddOffsetsToTxnRequest::default()
            .with_transactional_id(text(id))
            .with_producer_id(identity.producer_id.into())
            .with_producer_epoch(identity.epoch)
            .with_group_id(text(group_id));
        assert_same(&r, AddOffsetsToTxn { transactional_id: id, identity, group_id }, theirs);
    }
}

#[test]
fn txn_offset_commit() {
    for mut r in cases(TxnOffsetCommit::VERSIONS, SEEDS) {
        let (offsets, their_offsets): (Vec<_>, Vec<_>) = (partitions(&mut r).into_iter())
            .map(|(topic, partition)| {
                let offset = r.i64();
                let theirs = TxnOffsetCommitRequestPartition::default()
                    .with_partition_index(partition)
                    .with_committed_offset(offset)
                    .with_committed_leader_epoch(-1)
                    .with_committed_metadata(None);
                let ours = CommittedOffset { topic, partition, offset };
                (ours, (topic, theirs))
            })
            .collect();
        let topics = by_topic(their_offsets.into_iter()).into_iter().map(|(name, offsets)| {
            TxnOffsetCommitRequestTopic::default().with_name(name).with_partitions(offsets)
        });
        let member = (r.i32(), r.string(), r.maybe_string());
        let (generation, member_id, instance_id) = r.since(3, member, (-1, String::new(), None));
        let ours = TxnOffsetCommit {
            transactional_id: &r.string(),
            identity: r.identity(),
            group_id: &r.string(),
            generation,
            member_id: &member_id,
            instance_id: instance_id.as_deref(),
            offsets: &offsets,
        };
        let theirs = TxnOffsetCommitRequest::default()
            .with_transactional_id(text(ours.transactional_id))
            .with_group_id(text(ours.group_id))
            .with_producer_id(ours.identity.producer_id.into())
            .with_producer_epoch(ours.identity.epoch)
            .with_generation_id(ours.generation)
            .with_member_id(text(ours.member_id))
            .with_group_instance_id(maybe_text(&instance_id))
            .with_topics(topics.collect());
        assert_same(&r, ours, theirs);
    }
}

#[test]
fn end_txn() {
    for mut r in cases(EndTxn::VERSIONS, SEEDS) {
        let (id, identity, commit) = (&r.string(), r.identity(), r.rng.bool());
        let theirs = EndTxnRequest::default()
            .with_committed(commit)
            .with_transactional_id(text(id))
            .with_producer_id(identity.producer_id.into())
            .with_producer_epoch(identity.epoch);
        assert_same(&r, EndTxn { transactional_id: id, identity, commit }, theirs);
    }
}

#[test]
fn produce() {
    for mut r in cases(ProduceWriter::VERSIONS, SEEDS) {
        let (id, acks, (millis, timeout)) = (r.maybe_string(), r.i16(), r.millis());
        let (header, topics) = (header(r.version), r.rng.usize(..4));
        let mut ours = ProduceWriter::new(header, id.as_deref(), acks, timeout, topics);
        let mut theirs = ProduceRequest::default()
            .with_transactional_id(maybe_text(&id))
            .with_acks(acks)
            .with_timeout_ms(millis);
        for _ in 0..topics {
            let (name, id, partitions) = (r.string(), r.topic_id(), r.rng.usize(..4));
            ours.topic(&name, id, partitions);
            let partitions = (0..partitions).map(|_| {
                let (index, head) = (r.i32(), r.bytes(61));
                let body: Vec<_> = r.some(|r| r.bytes(2048));
                ours.partition(index, &head, &body);
                let batch = [&head, &body.concat()[..]].concat();
                PartitionProduceData::default().with_index(index).with_records(Some(batch.into()))
            });
            let topic = TopicProduceData::default().with_partition_data(partitions.collect());
            theirs
                .topic_data
                .push(topic.with_name(text(&name)).with_topic_id(Uuid::from_bytes(id.0)));
        }
        let parts = ours.finish();
        assert!(parts.iter().all(|part| !part.is_empty()), "{}", r.case);
        assert!(parts.concat() == their_frame(&theirs, header), "{}", r.case);
    }
}

#[test]
fn produce_refers_to_large_parts_and_allocates_little() {
    let body = [1023, 1024, 65_536].map(|size| Bytes::copy_from_slice(&vec![7; size]).clone());
    let (parts, allocated) = measure(|| {
        let mut writer = ProduceWriter::new(header(13), None, -1, Duration::from_secs(1), 1);
        writer.topic("orders", TopicId::default(), 1);
        writer.partition(0, &[0; 61], &body);
        writer.finish()
    });
    let referred =
        body.each_ref().map(|own| parts.iter().any(|part| part.as_ptr() == own.as_ptr()));
    assert_eq!((referred, parts.len()), ([false, true, true], 4));
    assert!(allocated.calls <= 4 && allocated.bytes < 4096, "{allocated:?}");
}

#[test]
fn a_raw_frame_gets_the_header_of_its_encoding() {
    let header = header(0);
    let classic = ListGroupsRequest::default();
    assert_eq!(protocol::raw_frame(16, false, header, &[]), their_frame(&classic, header));
    let header = Header { version: 3, ..header };
    assert_eq!(protocol::raw_frame(16, true, header, &[0]), their_frame(&classic, header));
}

#[test]
fn timeouts_are_rounded_up_and_capped() {
    for (span, millis) in [(Duration::from_nanos(1), 1), (Duration::MAX, i32::MAX)] {
        let mut writer = Writer::new(true);
        writer.millis(span);
        assert_eq!(writer.as_slice(), millis.to_be_bytes());
    }
}
