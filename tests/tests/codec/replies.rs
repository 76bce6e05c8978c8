//! Every reply that kafka-protocol writes is read alike, and is safe to read when damaged.

use std::ops::RangeInclusive;
use std::time::Duration;

use kafka_protocol::messages::add_partitions_to_txn_response::*;
use kafka_protocol::messages::api_versions_response::*;
use kafka_protocol::messages::describe_producers_response as described;
use kafka_protocol::messages::list_offsets_response::*;
use kafka_protocol::messages::metadata_response::*;
use kafka_protocol::messages::produce_response::*;
use kafka_protocol::messages::txn_offset_commit_response::*;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Encodable, HeaderVersion};
use kring_engine::protocol::{self, *};
use kring_engine::{Address, Error, ErrorKind};
use uuid::Uuid;

use crate::allocation::measure;
use crate::random::{Random, cases, maybe_text, text};

const SEEDS: u64 = 40;

fn frame<R: Encodable + HeaderVersion>(r: &mut Random, reply: &R) -> Vec<u8> {
    let mut frame = Vec::new();
    let header = ResponseHeader::default().with_correlation_id(77);
    let header_version = R::header_version(r.version);
    header.with_unknown_tagged_fields(r.tags()).encode(&mut frame, header_version).unwrap();
    reply.encode(&mut frame, r.version).unwrap();
    frame
}

/// `make` gives a reply as kafka-protocol has it, and what we must read from that.
fn check_decoder<Theirs: Encodable + HeaderVersion, Ours: PartialEq>(
    versions: RangeInclusive<i16>,
    decode: impl Fn(i16, &[u8]) -> Result<Ours, Error>,
    make: impl Fn(&mut Random) -> (Theirs, Ours),
) {
    for mut r in cases(versions, SEEDS) {
        let (theirs, ours) = make(&mut r);
        let frame = frame(&mut r, &theirs);
        assert_eq!(protocol::correlation(&frame), Ok(77));
        assert!(decode(r.version, &frame).expect(&r.case) == ours, "{}", r.case);
        for length in 0..frame.len() {
            let error = decode(r.version, &frame[..length]).err().map(|error| error.kind());
            assert_eq!(error, Some(ErrorKind::Protocol), "{}, cut at {length}", r.case);
        }
        for _ in 0..100 {
            let damaged = damage(&mut r, frame.clone());
            let (_, allocated) = measure(|| decode(r.version, &damaged));
            assert!(allocated.bytes <= 12 * damaged.len() + (20 << 10), "{}", r.case);
        }
    }
}

/// Puts noise or a huge length somewhere.
fn damage(r: &mut Random, mut frame: Vec<u8>) -> Vec<u8> {
    let noise = r.bytes(8);
    let patches = [&noise[..], b"\xff\xff\xff\xff\x07", b"\x7f\xff\xff\xff", b"\xff\xff\x7f"];
    let start = r.rng.usize(..frame.len());
    let end = frame.len().min(start + r.rng.usize(..6));
    frame.splice(start..end, r.rng.choice(patches).unwrap().iter().copied());
    frame
}

fn check<R: Request<Reply: PartialEq>, Theirs: Encodable + HeaderVersion>(
    make: impl Fn(&mut Random) -> (Theirs, Throttled<R::Reply>),
) {
    check_decoder(R::VERSIONS, protocol::decode::<R>, make);
}

#[test]
fn api_versions() {
    let decode = |version, frame: &[u8]| {
        let (ApiVersionsReply { code, versions }, throttle) =
            protocol::decode::<ApiVersions>(version, frame)?;
        let ranges: Vec<_> = (0..4).filter_map(|key| versions.range(key)).collect();
        Ok((code, ranges, throttle, versions.features_epoch, versions.transaction_level))
    };
    check_decoder(ApiVersions::VERSIONS, decode, |r| {
        let (code, (millis, throttle), epoch, level) = (r.code(), r.millis(), r.i64(), r.i16());
        let ranges: Vec<_> = r.some(|r| (r.i16(), r.i16()));
        let keys = (0..).zip(&ranges).map(|(key, &(min, max))| {
            let entry = ApiVersion::default().with_unknown_tagged_fields(r.tags());
            entry.with_api_key(key).with_min_version(min).with_max_version(max)
        });
        let features = [("transaction.version", level), ("group.version", 1)].map(|(name, max)| {
            FinalizedFeatureKey::default().with_name(text(name)).with_max_version_level(max)
        });
        let theirs = ApiVersionsResponse::default()
            .with_error_code(code.0)
            .with_api_keys(keys.collect())
            .with_throttle_time_ms(millis)
            .with_supported_features(vec![SupportedFeatureKey::default().with_max_version(9)])
            .with_finalized_features_epoch(epoch)
            .with_finalized_features(features.into())
            .with_unknown_tagged_fields(r.tags());
        let throttle = r.since(2, throttle, Duration::ZERO);
        (theirs, (code, ranges, throttle, r.since(3, epoch, -1), r.since(3, level, 0)))
    });
}

#[test]
fn sasl_handshake() {
    check::<SaslHandshake, _>(|r| {
        let ours = SaslHandshakeReply { code: r.code(), mechanisms: r.some(Random::string) };
        let theirs = SaslHandshakeResponse::default()
            .with_error_code(ours.code.0)
            .with_mechanisms(ours.mechanisms.iter().map(|name| text(name)).collect());
        (theirs, (ours, Duration::ZERO))
    });
}

#[test]
fn sasl_authenticate() {
    check::<SaslAuthenticate, _>(|r| {
        let (code, message, bytes) = (r.code(), r.maybe_string(), r.bytes(200));
        let lifetime = r.rng.bool().then(|| r.millis());
        let theirs = SaslAuthenticateResponse::default()
            .with_error_code(code.0)
            .with_error_message(maybe_text(&message))
            .with_auth_bytes(bytes.clone())
            .with_session_lifetime_ms(lifetime.map_or(0, |(millis, _)| millis.into()))
            .with_unknown_tagged_fields(r.tags());
        let lifetime = lifetime.map(|(_, span)| span).filter(|_| r.version >= 1);
        let message = message.unwrap_or_default().into();
        (
            theirs,
            (
                SaslAuthenticateReply { code, message, bytes: bytes.into(), lifetime },
                Duration::ZERO,
            ),
        )
    });
}

#[test]
fn metadata() {
    check::<Metadata, _>(|r| {
        let ((millis, throttle), cluster_id, code) = (r.millis(), r.maybe_string(), r.code());
        let (their_brokers, brokers) = r.some(|r| {
            let (node, address) = (r.i32(), r.address());
            let theirs = MetadataResponseBroker::default()
                .with_node_id(node.into())
                .with_host(text(&address.host))
                .with_port(address.port.into())
                .with_rack(maybe_text(&r.maybe_string()));
            (theirs.with_unknown_tagged_fields(r.tags()), (node, address))
        });
        let ((their_topics, topics), controller) = (r.some(topic_metadata), r.i32());
        let theirs = MetadataResponse::default()
            .with_throttle_time_ms(millis)
            .with_brokers(their_brokers)
            .with_cluster_id(maybe_text(&cluster_id))
            .with_controller_id(controller.into())
            .with_topics(their_topics)
            .with_error_code(code.0)
            .with_unknown_tagged_fields(r.tags());
        let code = r.since(13, code, Code::NONE);
        let throttle = r.since(6, throttle, Duration::ZERO);
        (theirs, (MetadataReply { brokers, cluster_id, controller, topics, code }, throttle))
    });
}

fn topic_metadata(r: &mut Random) -> (MetadataResponseTopic, TopicMetadata) {
    let (their_partitions, partitions) = r.some(|r| {
        let (code, index, leader, leader_epoch) = (r.code(), r.i32(), r.i32(), r.i32());
        let theirs = MetadataResponsePartition::default()
            .with_error_code(code.0)
            .with_partition_index(index)
            .with_leader_id(leader.into())
            .with_leader_epoch(leader_epoch)
            .with_replica_nodes(r.some(|r| BrokerId(r.i32())))
            .with_isr_nodes(r.some(|r| BrokerId(r.i32())))
            .with_offline_replicas(r.some(|r| BrokerId(r.i32())))
            .with_unknown_tagged_fields(r.tags());
        let (leader_epoch, replicas) = (r.since(7, leader_epoch, -1), theirs.replica_nodes.len());
        (theirs, PartitionMetadata { index, leader, leader_epoch, replicas: replicas as u32 })
    });
    let id = if r.version >= 10 { r.topic_id() } else { TopicId::default() };
    let ours = TopicMetadata { code: r.code(), name: r.string(), id, partitions };
    let theirs = MetadataResponseTopic::default()
        .with_error_code(ours.code.0)
        .with_name(Some(text(&ours.name)))
        .with_topic_id(Uuid::from_bytes(ours.id.0))
        .with_partitions(their_partitions);
    (theirs.with_unknown_tagged_fields(r.tags()), ours)
}

#[test]
fn produce() {
    check_decoder(ProduceWriter::VERSIONS, ProduceReply::decode_frame, |r| {
        let (millis, throttle) = r.millis();
        let (their_topics, topics) = r.some(|r| {
            let (name, id) = (r.string(), r.topic_id());
            let (their_partitions, partitions) = r.some(produced_partition);
            let theirs = TopicProduceResponse::default()
                .with_name(text(&name))
                .with_topic_id(Uuid::from_bytes(id.0))
                .with_partition_responses(their_partitions)
                .with_unknown_tagged_fields(r.tags());
            let (name, id) = r.since(13, (String::new(), id), (name, TopicId::default()));
            (theirs, ProducedTopic { name, id, partitions })
        });
        let endpoints: Vec<_> = r.some(|r| (r.i32(), r.address()));
        let endpoints = r.since(10, endpoints, Vec::new());
        let their_endpoints = endpoints.iter().map(|(node, Address { host, port })| {
            let endpoint = NodeEndpoint::default().with_node_id(BrokerId(*node));
            endpoint.with_host(text(host)).with_port((*port).into())
        });
        let theirs = ProduceResponse::default()
            .with_responses(their_topics)
            .with_throttle_time_ms(millis)
            .with_node_endpoints(their_endpoints.collect())
            .with_unknown_tagged_fields(r.tags());
        (theirs, (ProduceReply { topics, endpoints }, throttle))
    });
}

fn produced_partition(r: &mut Random) -> (PartitionProduceResponse, ProducedPartition) {
    let (index, code, base_offset, append_time) = (r.i32(), r.code(), r.i64(), r.i64());
    let record_errors: Vec<_> =
        r.some(|r| RecordError { index: r.i32(), message: r.maybe_string() });
    let of_records = record_errors.iter().map(|RecordError { index, message }| {
        let error = BatchIndexAndErrorMessage::default().with_batch_index(*index);
        error.with_batch_index_error_message(maybe_text(message))
    });
    let (message, log_start) = (r.maybe_string(), r.i64());
    let leader = (r.version >= 10 && r.rng.bool()).then(|| (r.rng.i32(0..), r.rng.i32(0..)));
    let (node, epoch) = leader.unwrap_or((-1, -1));
    let hint = LeaderIdAndEpoch::default().with_leader_id(node.into()).with_leader_epoch(epoch);
    let theirs = PartitionProduceResponse::default()
        .with_index(index)
        .with_error_code(code.0)
        .with_base_offset(base_offset)
        .with_log_append_time_ms(append_time)
        .with_log_start_offset(log_start)
        .with_record_errors(of_records.collect())
        .with_error_message(maybe_text(&message))
        .with_current_leader(hint)
        .with_unknown_tagged_fields(r.tags());
    let (record_errors, message) = r.since(8, (record_errors, message), (Vec::new(), None));
    (
        theirs,
        ProducedPartition {
            index,
            code,
            base_offset,
            append_time,
            log_start,
            record_errors,
            message,
            leader,
        },
    )
}

#[test]
fn find_coordinator() {
    check::<FindCoordinator, _>(|r| {
        let ((millis, throttle), code, message) = (r.millis(), r.code(), r.maybe_string());
        let found = code == Code::NONE;
        let address = if found { r.address() } else { Address { host: String::new(), port: 0 } };
        let ours = FindCoordinatorReply { code, message, address };
        let theirs = FindCoordinatorResponse::default()
            .with_throttle_time_ms(millis)
            .with_error_code(code.0)
            .with_error_message(maybe_text(&ours.message))
            .with_node_id(r.i32().into())
            .with_host(text(&ours.address.host))
            .with_port(if found { ours.address.port.into() } else { -1 });
        let throttle = r.since(2, throttle, Duration::ZERO);
        (theirs.with_unknown_tagged_fields(r.tags()), (ours, throttle))
    });
}

#[test]
fn init_producer_id() {
    check::<InitProducerId, _>(|r| {
        let ((millis, throttle), code, identity) = (r.millis(), r.code(), r.identity());
        let theirs = InitProducerIdResponse::default()
            .with_throttle_time_ms(millis)
            .with_error_code(code.0)
            .with_producer_id(identity.producer_id.into())
            .with_producer_epoch(identity.epoch)
            .with_unknown_tagged_fields(r.tags());
        (theirs, (CoordinatorReply { code, identity }, r.since(1, throttle, Duration::ZERO)))
    });
}

#[test]
fn add_offsets_to_txn() {
    check::<AddOffsetsToTxn, _>(|r| {
        let ((millis, throttle), code) = (r.millis(), r.code());
        let theirs = AddOffsetsToTxnResponse::default().with_unknown_tagged_fields(r.tags());
        let theirs = theirs.with_throttle_time_ms(millis).with_error_code(code.0);
        let throttle = r.since(1, throttle, Duration::ZERO);
        (theirs, (CoordinatorReply { code, identity: ProducerIdAndEpoch::NONE }, throttle))
    });
}

#[test]
fn end_txn() {
    check::<EndTxn, _>(|r| {
        let (next, code, (millis, throttle)) = (r.identity(), r.code(), r.millis());
        let theirs = EndTxnResponse::default()
            .with_producer_id(next.producer_id.into())
            .with_producer_epoch(next.epoch)
            .with_error_code(code.0)
            .with_throttle_time_ms(millis)
            .with_unknown_tagged_fields(r.tags());
        (
            theirs,
            (
                CoordinatorReply { code, identity: r.since(5, next, ProducerIdAndEpoch::NONE) },
                r.since(1, throttle, Duration::ZERO),
            ),
        )
    });
}

fn partition_codes(r: &mut Random) -> (i32, Throttled<PartitionCodes>) {
    let (millis, throttle) = r.millis();
    let topics = r.some(|r| (r.string(), r.some(|r| (r.i32(), r.code()))));
    (millis, (PartitionCodes { topics }, r.since(1, throttle, Duration::ZERO)))
}

#[test]
fn add_partitions_to_txn() {
    check::<AddPartitionsToTxn, _>(|r| {
        let (millis, ours) = partition_codes(r);
        let topics = ours.0.topics.iter().map(|(name, partitions)| {
            let partitions = partitions.iter().map(|&(index, code)| {
                let result = AddPartitionsToTxnPartitionResult::default();
                result.with_partition_index(index).with_partition_error_code(code.0)
            });
            let topic = AddPartitionsToTxnTopicResult::default().with_name(text(name));
            topic.with_results_by_partition(partitions.collect())
        });
        let theirs = AddPartitionsToTxnResponse::default().with_throttle_time_ms(millis);
        (theirs.with_results_by_topic_v3_and_below(topics.collect()), ours)
    });
}

#[test]
fn txn_offset_commit() {
    check::<TxnOffsetCommit, _>(|r| {
        let (millis, ours) = partition_codes(r);
        let mut theirs = TxnOffsetCommitResponse::default().with_throttle_time_ms(millis);
        for (name, partitions) in &ours.0.topics {
            let mut topic = TxnOffsetCommitResponseTopic::default().with_name(text(name));
            for &(index, code) in partitions {
                let result = TxnOffsetCommitResponsePartition::default().with_error_code(code.0);
                let result = result.with_unknown_tagged_fields(r.tags());
                topic.partitions.push(result.with_partition_index(index));
            }
            theirs.topics.push(topic.with_unknown_tagged_fields(r.tags()));
        }
        (theirs, ours)
    });
}

#[test]
fn describe_producers() {
    check::<DescribeProducers, _>(|r| {
        let ((millis, throttle), code) = (r.millis(), r.code());
        let (their_producers, producers) = r.some(|r| {
            let ours = ProducerState { identity: r.identity(), last_sequence: r.i32() };
            let theirs = described::ProducerState::default()
                .with_producer_id(ours.identity.producer_id.into())
                .with_producer_epoch(ours.identity.epoch.into())
                .with_last_sequence(ours.last_sequence)
                .with_last_timestamp(r.i64())
                .with_coordinator_epoch(r.i32())
                .with_current_txn_start_offset(r.i64());
            (theirs.with_unknown_tagged_fields(r.tags()), ours)
        });
        let partition = described::PartitionResponse::default()
            .with_partition_index(r.i32())
            .with_error_code(code.0)
            .with_error_message(maybe_text(&r.maybe_string()))
            .with_active_producers(their_producers)
            .with_unknown_tagged_fields(r.tags());
        let topic = described::TopicResponse::default()
            .with_name(text(&r.string()))
            .with_partitions(vec![partition])
            .with_unknown_tagged_fields(r.tags());
        let theirs = DescribeProducersResponse::default()
            .with_throttle_time_ms(millis)
            .with_topics(vec![topic])
            .with_unknown_tagged_fields(r.tags());
        (theirs, (DescribeProducersReply { code, producers }, throttle))
    });
}

#[test]
fn list_offsets() {
    check::<ListOffsets, _>(|r| {
        let ((millis, throttle), code, offset) = (r.millis(), r.code(), r.i64());
        let partition = ListOffsetsPartitionResponse::default()
            .with_partition_index(r.i32())
            .with_error_code(code.0)
            .with_timestamp(r.i64())
            .with_offset(offset)
            .with_leader_epoch(r.i32())
            .with_unknown_tagged_fields(r.tags());
        let topic = ListOffsetsTopicResponse::default()
            .with_name(text(&r.string()))
            .with_partitions(vec![partition])
            .with_unknown_tagged_fields(r.tags());
        let theirs = ListOffsetsResponse::default()
            .with_throttle_time_ms(millis)
            .with_topics(vec![topic])
            .with_unknown_tagged_fields(r.tags());
        (theirs, (ListOffsetsReply { code, offset }, throttle))
    });
}

#[test]
fn a_reply_about_a_log_must_be_about_one_partition() {
    for mut r in cases(ListOffsets::VERSIONS, 1) {
        for (topics, partitions) in [(0, 0), (1, 0), (1, 2), (2, 1)] {
            let topic = ListOffsetsTopicResponse::default()
                .with_partitions(vec![Default::default(); partitions]);
            let frame =
                frame(&mut r, &ListOffsetsResponse::default().with_topics(vec![topic; topics]));
            let error = protocol::decode::<ListOffsets>(r.version, &frame).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Protocol);
        }
    }
}
