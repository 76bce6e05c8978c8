//! A producer's configuration: built in code, read from a properties file, or both.

mod address;
mod builder;
mod check;

use kring_engine::Settings;

use crate::{Error, ErrorKind};

/// How a producer connects and behaves.
#[derive(Clone, Debug)]
#[must_use]
pub struct Config {
    pub(crate) base: Settings,
    bootstrap: String,
    shards: Option<usize>,
}

impl Config {
    /// The defaults, for the cluster that these brokers belong to: `host:port`, with commas between.
    pub fn new(bootstrap: impl Into<String>) -> Self {
        Self { base: Settings::default(), bootstrap: bootstrap.into(), shards: None }
    }

    /// The settings that the engine runs with, all checked.
    pub(crate) fn settings(&self) -> Result<Settings, Error> {
        let mut settings = self.base.clone();
        let brokers = address::parse_list(&self.bootstrap)?;
        settings.bootstrap = brokers
            .into_iter()
            .map(|broker| {
                let _ = broker.scheme;
                broker.address
            })
            .collect();
        settings.shards = self.shards.unwrap_or(settings.cores.len().max(1));
        settings.retry_backoff_max = settings.retry_backoff_max.max(settings.retry_backoff);
        settings.reconnect_backoff_max =
            settings.reconnect_backoff_max.max(settings.reconnect_backoff);
        check::check(&settings)?;
        Ok(settings)
    }
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Config, message)
}
