//! Batches and requests, in a line each.

use std::sync::LazyLock;
use std::time::UNIX_EPOCH;

use bytes::{BufMut, Bytes, BytesMut};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::StrBytes;
use kafka_protocol::records::{
    Compression, Record, RecordBatchEncoder, RecordEncodeOptions, TimestampType,
};

/// A producer id and epoch.
pub type Identity = (i64, i16);

pub const ANONYMOUS: Identity = (-1, -1);
/// A transaction timeout that no test reaches.
pub const LONG_TIMEOUT_MS: i32 = 600_000;
/// Recent, because Kafka rolls segments and forgets producers by their records' age.
pub static FIRST_TIMESTAMP: LazyLock<i64> =
    LazyLock::new(|| UNIX_EPOCH.elapsed().unwrap().as_millis() as i64);

#[derive(Clone)]
pub struct Batch(pub Vec<u8>);

impl Batch {
    pub const ATTRIBUTES: usize = 22;
    pub const LAST_OFFSET_DELTA: usize = 23;
    pub const BASE_TIMESTAMP: usize = 27;
    pub const COUNT: usize = 57;
    pub const RECORDS: usize = 61;

    /// One keyless record for each value, with timestamps that count from `FIRST_TIMESTAMP`.
    pub fn new(identity: Identity, sequence: i32, values: &[&str]) -> Batch {
        Batch::edited(identity, sequence, values, |_| ())
    }

    pub fn edited(
        (producer_id, producer_epoch): Identity,
        sequence: i32,
        values: &[&str],
        edit: fn(&mut Record),
    ) -> Batch {
        let record = |(value, index): (&&str, i32)| Record {
            transactional: false,
            control: false,
            delete_horizon: false,
            partition_leader_epoch: -1,
            producer_id,
            producer_epoch,
            timestamp_type: TimestampType::Creation,
            offset: index.into(),
            sequence: index,
            timestamp: *FIRST_TIMESTAMP + i64::from(index),
            key: None,
            value: Some(Bytes::copy_from_slice(value.as_bytes())),
            headers: Default::default(),
        };
        let mut records: Vec<_> = values.iter().zip(0..).map(record).collect();
        records.iter_mut().for_each(edit);
        let mut bytes = BytesMut::new();
        let options = RecordEncodeOptions { version: 2, compression: Compression::None };
        RecordBatchEncoder::encode(&mut bytes, &records, &options).unwrap();
        Batch(bytes.to_vec()).patched(53, &sequence.to_be_bytes())
    }

    pub fn plain(values: &[&str]) -> Batch {
        Batch::new(ANONYMOUS, -1, values)
    }

    pub fn transactional(identity: Identity, sequence: i32, values: &[&str]) -> Batch {
        Batch::new(identity, sequence, values).patched(Batch::ATTRIBUTES, &[0x10])
    }

    /// Overwrites some bytes, then puts the length and the CRC right.
    pub fn patched(mut self, at: usize, bytes: &[u8]) -> Batch {
        self.0[at..at + bytes.len()].copy_from_slice(bytes);
        let (length, crc) = (self.0.len() as u32 - 12, crc32c::crc32c(&self.0[21..]));
        (&mut self.0[8..]).put_u32(length);
        (&mut self.0[17..]).put_u32(crc);
        self
    }

    pub fn compressed(mut self, codec: u8, compress: impl FnOnce(&[u8]) -> Vec<u8>) -> Batch {
        let records = self.0.split_off(Batch::RECORDS);
        self.0.extend(compress(&records));
        self.patched(Batch::ATTRIBUTES, &[codec])
    }

    /// A request that writes this batch to a partition, with acks=all.
    pub fn to(self, topic: &str, partition: i32) -> ProduceRequest {
        let data = produce_request::PartitionProduceData::default().with_index(partition);
        let topic = produce_request::TopicProduceData::default()
            .with_name(text(topic))
            .with_partition_data(vec![data.with_records(Some(self.0.into()))]);
        ProduceRequest::default()
            .with_acks(-1)
            .with_timeout_ms(120_000)
            .with_topic_data(vec![topic])
    }
}

pub fn text<T: From<StrBytes>>(text: &str) -> T {
    StrBytes::from_string(text.to_owned()).into()
}

/// The offset of the first partition's batch, or its error code.
pub fn written(response: &ProduceResponse) -> Result<i64, i16> {
    let answer = &response.responses[0].partition_responses[0];
    unless(answer.error_code, answer.base_offset)
}

pub fn unless<T>(code: i16, value: T) -> Result<T, i16> {
    if code == 0 { Ok(value) } else { Err(code) }
}

pub fn api_versions() -> ApiVersionsRequest {
    let request = ApiVersionsRequest::default().with_client_software_name("raw".into());
    request.with_client_software_version("1.0".into())
}

pub fn metadata(topic: &str) -> MetadataRequest {
    let topic = metadata_request::MetadataRequestTopic::default().with_name(Some(text(topic)));
    MetadataRequest::default().with_topics(Some(vec![topic]))
}

pub fn create_topic(name: &str, partitions: i32, config: &[(&str, &str)]) -> CreateTopicsRequest {
    let entry = |&(key, value): &(&str, &str)| {
        let entry = create_topics_request::CreatableTopicConfig::default();
        entry.with_name(text(key)).with_value(Some(text(value)))
    };
    let topic = create_topics_request::CreatableTopic::default()
        .with_name(text(name))
        .with_num_partitions(partitions)
        .with_replication_factor(-1)
        .with_configs(config.iter().map(entry).collect());
    CreateTopicsRequest::default().with_timeout_ms(120_000).with_topics(vec![topic])
}

pub fn describe_topic(topic: &str, key: &str) -> DescribeConfigsRequest {
    let resource = describe_configs_request::DescribeConfigsResource::default()
        .with_resource_type(2)
        .with_resource_name(text(topic))
        .with_configuration_keys(Some(vec![text(key)]));
    DescribeConfigsRequest::default().with_resources(vec![resource])
}

pub fn find_coordinator(key_type: i8, key: &str) -> FindCoordinatorRequest {
    FindCoordinatorRequest::default().with_key_type(key_type).with_key(text(key))
}

pub fn init(id: Option<&str>, (producer_id, epoch): Identity) -> InitProducerIdRequest {
    InitProducerIdRequest::default()
        .with_transactional_id(id.map(text))
        .with_transaction_timeout_ms(LONG_TIMEOUT_MS)
        .with_producer_id(producer_id.into())
        .with_producer_epoch(epoch)
}

pub fn add_partitions(
    id: &str,
    (producer_id, epoch): Identity,
    topic: &str,
    partitions: &[i32],
) -> AddPartitionsToTxnRequest {
    let asked =
        add_partitions_to_txn_request::AddPartitionsToTxnTopic::default().with_name(text(topic));
    AddPartitionsToTxnRequest::default()
        .with_v3_and_below_transactional_id(text(id))
        .with_v3_and_below_producer_id(producer_id.into())
        .with_v3_and_below_producer_epoch(epoch)
        .with_v3_and_below_topics(vec![asked.with_partitions(partitions.to_vec())])
}

pub fn add_offsets(
    id: &str,
    (producer_id, epoch): Identity,
    group: &str,
) -> AddOffsetsToTxnRequest {
    AddOffsetsToTxnRequest::default()
        .with_transactional_id(text(id))
        .with_group_id(text(group))
        .with_producer_id(producer_id.into())
        .with_producer_epoch(epoch)
}

/// Commits an offset for partition 0, from outside the group.
pub fn commit_offset(
    id: &str,
    (producer_id, epoch): Identity,
    group: &str,
    topic: &str,
    offset: i64,
) -> TxnOffsetCommitRequest {
    let partition = txn_offset_commit_request::TxnOffsetCommitRequestPartition::default();
    let topic = txn_offset_commit_request::TxnOffsetCommitRequestTopic::default()
        .with_name(text(topic))
        .with_partitions(vec![partition.with_committed_offset(offset)]);
    TxnOffsetCommitRequest::default()
        .with_topics(vec![topic])
        .with_transactional_id(text(id))
        .with_producer_id(producer_id.into())
        .with_group_id(text(group))
        .with_producer_epoch(epoch)
}

pub fn fetch_offset(group: &str, topic: &str) -> OffsetFetchRequest {
    let topic = offset_fetch_request::OffsetFetchRequestTopic::default().with_name(text(topic));
    let request = OffsetFetchRequest::default().with_group_id(text(group));
    request.with_topics(Some(vec![topic.with_partition_indexes(vec![0])]))
}

pub fn end_txn(id: &str, (producer_id, epoch): Identity, commit: bool) -> EndTxnRequest {
    let request = EndTxnRequest::default().with_transactional_id(text(id)).with_committed(commit);
    request.with_producer_id(producer_id.into()).with_producer_epoch(epoch)
}

pub fn describe_producers(topic: &str, partition: i32) -> DescribeProducersRequest {
    let topic = describe_producers_request::TopicRequest::default().with_name(text(topic));
    DescribeProducersRequest::default()
        .with_topics(vec![topic.with_partition_indexes(vec![partition])])
}

pub fn describe_transaction(id: &str) -> DescribeTransactionsRequest {
    DescribeTransactionsRequest::default().with_transactional_ids(vec![text(id)])
}

pub fn list_offsets(topic: &str, partition: i32, timestamp: i64) -> ListOffsetsRequest {
    let asked =
        list_offsets_request::ListOffsetsPartition::default().with_partition_index(partition);
    let topic = list_offsets_request::ListOffsetsTopic::default()
        .with_name(text(topic))
        .with_partitions(vec![asked.with_timestamp(timestamp)]);
    ListOffsetsRequest::default().with_replica_id((-1).into()).with_topics(vec![topic])
}

/// Reads partition 0 as a read_committed consumer.
pub fn fetch(topic: &str, offset: i64) -> FetchRequest {
    let asked = fetch_request::FetchPartition::default().with_partition_max_bytes(1 << 20);
    let topic = fetch_request::FetchTopic::default()
        .with_topic(text(topic))
        .with_partitions(vec![asked.with_fetch_offset(offset)]);
    FetchRequest::default().with_isolation_level(1).with_topics(vec![topic])
}
