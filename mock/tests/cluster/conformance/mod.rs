//! Raw requests, with the answers that Apache Kafka gives.
//!
//! This crate's tests put them to the mock, and `tests/tests/kafka/mock_parity.rs` to real Kafka.
//! Numbers in `Err` are Kafka's error codes.

pub mod basics;
pub mod batches;
pub mod client;
pub mod requests;
pub mod transactions;

use std::fmt::Debug;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use kafka_protocol::messages::{InitProducerIdRequest, ProduceRequest};

use client::{Client, PATIENCE};
use requests::*;

/// Calls `$define!(module: case, case)` for each module of cases.
macro_rules! for_each_case {
    ($define:ident) => {
        $define!(basics:
            versions_are_negotiated, topics_are_created_and_described, offsets_are_listed,
            a_leader_tells_what_its_log_has);
        $define!(batches:
            sequences_are_checked, bad_batches_are_refused, refused_records_are_named,
            acks_0_gets_no_reply);
        $define!(transactions:
            v1_transactions_end_once, v2_transactions_bump_the_epoch, a_successor_fences,
            a_transactional_id_is_described, a_timeout_aborts,
            offsets_commit_with_their_transaction, readers_skip_aborted_records);
    };
}
pub(crate) use for_each_case;

/// Codes that a healthy broker gives only for a moment: it is loading, or writing markers.
const TRANSIENT: [i16; 5] = [14, 15, 16, 19, 51];

/// A cluster of one broker, under examination.
pub struct Broker {
    address: String,
    /// Whether its `transaction.version` is 2.
    v2: bool,
    client: Client,
    differences: Vec<String>,
}

impl Broker {
    pub fn examine(address: &str, v2: bool, case: fn(&mut Broker)) {
        let client = Client::connect(address);
        let mut broker =
            Broker { address: address.to_owned(), v2, client, differences: Vec::new() };
        case(&mut broker);
        assert!(broker.differences.is_empty(), "{}", broker.differences.join("\n"));
    }

    /// Notes a wrong answer and goes on, so that one run shows every difference.
    fn expect<T: Debug + PartialEq>(
        &mut self,
        what: &str,
        wanted: T,
        ask: impl FnOnce(&mut Broker) -> T,
    ) {
        let answer = ask(self);
        if answer != wanted {
            self.differences.push(format!("{what}: got {answer:?}, wanted {wanted:?}"));
        }
    }

    /// Asks until the answer is no longer one of `passing`.
    fn past<T>(
        &mut self,
        passing: &[i16],
        mut ask: impl FnMut(&mut Client) -> Result<T, i16>,
    ) -> Result<T, i16> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            match ask(&mut self.client) {
                Err(code) if passing.contains(&code) && Instant::now() < deadline => {
                    std::thread::sleep(Duration::from_millis(10));
                }
                answer => return answer,
            }
        }
    }

    /// Creates a topic of two partitions, and waits until both are served.
    fn topic(&mut self, config: &[(&str, &str)]) -> String {
        let name = unique();
        assert_eq!(self.client.call(7, &create_topic(&name, 2, config)).topics[0].error_code, 0);
        for partition in 0..2 {
            let request = list_offsets(&name, partition, -1);
            let ask = |it: &mut Client| {
                unless(it.call(6, &request).topics[0].partitions[0].error_code, ())
            };
            self.past(&[3, 5, 6, 78], ask).unwrap();
        }
        name
    }

    /// A new name, whose coordinator of this kind is ready: 0 for a group, 1 for a transactional id.
    fn coordinated(&mut self, key_type: i8) -> String {
        let key = unique();
        let request = find_coordinator(key_type, &key);
        self.past(&TRANSIENT, |it| unless(it.call(3, &request).error_code, ())).unwrap();
        key
    }

    fn init(&mut self, request: &InitProducerIdRequest) -> Result<Identity, i16> {
        self.past(&TRANSIENT, |client| {
            let response = client.call(5, request);
            unless(response.error_code, (response.producer_id.0, response.producer_epoch))
        })
    }

    fn produce(&mut self, version: i16, request: &ProduceRequest) -> Result<i64, i16> {
        self.past(&TRANSIENT, |client| written(&client.call(version, request)))
    }

    fn offset(&mut self, topic: &str, timestamp: i64, committed_only: bool) -> Result<i64, i16> {
        let request = list_offsets(topic, 0, timestamp).with_isolation_level(committed_only.into());
        let answer = &self.client.call(6, &request).topics[0].partitions[0];
        unless(answer.error_code, answer.offset)
    }
}

fn unique() -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    format!("conformance-{}", NEXT.fetch_add(1, Ordering::Relaxed))
}
