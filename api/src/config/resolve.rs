//! From a `Config` to the engine's settings.

use kring_engine::Settings;
use kring_engine::security::holds_secret;

use super::fields::Config;
use super::problem::invalid;
use super::{address, check, run_on, security};
use crate::Error;

impl Config {
    /// What a person should know about how properties were read: keys that were skipped, the
    /// partitioner in use, and settings that others overrode. Connecting logs them too.
    pub fn notices(&self) -> Vec<String> {
        let mut notices = Vec::new();
        if !self.skipped.is_empty() {
            let keys = Vec::from_iter(self.skipped.iter().map(String::as_str)).join(", ");
            notices.push(format!("skipped keys that have no use in this producer: {keys}"));
        }
        if !self.skipped_places.is_empty() {
            notices.push(format!(
                "skipped unknown keys, not shown since they may be part of a secret: {}",
                self.skipped_places.join(", ")
            ));
        }
        notices.extend(self.leftovers_notice());
        notices.extend(self.property_notices.iter().cloned());
        notices.extend(security::notices(&self.security_keys, &self.base.security));
        notices.extend(self.implied.notices(&self.base, &self.unchecked()));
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
        let leftovers = self.leftovers.as_ref().map_or(&[][..], |(_, keys)| keys);
        let resolved = security::resolve(
            &self.security_keys,
            &settings,
            (self.implied.file_dialect, leftovers),
        );
        // What is missing may be among the keys that were skipped.
        let explain = |problem| [Some(problem), self.leftovers_notice()].into_iter().flatten();
        settings.security =
            resolved.map_err(|it| invalid(Vec::from_iter(explain(it)).join("; ")))?;
        for broker in brokers {
            broker.check_scheme(&settings.security)?;
            settings.bootstrap.push(broker.address);
        }
        settings.security.check()?;
        self.implied.check_partitioner().map_err(invalid)?;
        self.notices().iter().for_each(|notice| tracing::info!("{notice}"));
        Ok(settings)
    }
}
