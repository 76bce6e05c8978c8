//! What users may rely on, and a private field or a rename could silently take away.

use kring::*;

const fn crosses_threads<T: Send + Sync + Unpin>() {}

const _: () = {
    crosses_threads::<(Config, Producer, TransactionalProducer, Transaction, Lane, Topic)>();
    crosses_threads::<(Record<'_>, Sending<'_>, Receipt, Flush, Begin, Pending<()>, Stats)>();
    crosses_threads::<(AtomicWriter, OwnedRecord, Writing, WriteOutcome, WriteError)>();
    crosses_threads::<(ProducerState, Ownership)>();
    crosses_threads::<(Sasl, Tls, KeyStore, Token, Partitioner, GroupMetadata)>();
    crosses_threads::<(Error, DeliveryError, Undelivered, CommitError, CommitOutcome)>();
    crosses_threads::<(kring_mock::Cluster, kring_mock::Fault, kring_mock::Error)>();
};

/// It compiles only if the type is neither `Send` nor `Sync`: else the call would be ambiguous.
macro_rules! stays_on_its_thread {
    ($($name:ty),*) => {$(const _: fn() = <$name as AmbiguousIfItCrosses<_>>::check;)*};
}

trait AmbiguousIfItCrosses<Marker> {
    fn check() {}
}

impl<T> AmbiguousIfItCrosses<()> for T {}
impl<T: Send> AmbiguousIfItCrosses<u8> for T {}
impl<T: Sync> AmbiguousIfItCrosses<u16> for T {}

stays_on_its_thread!(local::Polled, local::PolledTransactional);
stays_on_its_thread!(local::Producer, local::TransactionalProducer);

const _: fn(&Config) = |config| {
    drop(config.transactional_id().map(|id| TransactionalProducer::connect(config, id)));
};

#[test]
fn error_kinds_keep_their_names() {
    use ErrorKind::*;
    for (kind, name) in [
        (Config, "config"),
        (System, "system"),
        (Connection, "connection"),
        (Protocol, "protocol"),
        (UnsupportedVersion, "unsupported_version"),
        (Tls, "tls"),
        (Authentication, "authentication"),
        (Authorization, "authorization"),
        (InvalidTopic, "invalid_topic"),
        (UnknownTopic, "unknown_topic"),
        (UnknownPartition, "unknown_partition"),
        (TooLarge, "too_large"),
        (InvalidRecord, "invalid_record"),
        (Full, "full"),
        (TimedOut, "timed_out"),
        (Closed, "closed"),
        (Stopped, "stopped"),
        (OutOfSequence, "out_of_sequence"),
        (Aborted, "aborted"),
        (Fenced, "fenced"),
        (Rebalanced, "rebalanced"),
        (Broker, "broker"),
        (Misuse, "misuse"),
        (Internal, "internal"),
    ] {
        assert_eq!(kind.name(), name);
    }
}
