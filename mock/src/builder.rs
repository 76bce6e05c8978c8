//! A cluster's settings.

use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use crate::Sasl;

/// Settings for a [`Cluster`](crate::Cluster), checked when it starts.
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    pub(crate) brokers: u32,
    pub(crate) ip: IpAddr,
    pub(crate) port: u16,
    pub(crate) advertised_host: Option<String>,
    pub(crate) cluster_id: String,
    pub(crate) topics: Vec<(String, u32)>,
    pub(crate) auto_create_topics: bool,
    pub(crate) default_partitions: u32,
    pub(crate) retention_bytes: u64,
    pub(crate) transaction_version: i16,
    pub(crate) marker_delay: Duration,
    pub(crate) verify_transactions: bool,
    pub(crate) leader_hints: bool,
    pub(crate) record_errors: bool,
    pub(crate) overlap_requests: bool,
    pub(crate) first_epoch: i16,
    pub(crate) sasl: Option<Sasl>,
    #[cfg(feature = "tls")]
    pub(crate) tls: Option<crate::Tls>,
}

impl Default for Builder {
    fn default() -> Builder {
        Builder {
            brokers: 1,
            ip: Ipv4Addr::LOCALHOST.into(),
            port: 0,
            advertised_host: None,
            cluster_id: "kring-mock".to_owned(),
            topics: Vec::new(),
            auto_create_topics: true,
            default_partitions: 1,
            retention_bytes: 256 << 20,
            transaction_version: 2,
            marker_delay: Duration::ZERO,
            verify_transactions: true,
            leader_hints: true,
            record_errors: true,
            overlap_requests: false,
            first_epoch: 0,
            sasl: None,
            #[cfg(feature = "tls")]
            tls: None,
        }
    }
}

impl Builder {
    /// How many brokers, from 1 (the default) to 1,000. Their ids count from 0.
    pub fn brokers(self, brokers: u32) -> Builder {
        Builder { brokers, ..self }
    }

    /// The address to listen on; 127.0.0.1 by default.
    pub fn ip(self, ip: IpAddr) -> Builder {
        Builder { ip, ..self }
    }

    /// Broker 0's port; the others take the ports after it. With 0, the default, each gets a free one.
    pub fn port(self, port: u16) -> Builder {
        Builder { port, ..self }
    }

    /// The host name that brokers give to clients; by default the address that they listen on.
    pub fn advertised_host(self, host: &str) -> Builder {
        Builder { advertised_host: Some(host.to_owned()), ..self }
    }

    /// The cluster's id; `kring-mock` by default.
    pub fn cluster_id(self, id: &str) -> Builder {
        Builder { cluster_id: id.to_owned(), ..self }
    }

    /// Starts with this topic, as if by [`Cluster::create_topic`](crate::Cluster::create_topic).
    pub fn topic(mut self, name: &str, partitions: u32) -> Builder {
        self.topics.push((name.to_owned(), partitions));
        self
    }

    /// Whether a Metadata request may create a topic; on by default, as in Kafka.
    pub fn auto_create_topics(self, auto_create_topics: bool) -> Builder {
        Builder { auto_create_topics, ..self }
    }

    /// The partitions of a topic created without a count; 1 by default.
    pub fn default_partitions(self, default_partitions: u32) -> Builder {
        Builder { default_partitions, ..self }
    }

    /// How much the whole cluster keeps before it drops its oldest batches; 256 MiB by default.
    ///
    /// With 0 it keeps nothing and looks at no record, which suits benchmarks.
    /// Sizes, CRCs, sequences and transactions are still checked.
    pub fn retention_bytes(self, retention_bytes: u64) -> Builder {
        Builder { retention_bytes, ..self }
    }

    /// The level of the `transaction.version` feature: 2 (the default) for protocol V2, 0 or 1 for V1.
    pub fn transaction_version(self, transaction_version: i16) -> Builder {
        Builder { transaction_version, ..self }
    }

    /// How long after EndTxn the markers are written; at once by default.
    /// Until then the transactional id gets CONCURRENT_TRANSACTIONS (51).
    pub fn marker_delay(self, marker_delay: Duration) -> Builder {
        Builder { marker_delay, ..self }
    }

    /// Whether a V1 write must have been added to its transaction; on by default, as from Kafka 3.6.
    pub fn verify_transactions(self, verify_transactions: bool) -> Builder {
        Builder { verify_transactions, ..self }
    }

    /// Whether NOT_LEADER_OR_FOLLOWER on a Produce names the leader (KIP-951); on by default.
    pub fn leader_hints(self, leader_hints: bool) -> Builder {
        Builder { leader_hints, ..self }
    }

    /// Whether the refusal of a batch names the records at fault (KIP-467); on by default.
    pub fn record_errors(self, record_errors: bool) -> Builder {
        Builder { record_errors, ..self }
    }

    /// Whether up to 1,024 requests of a connection are in service at once, as on Redpanda and
    /// WarpStream; off by default, as in Kafka. They still run, and are answered, in order.
    pub fn overlap_requests(self, overlap_requests: bool) -> Builder {
        Builder { overlap_requests, ..self }
    }

    /// The epoch that a new producer starts with, from 0 (the default) to 32,766, to reach overflow soon.
    pub fn first_epoch(self, first_epoch: i16) -> Builder {
        Builder { first_epoch, ..self }
    }

    /// Makes every connection log in.
    pub fn sasl(self, sasl: Sasl) -> Builder {
        Builder { sasl: Some(sasl), ..self }
    }

    /// Serves TLS on every port.
    #[cfg(feature = "tls")]
    pub fn tls(self, tls: crate::Tls) -> Builder {
        Builder { tls: Some(tls), ..self }
    }
}
