//! What a `Config` holds.

use std::collections::BTreeSet;

use kring_engine::Settings;

use super::implied::ImpliedSettings;
use super::providers::ConfigProviders;
use super::security::SecurityKeys;

/// How a producer connects and behaves.
///
/// Methods, a properties file and [`set`](Self::set) can be mixed, and the last value given for a
/// setting is used. Limits and contradictions are checked when the producer connects. `Display` and
/// `Debug` print the [effective](Self::effective) configuration, with secrets hidden.
///
/// ```
/// use kring::{Compression, Config};
///
/// let config = Config::new("kafka-1:9092,kafka-2:9092")
///     .compression(Compression::Lz4)
///     .set("linger.ms", "0.5")?;
/// assert!(config.to_string().contains("compression.type=lz4"));
/// # Ok::<(), kring::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Config {
    pub(crate) base: Settings,
    pub(super) bootstrap: String,
    pub(super) transactional_id: Option<String>,
    pub(super) implied: ImpliedSettings,
    pub(super) security_keys: SecurityKeys,
    pub(super) providers: ConfigProviders,
    pub(super) skipped: BTreeSet<String>,
    /// Where the skipped keys are that may be pieces of a password.
    pub(super) skipped_places: Vec<String>,
    /// The key that shows a file's dialect, and the other dialect's keys in it.
    pub(super) leftovers: Option<(String, Vec<String>)>,
    pub(super) property_notices: BTreeSet<String>,
}

impl Config {
    /// The defaults, for the cluster of these brokers: `host:port`, with commas between.
    ///
    /// The port defaults to 9092. An IPv6 address goes in brackets.
    pub fn new(bootstrap: impl Into<String>) -> Self {
        Self {
            base: Settings::default(),
            bootstrap: bootstrap.into(),
            transactional_id: None,
            implied: ImpliedSettings::default(),
            security_keys: SecurityKeys::default(),
            providers: ConfigProviders::default(),
            skipped: BTreeSet::new(),
            skipped_places: Vec::new(),
            leftovers: None,
            property_notices: BTreeSet::new(),
        }
    }

    /// The value of `transactional.id`, to pass to `TransactionalProducer::connect`.
    pub fn transactional_id(&self) -> Option<&str> {
        self.transactional_id.as_deref()
    }

    /// The settings without the brokers and the security keys, which can fail.
    pub(super) fn unchecked(&self) -> Settings {
        self.implied.applied_to(&self.base, self.transactional_id.is_some())
    }
}
