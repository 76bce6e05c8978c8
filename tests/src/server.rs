//! Servers that speak older requests than a current Kafka does.

use kring_mock::Api::{self, *};

/// What one of them offers.
#[derive(Debug, PartialEq, Eq)]
pub struct Server {
    pub name: &'static str,
    /// The newest version of each request. It lacks any other that the mock has.
    pub newest: &'static [(Api, i16)],
    /// It hangs up on an ApiVersions that is too new, where Kafka answers with its own range.
    pub hangs_up_on_api_versions: bool,
    /// It hangs up on a larger request.
    pub max_request_size: usize,
}

pub const SERVERS: [&Server; 4] = [&KAFKA_2_1, &KAFKA_2_8, &REDPANDA, &EVENT_HUBS];

#[rustfmt::skip]
pub const KAFKA_2_1: Server = Server {
    name: "Kafka 2.1",
    newest: &[
        (Produce, 7), (Metadata, 7), (FindCoordinator, 2), (InitProducerId, 1),
        (AddPartitionsToTxn, 1), (AddOffsetsToTxn, 1), (EndTxn, 1), (TxnOffsetCommit, 2),
        (ApiVersions, 2), (SaslHandshake, 1), (SaslAuthenticate, 0),
        (Fetch, 10), (ListOffsets, 4), (OffsetFetch, 5), (CreateTopics, 3), (DescribeConfigs, 2),
    ],
    hangs_up_on_api_versions: false,
    max_request_size: 100 << 20,
};

#[rustfmt::skip]
pub const KAFKA_2_8: Server = Server {
    name: "Kafka 2.8",
    newest: &[
        (Produce, 9), (Metadata, 11), (FindCoordinator, 3), (InitProducerId, 4),
        (AddPartitionsToTxn, 3), (AddOffsetsToTxn, 3), (EndTxn, 3), (TxnOffsetCommit, 3),
        (ApiVersions, 3), (SaslHandshake, 1), (SaslAuthenticate, 2), (DescribeProducers, 0),
        (Fetch, 12), (ListOffsets, 6), (OffsetFetch, 7), (CreateTopics, 7), (DescribeConfigs, 4),
    ],
    ..KAFKA_2_1
};

#[rustfmt::skip]
pub const REDPANDA: Server = Server {
    name: "Redpanda",
    newest: &[
        (Produce, 7), (Metadata, 8), (FindCoordinator, 3), (InitProducerId, 3),
        (AddPartitionsToTxn, 3), (AddOffsetsToTxn, 1), (EndTxn, 3), (TxnOffsetCommit, 3),
        (ApiVersions, 3), (SaslHandshake, 1), (SaslAuthenticate, 1), (DescribeProducers, 0),
        (Fetch, 11), (ListOffsets, 4), (OffsetFetch, 7), (CreateTopics, 7), (DescribeConfigs, 4),
    ],
    ..KAFKA_2_1
};

#[rustfmt::skip]
pub const EVENT_HUBS: Server = Server {
    name: "Azure Event Hubs",
    newest: &[
        (Produce, 7), (Metadata, 5), (FindCoordinator, 1), (InitProducerId, 0),
        (ApiVersions, 0), (SaslHandshake, 1), (SaslAuthenticate, 1),
        (Fetch, 6), (ListOffsets, 4), (OffsetFetch, 5), (CreateTopics, 2), (DescribeConfigs, 2),
    ],
    hangs_up_on_api_versions: true,
    max_request_size: 1_046_528,
};

impl Server {
    pub fn newest(&self, key: i16) -> Option<i16> {
        self.newest.iter().find(|(api, _)| *api as i16 == key).map(|(_, newest)| *newest)
    }

    pub fn has_transactions(&self) -> bool {
        self.newest(EndTxn as i16).is_some()
    }

    pub fn has_topic_ids(&self) -> bool {
        self.newest(Metadata as i16) >= Some(10)
    }

    pub fn raises_epochs(&self) -> bool {
        self.newest(InitProducerId as i16) >= Some(3)
    }

    /// Has a mock offer these versions, and no others.
    pub fn imitate(&self, mock: &kring_mock::Cluster) {
        for api in Api::ALL {
            match self.newest(*api as i16) {
                Some(newest) => mock.limit_versions(*api, 0..=newest).unwrap(),
                None => mock.withdraw(*api),
            }
        }
    }
}
