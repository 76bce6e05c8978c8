//! What to do about each error code of each request.

use self::ErrorAction::*;
use super::{ApiKey, Code};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Idempotence is off.
    Plain,
    Idempotent,
    /// KIP-98.
    TransactionV1,
    /// KIP-890.
    TransactionV2,
}

/// Ordered by weight: of the codes in one coordinator reply, act on the greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ErrorAction {
    Done,
    /// Send the same again, after the usual backoff.
    Retry,
    /// As `Retry`, for a collision that healthy clusters have and that clears within moments.
    RetrySoon,
    /// Refresh the metadata, then retry.
    FindLeader,
    /// Find the coordinator, then retry. The request may have taken effect.
    FindCoordinator,
    /// Send the batch in smaller pieces, if it can be split (KIP-126).
    Split,
    /// Resend in order if an earlier batch explains the sequence, or else bump the epoch (KIP-360).
    Resequence,
    /// As `Retry` a few times, in case it passes. Then as `FailRecords`, or for EndTxn as `Stop`.
    RetryFewTimes,
    /// Fail the records that the broker refuses, and send the others again (KIP-467).
    FailRecords,
    FailBatch,
    /// The transaction can only be aborted.
    Abort,
    /// The producer is finished.
    Stop,
}

/// How often [`ErrorAction::RetryFewTimes`] retries.
pub const FEW_TIMES: u8 = 3;

/// For EndTxn this is the answer to a commit. An abort that gets `Abort` must stop.
pub fn error_action(key: ApiKey, code: Code, mode: Mode) -> ErrorAction {
    if code == Code::NONE {
        return Done;
    }
    match key {
        ApiKey::Produce => produce(code, mode),
        ApiKey::InitProducerId
        | ApiKey::AddPartitionsToTxn
        | ApiKey::AddOffsetsToTxn
        | ApiKey::TxnOffsetCommit
        | ApiKey::EndTxn => coordinator(key, code, mode),
        ApiKey::FindCoordinator => match code {
            Code::COORDINATOR_LOAD_IN_PROGRESS
            | Code::COORDINATOR_NOT_AVAILABLE
            | Code::REQUEST_TIMED_OUT
            | Code::NETWORK_EXCEPTION => Retry,
            Code::GROUP_AUTHORIZATION_FAILED => Abort,
            _ => Stop,
        },
        ApiKey::Metadata => match code {
            Code::INVALID_TOPIC_EXCEPTION | Code::TOPIC_AUTHORIZATION_FAILED => FailBatch,
            _ => Retry,
        },
        ApiKey::DescribeProducers | ApiKey::ListOffsets => match produce(code, mode) {
            action @ (Retry | FindLeader) => action,
            // A new leader has no high watermark until its followers have caught up (KIP-207).
            _ if code == Code::OFFSET_NOT_AVAILABLE => Retry,
            _ => FailBatch,
        },
        // Any other code fails the check alone.
        ApiKey::DescribeTransactions => match coordinator(key, code, mode) {
            action @ (Retry | FindCoordinator) => action,
            _ if code == Code::TRANSACTIONAL_ID_NOT_FOUND => Stop,
            _ => FailBatch,
        },
        // These end only the pushing of metrics (KIP-714).
        ApiKey::GetTelemetrySubscriptions | ApiKey::PushTelemetry => match code {
            Code::UNKNOWN_SUBSCRIPTION_ID => RetrySoon,
            Code::THROTTLING_QUOTA_EXCEEDED
            | Code::TELEMETRY_TOO_LARGE
            | Code::REQUEST_TIMED_OUT => Retry,
            _ => Stop,
        },
        ApiKey::ApiVersions | ApiKey::SaslHandshake | ApiKey::SaslAuthenticate => Stop,
    }
}

fn produce(code: Code, mode: Mode) -> ErrorAction {
    let transactional = matches!(mode, Mode::TransactionV1 | Mode::TransactionV2);
    match code {
        Code::DUPLICATE_SEQUENCE_NUMBER => Done,
        Code::NETWORK_EXCEPTION
        | Code::NOT_LEADER_OR_FOLLOWER
        | Code::KAFKA_STORAGE_ERROR
        | Code::LEADER_NOT_AVAILABLE
        | Code::REPLICA_NOT_AVAILABLE
        | Code::FENCED_LEADER_EPOCH
        | Code::BROKER_NOT_AVAILABLE
        | Code::LISTENER_NOT_FOUND
        | Code::UNKNOWN_LEADER_EPOCH
        | Code::THROTTLING_QUOTA_EXCEEDED
        | Code::INCONSISTENT_TOPIC_ID
        | Code::UNKNOWN_TOPIC_OR_PARTITION
        | Code::UNKNOWN_TOPIC_ID => FindLeader,
        // In a transaction this also stands for a failed check with the coordinator (KIP-890).
        Code::NOT_ENOUGH_REPLICAS if transactional => RetrySoon,
        Code::CONCURRENT_TRANSACTIONS => RetrySoon,
        Code::REQUEST_TIMED_OUT
        | Code::NOT_ENOUGH_REPLICAS
        | Code::NOT_ENOUGH_REPLICAS_AFTER_APPEND => Retry,
        Code::MESSAGE_TOO_LARGE | Code::RECORD_LIST_TOO_LARGE => Split,
        Code::CORRUPT_MESSAGE => RetryFewTimes,
        Code::INVALID_RECORD | Code::INVALID_TIMESTAMP => FailRecords,
        Code::OUT_OF_ORDER_SEQUENCE_NUMBER | Code::UNKNOWN_PRODUCER_ID if mode != Mode::Plain => {
            Resequence
        }
        Code::INVALID_PRODUCER_ID_MAPPING
        | Code::PRODUCER_FENCED
        | Code::TRANSACTIONAL_ID_AUTHORIZATION_FAILED
            if transactional =>
        {
            Stop
        }
        Code::CLUSTER_AUTHORIZATION_FAILED | Code::UNSUPPORTED_VERSION => Stop,
        _ if transactional => Abort,
        _ => FailBatch,
    }
}

fn coordinator(key: ApiKey, code: Code, mode: Mode) -> ErrorAction {
    use ApiKey::{AddOffsetsToTxn, AddPartitionsToTxn, EndTxn, InitProducerId, TxnOffsetCommit};
    let v2 = mode == Mode::TransactionV2;
    match (code, key) {
        (
            Code::REQUEST_TIMED_OUT
            | Code::NETWORK_EXCEPTION
            | Code::COORDINATOR_NOT_AVAILABLE
            | Code::NOT_COORDINATOR,
            _,
        ) => FindCoordinator,
        (Code::COORDINATOR_LOAD_IN_PROGRESS, _) => Retry,
        (Code::CONCURRENT_TRANSACTIONS, _) => RetrySoon,
        (_, InitProducerId) => Stop,

        (Code::UNKNOWN_PRODUCER_ID | Code::TRANSACTION_ABORTABLE, _) => Abort,
        // Under V2 (KIP-890) this tells a commit of a timeout, and the abort then succeeds. Brokers
        // changed from the first code to the second (of KIP-588) with KAFKA-20785.
        (Code::INVALID_TXN_STATE | Code::PRODUCER_FENCED, EndTxn) if v2 => Abort,
        // Kafka gives this while it writes a successor's fence.
        (Code::UNKNOWN_SERVER_ERROR, EndTxn) => RetryFewTimes,
        (_, EndTxn) => Stop,

        (Code::UNKNOWN_TOPIC_OR_PARTITION | Code::UNKNOWN_TOPIC_ID, TxnOffsetCommit) => Retry,
        (Code::UNKNOWN_TOPIC_OR_PARTITION | Code::UNKNOWN_TOPIC_ID, _) => FindLeader,
        // The lightest action short of success, so that the other partitions' codes decide.
        (Code::OPERATION_NOT_ATTEMPTED, AddPartitionsToTxn | AddOffsetsToTxn) => Retry,
        // Under V2 the transaction's age tells a timeout from a successor.
        (Code::INVALID_PRODUCER_EPOCH | Code::PRODUCER_FENCED, _) if !v2 => Stop,
        (Code::INVALID_TXN_STATE, AddPartitionsToTxn | AddOffsetsToTxn) => Stop,
        (
            Code::INVALID_PRODUCER_ID_MAPPING
            | Code::TRANSACTIONAL_ID_AUTHORIZATION_FAILED
            | Code::CLUSTER_AUTHORIZATION_FAILED
            | Code::INVALID_REQUEST
            | Code::INVALID_TRANSACTION_TIMEOUT,
            _,
        ) => Stop,
        _ => Abort,
    }
}

/// Whether the attempt that got this answer to Produce may be in the log. Unknown codes may.
pub fn may_have_written(code: Code) -> bool {
    !matches!(
        code,
        Code::CORRUPT_MESSAGE
            | Code::BROKER_NOT_AVAILABLE
            | Code::LISTENER_NOT_FOUND
            | Code::UNKNOWN_LEADER_EPOCH
            | Code::THROTTLING_QUOTA_EXCEEDED
            | Code::INCONSISTENT_TOPIC_ID
            | Code::MESSAGE_TOO_LARGE
            | Code::INVALID_TOPIC_EXCEPTION
            | Code::RECORD_LIST_TOO_LARGE
            | Code::NOT_ENOUGH_REPLICAS
            | Code::INVALID_REQUIRED_ACKS
            | Code::TOPIC_AUTHORIZATION_FAILED
            | Code::CLUSTER_AUTHORIZATION_FAILED
            | Code::INVALID_TIMESTAMP
            | Code::UNSUPPORTED_VERSION
            | Code::UNSUPPORTED_FOR_MESSAGE_FORMAT
            | Code::OUT_OF_ORDER_SEQUENCE_NUMBER
            | Code::INVALID_PRODUCER_EPOCH
            | Code::INVALID_TXN_STATE
            | Code::INVALID_PRODUCER_ID_MAPPING
            | Code::CONCURRENT_TRANSACTIONS
            | Code::TRANSACTIONAL_ID_AUTHORIZATION_FAILED
            | Code::UNKNOWN_PRODUCER_ID
            | Code::UNSUPPORTED_COMPRESSION_TYPE
            | Code::INVALID_RECORD
            | Code::PRODUCER_FENCED
            | Code::TRANSACTION_ABORTABLE
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    const MODES: [Mode; 4] =
        [Mode::Plain, Mode::Idempotent, Mode::TransactionV1, Mode::TransactionV2];

    /// The row that lists `code`, or else the last one.
    fn row<T>(table: &'static [(&[i16], T)], code: i16) -> &'static T {
        &table.iter().find(|(codes, _)| codes.contains(&code)).or(table.last()).unwrap().1
    }

    #[test]
    fn produce_follows_its_table() {
        // Whether it may be written, and the action in each mode.
        type Row = (&'static [i16], (bool, [ErrorAction; 4]));
        const TABLE: &[Row] = &[
            (&[0, 46], (true, [Done; 4])),
            (&[3, 5, 6, 9, 13, 56, 74, 100], (true, [FindLeader; 4])),
            (&[7, 20], (true, [Retry; 4])),
            (&[19], (false, [Retry, Retry, RetrySoon, RetrySoon])),
            (&[51], (false, [RetrySoon; 4])),
            (&[8, 72, 75, 89, 103], (false, [FindLeader; 4])),
            (&[10, 18], (false, [Split; 4])),
            (&[2], (false, [RetryFewTimes; 4])),
            (&[32, 87], (false, [FailRecords; 4])),
            (&[17, 21, 29, 43, 76], (false, [FailBatch, FailBatch, Abort, Abort])),
            (&[45, 59], (false, [FailBatch, Resequence, Resequence, Resequence])),
            (&[47, 48, 120], (false, [FailBatch, FailBatch, Abort, Abort])),
            (&[49, 53, 90], (false, [FailBatch, FailBatch, Stop, Stop])),
            (&[31, 35], (false, [Stop; 4])),
            (&[], (true, [FailBatch, FailBatch, Abort, Abort])),
        ];
        for code in -2..200 {
            let actions = MODES.map(|mode| error_action(ApiKey::Produce, Code(code), mode));
            assert_eq!(&(may_have_written(Code(code)), actions), row(TABLE, code), "{code}");
        }
    }

    #[test]
    fn coordinator_requests_follow_their_table() {
        // InitProducerId, the two adds, TxnOffsetCommit and EndTxn; under V1, then under V2.
        const TABLE: &[(&[i16], [[ErrorAction; 4]; 2])] = &[
            (&[0], [[Done; 4]; 2]),
            (&[7, 13, 15, 16], [[FindCoordinator; 4]; 2]),
            (&[14], [[Retry; 4]; 2]),
            (&[51], [[RetrySoon; 4]; 2]),
            (&[3, 100], [[Stop, FindLeader, Retry, Stop]; 2]),
            (&[55], [[Stop, Retry, Abort, Stop]; 2]),
            (&[47], [[Stop; 4], [Stop, Abort, Abort, Stop]]),
            (&[90], [[Stop; 4], [Stop, Abort, Abort, Abort]]),
            (&[48], [[Stop, Stop, Abort, Stop], [Stop, Stop, Abort, Abort]]),
            (&[59, 120], [[Stop, Abort, Abort, Abort]; 2]),
            (&[31, 42, 49, 50, 53], [[Stop; 4]; 2]),
            (&[-1], [[Stop, Abort, Abort, RetryFewTimes]; 2]),
            (&[], [[Stop, Abort, Abort, Stop]; 2]),
        ];
        for add in [ApiKey::AddPartitionsToTxn, ApiKey::AddOffsetsToTxn] {
            let keys = [ApiKey::InitProducerId, add, ApiKey::TxnOffsetCommit, ApiKey::EndTxn];
            for code in -2..200 {
                let actions = [Mode::TransactionV1, Mode::TransactionV2]
                    .map(|mode| keys.map(|key| error_action(key, Code(code), mode)));
                assert_eq!(&actions, row(TABLE, code), "{code}");
            }
        }
    }

    #[test]
    fn look_ups_and_logins_follow_their_table() {
        // FindCoordinator, Metadata and SaslAuthenticate.
        const TABLE: &[(&[i16], [ErrorAction; 3])] = &[
            (&[0], [Done; 3]),
            (&[7, 13, 14, 15], [Retry, Retry, Stop]),
            (&[30], [Abort, Retry, Stop]),
            (&[17, 29], [Stop, FailBatch, Stop]),
            (&[], [Stop, Retry, Stop]),
        ];
        let keys = [ApiKey::FindCoordinator, ApiKey::Metadata, ApiKey::SaslAuthenticate];
        for (code, mode) in (-2..200).flat_map(|code| MODES.map(|mode| (code, mode))) {
            assert_eq!(
                &keys.map(|key| error_action(key, Code(code), mode)),
                row(TABLE, code),
                "{code}"
            );
        }
    }

    #[test]
    fn a_partition_that_was_not_attempted_yields_to_the_one_at_fault() {
        let add = |code| error_action(ApiKey::AddPartitionsToTxn, Code(code), Mode::TransactionV1);
        assert!((1..200).all(|code| add(code).max(add(55)) == add(code)));
    }
}
