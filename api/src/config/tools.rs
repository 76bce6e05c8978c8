//! What kring-bench needs of a configuration. Not part of the API.

use std::path::Path;

use super::fields::Config;
use super::implied::MURMUR2_NOTICE;
use crate::Partitioner;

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
