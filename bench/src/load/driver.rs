//! A Kafka driver file of the OpenMessaging benchmark.

use std::path::Path;

use kring::Config;

use super::reading::{FETCH_PROPERTIES, set_fetch_property};
use super::yaml::Fields;
use crate::admin::FetchSettings;
use crate::output::note;

const FIELDS: [&str; 8] = [
    "name",
    "driverClass",
    "replicationFactor",
    "reset",
    "topicConfig",
    "commonConfig",
    "producerConfig",
    "consumerConfig",
];

/// Readers have no group, and start where the load does.
const NOT_FOR_READERS: [&str; 3] = ["auto.offset.reset", "enable.auto.commit", "group.id"];

#[derive(Default)]
pub struct Driver {
    pub replication_factor: Option<u16>,
    pub topic_config: Vec<(String, String)>,
    pub fetch: FetchSettings,
}

impl Driver {
    /// Also gives the producer's configuration.
    pub fn read(path: &Path) -> Result<(Self, Config), String> {
        let fields = Fields::read(path, &FIELDS)?;
        let class = fields.text("driverClass")?.ok_or("it has no driverClass")?.to_lowercase();
        if !class.contains(".kafka.") && !class.contains(".redpanda.") {
            return Err(fields.refuse("driverClass", "is not the driver for Kafka"));
        }
        // Blank lines before a block keep the numbers of its lines those of the file.
        let block = |name| {
            let padding = "\n".repeat((fields.line(name) as usize).saturating_sub(1));
            fields.text(name).map(|text| padding + &text.unwrap_or_default())
        };
        let properties = |name| Config::split_java_text(&block(name)?).map_err(|it| it.to_string());

        let mut config = Config::new("");
        for name in ["commonConfig", "producerConfig"] {
            config = config.and_java_text(&block(name)?).map_err(|error| error.to_string())?;
        }
        let mut fetch = FetchSettings::default();
        for name in ["commonConfig", "consumerConfig"] {
            for (line, key, value) in properties(name)? {
                if FETCH_PROPERTIES.contains(&key.as_str()) {
                    set_fetch_property(&mut fetch, &key, &value)
                        .map_err(|why| format!("line {line}: {why}"))?;
                } else if name == "consumerConfig" && !NOT_FOR_READERS.contains(&key.as_str()) {
                    let path = path.display();
                    note(format_args!("Note: {path}, line {line}: readers skip this property."));
                }
            }
        }
        let topic_config =
            properties("topicConfig")?.into_iter().map(|(_, key, value)| (key, value));
        let replication_factor = fields.count("replicationFactor", 1..=1000)?.map(|it| it as u16);
        Ok((Self { replication_factor, topic_config: topic_config.collect(), fetch }, config))
    }
}
