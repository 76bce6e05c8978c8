//! What kring-bench needs of a configuration. Not part of the API.

use std::path::Path;

use super::dialect::{Dialect, Origin};
use super::fields::Config;
use super::implied::MURMUR2_NOTICE;
use super::leftovers::FileDialect;
use super::problem::invalid;
use super::{properties, run_on};
use crate::{Error, Partitioner};

#[doc(hidden)]
impl Config {
    /// Chooses murmur2, with a notice, where connecting would ask for a partitioner.
    pub fn or_default_partitioner(mut self) -> Self {
        if self.implied.check_partitioner().is_ok() {
            return self;
        }
        self.property_notices.insert(MURMUR2_NOTICE.into());
        self.partitioner(Partitioner::Murmur2)
    }

    /// Reads a file that was written for one of Java's tools.
    pub fn from_properties_as_java(path: &Path) -> Result<Self, Error> {
        Self::new("").and_file(path, FileDialect::of_tool)
    }

    /// Reads a client's file, whose properties override those that are set.
    pub fn and_properties(self, path: &Path) -> Result<Self, Error> {
        self.and_file(path, FileDialect::of)
    }

    /// Reads properties that were written for one of Java's tools, and override those that are set.
    pub fn and_java_text(self, text: &str) -> Result<Self, Error> {
        self.decode(text.as_bytes(), FileDialect::of_tool)
    }

    /// The line, key and value of each property, of whatever kind of client or resource.
    pub fn split_java_text(text: &str) -> Result<Vec<(usize, String, String)>, Error> {
        let entries = properties::java(text, run_on::check_continuation).map_err(invalid)?;
        Ok(entries.into_iter().map(|it| (it.line, it.key, it.value.trim().into())).collect())
    }

    /// Sets a property that was written for one of Java's tools, unless the file was librdkafka's.
    /// `number` stands in for its line.
    pub fn set_as_java(mut self, number: usize, key: &str, value: &str) -> Result<Self, Error> {
        let (key, place) = (key.trim(), format!("property {number} of the command"));
        let is_javas = self.implied.file_dialect != Some(Dialect::Librdkafka);
        let tool = FileDialect::of_tool(&[]);
        if is_javas && tool.skips(&mut self, (key, value), &place, &[]).map_err(invalid)? {
            return Ok(self);
        }
        self.apply(key, value, Origin::File { line: number }).map_err(invalid)
    }

    /// Pipelines without idempotence, as Java does, unless [`Config::keep_order`] has been set.
    pub fn or_unordered(mut self) -> Self {
        self.implied.keep_order.get_or_insert(false);
        self
    }

    /// Each key that names a store, with its path. Unlike the effective settings, it hides none.
    pub fn store_paths(&self) -> impl Iterator<Item = (&str, &Path)> {
        self.security_keys.paths()
    }
}
