//! What the load generator and the tests need. None of it is stable.

use std::ffi::OsString;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use kring_engine::config::Opaque;
use kring_engine::runtime::shared::SharedProducer;
use kring_engine::{Address, Settings};

use crate::running::Running;
use crate::{AtomicWriter, Config, Error, Io, Pending, Producer, TransactionalProducer};

/// The checked settings that a producer would run with.
pub fn settings(config: &Config) -> Result<Settings, Error> {
    config.settings()
}

/// A producer whose shards the caller drives, as a simulation does.
pub fn producer_on(
    producer: Result<Arc<SharedProducer>, Error>,
) -> Pending<Result<Producer, Error>> {
    Running::once_started(producer.map(without_threads), Producer::on)
}

/// As [`producer_on`], for one that has a transactional id.
pub fn transactional_producer_on(
    producer: Result<Arc<SharedProducer>, Error>,
) -> Pending<Result<TransactionalProducer, Error>> {
    Running::once_started(producer.map(without_threads), TransactionalProducer)
}

/// As [`transactional_producer_on`], with settings that are `for_atomic_writer`.
pub fn atomic_writer_on(
    producer: Result<Arc<SharedProducer>, Error>,
) -> Pending<Result<AtomicWriter, Error>> {
    Running::once_started(producer.map(without_threads), AtomicWriter::on)
}

fn without_threads(producer: Arc<SharedProducer>) -> Arc<Running> {
    Arc::new(Running { producer, io: Io::Auto, has_task: false })
}

/// Replaces the system's name resolution.
pub fn with_resolver(
    mut config: Config,
    resolve: impl Fn(&Address) -> io::Result<Vec<SocketAddr>> + Send + Sync + 'static,
) -> Config {
    config.base.resolver = Some(Opaque(Arc::new(resolve)));
    config
}

/// Reads the contents of a properties file.
pub fn parse_properties(contents: &[u8]) -> Result<Config, Error> {
    Config::from_bytes(contents)
}

/// Reads these in place of the process's environment.
pub fn parse_variables(
    prefix: &str,
    variables: impl IntoIterator<Item = (OsString, OsString)>,
) -> Result<Config, Error> {
    Config::from_variables(prefix, variables)
}

/// Every property that is not skipped. A final `*` stands for any ending.
pub fn property_names() -> impl Iterator<Item = &'static str> {
    crate::config::key_names()
}
