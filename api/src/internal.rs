//! What the load generator and the tests need. None of it is stable.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use kring_engine::settings::Opaque;
use kring_engine::{Address, Settings};

use crate::{Config, Error};

/// The checked settings that a producer would run with.
pub fn settings(config: &Config) -> Result<Settings, Error> {
    config.settings()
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

/// Every property that is not skipped. A final `*` stands for any ending.
pub fn property_names() -> impl Iterator<Item = &'static str> {
    crate::config::key_names()
}
