//! A topic's configuration, under Kafka's names.

use std::collections::BTreeMap;

/// The keys that have an effect, with Kafka's defaults.
const DEFAULTS: [(&str, &str); 4] = [
    ("cleanup.policy", "delete"),
    ("max.message.bytes", "1048588"),
    ("message.timestamp.type", "CreateTime"),
    ("min.insync.replicas", "1"),
];

/// The most text in a topic's keys and values together.
const MAX_BYTES: usize = 4096;

#[derive(Clone, Copy, Default)]
pub(crate) struct TopicRules {
    pub compacted: bool,
    pub max_message_bytes: usize,
    pub log_append_time: bool,
    pub min_insync_replicas: usize,
}

pub(crate) struct TopicConfig {
    pub rules: TopicRules,
    overrides: BTreeMap<String, String>,
}

impl Default for TopicConfig {
    fn default() -> TopicConfig {
        let mut rules = TopicRules::default();
        for (key, value) in DEFAULTS {
            rules.set(key, value);
        }
        TopicConfig { rules, overrides: BTreeMap::new() }
    }
}

impl TopicConfig {
    /// Keys that have no effect are kept, for DescribeConfigs.
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        let others = self.overrides.iter().filter(|(other, _)| *other != key);
        if others.map(|(key, value)| key.len() + value.len()).sum::<usize>()
            + key.len()
            + value.len()
            > MAX_BYTES
        {
            return Err(format!("a topic's configuration holds at most {MAX_BYTES} bytes"));
        }
        self.rules.set(key, value).ok_or_else(|| format!("{value:?} is no value for {key}"))?;
        self.overrides.insert(key.to_owned(), value.to_owned());
        Ok(())
    }

    /// Each key, its value, and whether that is the default.
    pub fn entries(&self) -> impl Iterator<Item = (&str, &str, bool)> {
        let defaults = DEFAULTS.into_iter().filter(|(key, _)| !self.overrides.contains_key(*key));
        let overrides = self.overrides.iter().map(|(key, value)| (&**key, &**value, false));
        overrides.chain(defaults.map(|(key, value)| (key, value, true)))
    }
}

impl TopicRules {
    fn set(&mut self, key: &str, value: &str) -> Option<()> {
        match key {
            "cleanup.policy" => self.compacted = value.contains("compact"),
            "max.message.bytes" => self.max_message_bytes = value.parse().ok()?,
            "min.insync.replicas" => {
                self.min_insync_replicas = value.parse().ok().filter(|count| *count > 0)?;
            }
            "message.timestamp.type" => {
                self.log_append_time = match value {
                    "CreateTime" => false,
                    "LogAppendTime" => true,
                    _ => return None,
                };
            }
            _ => {}
        }
        Some(())
    }
}
