//! A producer's configuration: built in code, read from a properties file, or both.

mod address;
mod builder;
mod check;
mod effective;
mod file;
mod implied;
mod jaas;
mod keys;
mod properties;
mod run_on;
mod security;
mod skipped;
mod tools;
mod typos;
mod values;

use std::collections::BTreeSet;
use std::path::Path;

use kring_engine::security::{holds_secret, is_quotable_path};
use kring_engine::{Settings, files};

use self::implied::ImpliedSettings;
pub(crate) use self::keys::names as key_names;
use self::keys::{Dialect, KeyAction};
use self::security::SecurityKeys;
use crate::{Error, ErrorKind};

/// How a producer connects and behaves.
///
/// Methods, a properties file and [`set`](Self::set) can be mixed, and the last value given for a setting
/// is used. Limits and contradictions are checked when the producer connects. `Display` and `Debug`
/// print the [effective](Self::effective) configuration, with secrets hidden.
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
    bootstrap: String,
    transactional_id: Option<String>,
    implied: ImpliedSettings,
    security_keys: SecurityKeys,
    skipped: BTreeSet<String>,
    property_notices: BTreeSet<String>,
}

/// What is wrong with a key or its value, as the end of a sentence. It holds no secret.
type Problem = String;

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
            skipped: BTreeSet::new(),
            property_notices: BTreeSet::new(),
        }
    }

    /// Reads a client's properties file, written for Java or for librdkafka, of at most 1 MiB.
    /// It is UTF-8, or UTF-16 with a byte-order mark.
    ///
    /// A file in librdkafka's dialect keeps that client's default partitioner, so that keys stay
    /// on their partitions. [`notices`](Self::notices) says so, and lists the keys that were skipped.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Config`], with the line, for an unknown key or a value that kring cannot honour.
    pub fn from_properties(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        if !is_quotable_path(&path.to_string_lossy()) && !path.exists() {
            // It may be the text itself, with its passwords, so it is not quoted.
            return Err(invalid("no such file: from_properties takes a path, not properties"));
        }
        let bytes = files::read(path, file::MAX_MIB);
        let bytes = bytes.map_err(|error| invalid(format!("cannot be read: {error}")));
        let config = bytes.and_then(|bytes| Self::from_bytes(&bytes));
        config.map_err(|error| invalid(format!("{}: {error}", path.display())))
    }

    /// Sets one property, by Java's name or librdkafka's, in that client's units.
    ///
    /// Blanks around the value are dropped, and backslashes are kept.
    ///
    /// librdkafka places keys by another hash than kring and Java do. So after a key that only
    /// librdkafka has, connecting fails until a [`partitioner`](Self::partitioner) is chosen,
    /// unless a file's dialect has decided it.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Config`] for an unknown key, or a value that kring cannot honour.
    pub fn set(self, key: impl AsRef<str>, value: impl AsRef<str>) -> Result<Self, Error> {
        let key = key.as_ref().trim();
        let mut config = self.apply(key, value.as_ref(), typos::is_name(key)).map_err(invalid)?;
        if let Some((Dialect::Librdkafka, _)) = keys::find(key) {
            config.implied.librdkafka_key.get_or_insert_with(|| key.into());
        }
        Ok(config)
    }

    /// The value of `transactional.id`, to pass to `TransactionalProducer::connect`.
    pub fn transactional_id(&self) -> Option<&str> {
        self.transactional_id.as_deref()
    }

    /// What a person should know about how properties were read: keys that were skipped, the
    /// partitioner in use, and settings that others overrode. Connecting logs them too.
    pub fn notices(&self) -> Vec<String> {
        let mut notices = Vec::new();
        if !self.skipped.is_empty() {
            let keys = Vec::from_iter(self.skipped.iter().map(String::as_str)).join(", ");
            notices.push(format!("skipped keys that have no use in this producer: {keys}"));
        }
        notices.extend(self.property_notices.iter().cloned());
        notices.extend(self.security_keys.notices());
        notices.extend(self.implied_notices());
        notices
    }

    /// The settings that the engine runs with, all checked. It reads the TLS stores.
    pub(crate) fn settings(&self) -> Result<Settings, Error> {
        let mut settings = self.unchecked();
        for (name, value) in [("bootstrap", &self.bootstrap), ("client_id", &settings.client_id)] {
            if holds_secret(value) {
                return Err(invalid(format!("{name} {}", run_on::HOLDS_SECRET)));
            }
        }
        let brokers = address::parse_list(&self.bootstrap)?;
        check::check(&settings)?;
        settings.security = self.security_keys.resolve(&settings.security).map_err(invalid)?;
        for broker in brokers {
            broker.check_scheme(&settings.security)?;
            settings.bootstrap.push(broker.address);
        }
        settings.security.check()?;
        self.implied.check_partitioner().map_err(invalid)?;
        self.notices().iter().for_each(|notice| tracing::info!("{notice}"));
        Ok(settings)
    }

    /// `quotable` tells whether the key may be quoted in an error, if it is unknown.
    fn apply(mut self, key: &str, value: &str, quotable: bool) -> Result<Self, Problem> {
        let (_, action) = keys::find(key).ok_or_else(|| typos::unknown(key, quotable))?;
        let applied = match action {
            KeyAction::Skip => {
                self.skipped.insert(key.into());
                Ok(self)
            }
            _ if values::has_placeholder(value) => {
                Err("holds a ${provider:...} placeholder, and kring runs no config providers; \
                     put the value itself there"
                    .into())
            }
            _ if run_on::would_show_secret(key, &action, value) => Err(run_on::HOLDS_SECRET.into()),
            KeyAction::Set(set) => set(self, value.trim()),
            KeyAction::Security(kind) => self.security_keys.insert(key, kind, value).map(|()| self),
        };
        applied.map_err(|problem| format!("{key} {problem}"))
    }
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Config, message)
}
