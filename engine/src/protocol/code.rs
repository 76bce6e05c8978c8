//! The error codes that a producer can meet, and what each means to its user.

use std::fmt;

use crate::{Error, ErrorKind};

/// An error code of Kafka's.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Code(pub i16);

impl Code {
    /// The refusal as an error. `context` says what was tried, such as "cannot write to orders-3".
    pub fn error(self, context: impl fmt::Display) -> Error {
        let (_, kind, meaning) = self.describe();
        Error::new(kind, format!("{context}: {meaning} ({self:?})")).with_code(self.0)
    }
}

impl fmt::Debug for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, code {}", self.describe().0, self.0)
    }
}

macro_rules! codes {
    ($($number:literal $name:ident $kind:ident $meaning:literal)*) => {
        impl Code {
            $(pub const $name: Self = Self($number);)*

            fn describe(self) -> (&'static str, ErrorKind, &'static str) {
                match self {
                    $(Self::$name => (stringify!($name), ErrorKind::$kind, $meaning),)*
                    _ => (
                        "UNRECOGNIZED",
                        ErrorKind::Broker,
                        "the broker gave a code that kring does not know; see the broker's log",
                    ),
                }
            }
        }
    };
}

codes! {
    0 NONE Protocol
        "the broker reported success where none was expected"
    -1 UNKNOWN_SERVER_ERROR Broker
        "the broker failed unexpectedly; see its log"
    2 CORRUPT_MESSAGE InvalidRecord
        "the broker found the batch corrupt; see its log"
    3 UNKNOWN_TOPIC_OR_PARTITION UnknownTopic
        "the broker knows no such topic or partition; check the name, or create the topic"
    5 LEADER_NOT_AVAILABLE Broker
        "the partition has no leader; check that its replicas are up"
    6 NOT_LEADER_OR_FOLLOWER Broker
        "the broker does not lead the partition; if this lasts, check advertised.listeners"
    7 REQUEST_TIMED_OUT TimedOut
        "the broker ran out of time; check for slow replicas"
    8 BROKER_NOT_AVAILABLE Broker
        "the broker is not available"
    9 REPLICA_NOT_AVAILABLE Broker
        "the partition's replica is not available on this broker"
    10 MESSAGE_TOO_LARGE TooLarge
        "the batch is larger than the topic allows; raise its max.message.bytes, or send less"
    12 OFFSET_METADATA_TOO_LARGE TooLarge
        "an offset's metadata is longer than the broker's offset.metadata.max.bytes"
    13 NETWORK_EXCEPTION Connection
        "a connection broke before the answer came"
    14 COORDINATOR_LOAD_IN_PROGRESS Broker
        "the coordinator is still loading its state"
    15 COORDINATOR_NOT_AVAILABLE Broker
        "there is no coordinator; if this lasts, check that the cluster has as many brokers as \
         transaction.state.log.replication.factor and offsets.topic.replication.factor ask for"
    16 NOT_COORDINATOR Broker
        "the coordinator has moved to another broker"
    17 INVALID_TOPIC_EXCEPTION InvalidTopic
        "the name is not a legal topic name, or the topic is internal to Kafka"
    18 RECORD_LIST_TOO_LARGE TooLarge
        "the batch is larger than the topic's segment.bytes; raise that, or lower the batch size"
    19 NOT_ENOUGH_REPLICAS Broker
        "too few replicas are in sync; check the brokers, and the topic's min.insync.replicas"
    20 NOT_ENOUGH_REPLICAS_AFTER_APPEND Broker
        "the leader has the batch, but too few replicas are in sync; check the brokers"
    21 INVALID_REQUIRED_ACKS Config
        "the broker does not accept this value of acks; use all"
    22 ILLEGAL_GENERATION Rebalanced
        "the group has rebalanced; poll the consumer, and use its new group metadata"
    24 INVALID_GROUP_ID Config
        "the group id is not valid; pass the consumer's own"
    25 UNKNOWN_MEMBER_ID Rebalanced
        "the consumer is no longer in its group; poll it, and use its new group metadata"
    27 REBALANCE_IN_PROGRESS Rebalanced
        "the group is rebalancing; poll the consumer, and use its new group metadata"
    28 INVALID_COMMIT_OFFSET_SIZE TooLarge
        "the offsets are too large for the offsets topic; commit fewer at once"
    29 TOPIC_AUTHORIZATION_FAILED Authorization
        "access to the topic is denied; grant this principal Write on it, or Read if it is input"
    30 GROUP_AUTHORIZATION_FAILED Authorization
        "access to the consumer group is denied; grant this principal Read on it"
    31 CLUSTER_AUTHORIZATION_FAILED Authorization
        "access to the cluster is denied; grant this principal Write on a topic, or \
         IdempotentWrite on the cluster"
    32 INVALID_TIMESTAMP InvalidRecord
        "a record's timestamp is too far from the broker's time; check both clocks, and that \
         timestamps are in milliseconds"
    33 UNSUPPORTED_SASL_MECHANISM Authentication
        "the listener does not offer this SASL mechanism; set sasl.mechanism to one that it does"
    34 ILLEGAL_SASL_STATE Authentication
        "the listener did not expect a SASL login; check security.protocol and the port"
    35 UNSUPPORTED_VERSION UnsupportedVersion
        "the broker does not support this version of the request"
    42 INVALID_REQUEST Broker
        "the broker found the request invalid; see its log"
    43 UNSUPPORTED_FOR_MESSAGE_FORMAT UnsupportedVersion
        "the topic's message format is too old; raise its message.format.version"
    44 POLICY_VIOLATION Broker
        "a policy of the cluster forbids this; see the broker's log"
    45 OUT_OF_ORDER_SEQUENCE_NUMBER OutOfSequence
        "the broker expected another sequence number, so it may have lost records; check for an \
         unclean leader election"
    46 DUPLICATE_SEQUENCE_NUMBER OutOfSequence
        "the broker already has this batch"
    47 INVALID_PRODUCER_EPOCH Fenced
        "the producer's epoch is out of date: the transaction timed out, or another producer has \
         the same transactional id"
    48 INVALID_TXN_STATE Aborted
        "the transaction is not in a state that allows this; it has probably timed out"
    49 INVALID_PRODUCER_ID_MAPPING Fenced
        "the transactional id has expired or belongs to another producer; connect a new producer"
    50 INVALID_TRANSACTION_TIMEOUT Config
        "the transaction timeout exceeds the broker's transaction.max.timeout.ms; lower it"
    51 CONCURRENT_TRANSACTIONS Broker
        "the coordinator is still finishing the previous transaction"
    52 TRANSACTION_COORDINATOR_FENCED Broker
        "the transaction coordinator has been replaced"
    53 TRANSACTIONAL_ID_AUTHORIZATION_FAILED Authorization
        "access to the transactional id is denied; grant this principal Write and Describe on it"
    55 OPERATION_NOT_ATTEMPTED Broker
        "nothing was done, because another partition of the request was refused"
    56 KAFKA_STORAGE_ERROR Broker
        "the broker cannot write to its disk; see its log"
    58 SASL_AUTHENTICATION_FAILED Authentication
        "the broker refused the login; check the user name and password, or the token"
    59 UNKNOWN_PRODUCER_ID OutOfSequence
        "the broker has forgotten this producer, perhaps because its records were deleted"
    69 GROUP_ID_NOT_FOUND Rebalanced
        "the consumer group does not exist; poll the consumer, and use its new group metadata"
    72 LISTENER_NOT_FOUND Broker
        "the leader lacks the listener that we came in by; check its advertised.listeners"
    74 FENCED_LEADER_EPOCH Broker
        "the partition has a newer leader"
    75 UNKNOWN_LEADER_EPOCH Broker
        "the broker has not yet heard of the partition's leader"
    76 UNSUPPORTED_COMPRESSION_TYPE Config
        "the broker does not accept this codec; choose another compression"
    78 OFFSET_NOT_AVAILABLE Broker
        "the partition's new leader does not know its high watermark yet"
    82 FENCED_INSTANCE_ID Rebalanced
        "another consumer has the same group.instance.id; give each its own"
    87 INVALID_RECORD InvalidRecord
        "the broker refused a record of the batch; a compacted topic, for one, needs keys"
    89 THROTTLING_QUOTA_EXCEEDED Broker
        "a quota is exceeded; send less, or raise the quota"
    90 PRODUCER_FENCED Fenced
        "another producer has the same transactional id, or the transaction timed out; give each \
         running producer its own id, and end transactions within the transaction timeout"
    100 UNKNOWN_TOPIC_ID UnknownTopic
        "the broker knows no topic with this id; the topic may have been deleted"
    103 INCONSISTENT_TOPIC_ID Broker
        "the broker's log belongs to another topic of this name; it may just have been made again"
    105 TRANSACTIONAL_ID_NOT_FOUND Fenced
        "the transactional id has expired, or the cluster was rebuilt; connect a new producer"
    113 STALE_MEMBER_EPOCH Rebalanced
        "the consumer's epoch is out of date; poll it, and use its new group metadata"
    117 UNKNOWN_SUBSCRIPTION_ID Broker
        "the cluster's subscription to client metrics has changed"
    118 TELEMETRY_TOO_LARGE TooLarge
        "the client's metrics are larger than the broker's telemetry.max.bytes"
    120 TRANSACTION_ABORTABLE Aborted
        "the broker requires the transaction to be aborted; begin it again"
    129 REBOOTSTRAP_REQUIRED Connection
        "the cluster asks clients to return to their bootstrap servers"
}
