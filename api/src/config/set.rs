//! Applying one property.

use kring_engine::security::HIDDEN;

use super::dialect::{Dialect, Origin};
use super::fields::Config;
use super::keys::{self, KeyAction};
use super::problem::{Problem, invalid};
use super::{address, run_on, typos, values};
use crate::Error;

impl Config {
    /// Sets one property, by Java's name or librdkafka's, in that client's units.
    ///
    /// Blanks around the value are dropped, and backslashes are kept. The config providers that
    /// have been set fill in its placeholders.
    ///
    /// librdkafka places keys by another hash than kring and Java do. So after a key that only
    /// librdkafka has, connecting fails until a [`partitioner`](Self::partitioner) is chosen,
    /// unless a file's dialect has decided it.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Config`](crate::ErrorKind::Config) for an unknown key, or a value that kring
    /// cannot honour.
    pub fn set(self, key: impl AsRef<str>, value: impl AsRef<str>) -> Result<Self, Error> {
        let key = key.as_ref().trim();
        let mut config = self.apply(key, value.as_ref(), Origin::Direct).map_err(invalid)?;
        if keys::is_of(Dialect::Librdkafka, key) {
            config.implied.librdkafka_key.get_or_insert_with(|| key.into());
        }
        Ok(config)
    }

    pub(super) fn apply(mut self, key: &str, value: &str, origin: Origin) -> Result<Self, Problem> {
        let (_, action) =
            keys::find(key).ok_or_else(|| typos::unknown(key, values::is_name(key)))?;
        let of_key = |problem| format!("{key} {problem}");
        let filled = match action {
            KeyAction::Skip | KeyAction::Provider => value.into(),
            _ => self.fill_in(key, &action, value).map_err(of_key)?,
        };
        // What a provider gave may be secret.
        let hide = |problem: Problem| match filled == value {
            true => of_key(problem),
            false => of_key(problem.replace(&format!("{:?}", filled.trim()), HIDDEN)),
        };
        match action {
            KeyAction::Skip => _ = self.skipped.insert(key.into()),
            KeyAction::Provider => self.providers.insert(key, value.trim()),
            _ if run_on::would_show_secret(key, &action, &filled) => {
                return Err(of_key(run_on::HOLDS_SECRET.into()));
            }
            KeyAction::Set(set) => {
                let value = self.as_its_client_reads(key, filled.trim(), origin);
                return set(self, &value).map_err(hide);
            }
            KeyAction::Security(kind) => {
                self.security_keys.insert((key, kind), &filled, origin, hide)?
            }
        }
        Ok(self)
    }

    /// As in Java, a placeholder that no provider fills in is part of the value.
    fn fill_in(&mut self, key: &str, action: &KeyAction, value: &str) -> Result<String, Problem> {
        let filled = self.providers.fill_in(value)?;
        match filled.missing {
            Some(provider) if matches!(action, KeyAction::Security(_)) => {
                return Err(format!(
                    "has a placeholder for which provider {provider} has no value"
                ));
            }
            _ if filled.is_whole => {}
            _ => {
                let notice = format!(
                    "no config provider fills in the ${{...}} of {key}, so that is part of it"
                );
                self.property_notices.insert(notice);
            }
        }
        Ok(filled.text)
    }

    fn as_its_client_reads(&mut self, key: &str, value: &str, origin: Origin) -> String {
        let read = match (self.implied.file_dialect, key) {
            _ if origin == Origin::Direct => None,
            (Some(Dialect::Librdkafka), _) if keys::is_text(key) => None,
            (Some(Dialect::Librdkafka), _) => {
                values::as_c_reads(value, matches!(key, "linger.ms" | "queue.buffering.max.ms"))
            }
            (dialect, "bootstrap.servers") => {
                address::as_java_reads(value, dialect == Some(Dialect::Java))
            }
            _ => None,
        };
        let Some(read) = read.filter(|read| read != value) else { return value.into() };
        self.property_notices
            .insert(format!("{key} is read as {read}, as the file's client reads it"));
        read
    }
}
