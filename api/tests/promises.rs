//! What users may rely on, and a private field could silently take away. Compiling is the test.

use kring::*;

const fn crosses_threads<T: Send + Sync + Unpin>() {}

const _: () = {
    crosses_threads::<(Config, Producer, TransactionalProducer, Transaction, Lane, Topic)>();
    crosses_threads::<(Record<'_>, Sending<'_>, Receipt, Flush, Begin, Pending<()>, Stats)>();
    crosses_threads::<(Sasl, Tls, KeyStore, Token, Partitioner, GroupMetadata)>();
    crosses_threads::<(Error, DeliveryError, Undelivered, CommitError, CommitOutcome)>();
    crosses_threads::<(kring_mock::Cluster, kring_mock::Fault, kring_mock::Error)>();
};

const _: fn(&Config) = |config| {
    drop(config.transactional_id().map(|id| TransactionalProducer::connect(config, id)));
};
