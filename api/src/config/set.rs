//! Applying one property.

use super::dialect::Dialect;
use super::fields::Config;
use super::keys::{self, KeyAction};
use super::problem::{Problem, invalid};
use super::{run_on, typos, values};
use crate::Error;

impl Config {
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
    /// [`ErrorKind::Config`](crate::ErrorKind::Config) for an unknown key, or a value that kring
    /// cannot honour.
    pub fn set(self, key: impl AsRef<str>, value: impl AsRef<str>) -> Result<Self, Error> {
        let key = key.as_ref().trim();
        let mut config = self.apply(key, value.as_ref(), values::is_name(key)).map_err(invalid)?;
        if let Some((Dialect::Librdkafka, _)) = keys::find(key) {
            config.implied.librdkafka_key.get_or_insert_with(|| key.into());
        }
        Ok(config)
    }

    /// `quotable` tells whether the key may be quoted in an error, if it is unknown.
    pub(super) fn apply(mut self, key: &str, value: &str, quotable: bool) -> Result<Self, Problem> {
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
