//! A load's settings, as its result lists them.

use std::collections::BTreeMap;
use std::time::Duration;

use kring_engine::security::shown_id;

use super::Load;
use super::args::name_of;
use super::plan::{LoadLength, Pace};
use super::transactions::TransactionSize;
use crate::result::ADDED_SETTINGS;

impl Load {
    /// Workers read each other's records, so they need an id in common. It is made of their start
    /// and of what they must agree on for their results to merge.
    pub fn id_of_workers(&self) -> Option<u64> {
        let start = self.start_at.filter(|_| self.worker.of > 1)?;
        // To the second, since a fraction is rounded in one form of the flag and not in the other.
        let mut text = format!("{} {}", humantime::format_rfc3339_seconds(start), self.worker.of);
        for (key, value) in self.describe() {
            if !ADDED_SETTINGS.contains(&key.as_str()) {
                text.extend([" ", &key, "=", &value]);
            }
        }
        // In the high bits, so that the stamps of two loads lie far apart.
        Some(u64::from(crc32c::crc32c(text.as_bytes())) << 32)
    }

    /// The producer's properties and the load's flags, for the result. Workers agree on them.
    pub fn describe(&self) -> BTreeMap<String, String> {
        let mut all: BTreeMap<_, _> = self.config.effective().into_iter().collect();
        let mut put = |key: &str, value: String| all.insert(key.into(), value);
        // Not `Debug`, whose form may change: results are merged only if these strings agree.
        let time = |time: Duration| format!("{}ms", time.as_nanos() as f64 / 1e6);
        if self.embedded_mock {
            put("bootstrap.servers", "embedded mock".into());
        }
        match (&self.workload, &self.topics[..]) {
            (Some(_), [first, _, .., last]) => put("topic", format!("{first} to {last}")),
            (_, topics) => put("topic", topics.join(",")),
        };
        for (topic, rate) in self.topics.iter().zip(&self.topic_rates) {
            put(&format!("topic-rate {topic}"), rate.to_string());
        }
        if let Some(workload) = &self.workload {
            put("workload", workload.name.clone());
        }
        match &self.pace {
            Pace::FlatOut => put("rate", "flat out".into()),
            Pace::Steady(rate) => put("rate", rate.to_string()),
            Pace::Steps(rates) => {
                put("steps", Vec::from_iter(rates.iter().map(f64::to_string)).join(","))
            }
            Pace::Ramp(from, to) => put("ramp", format!("{from}..{to}")),
        };
        match self.length {
            LoadLength::Records(records) => put("records", records.to_string()),
            LoadLength::Time(duration) => put("duration", time(duration)),
        };
        if let Some((id, rule)) = &self.transactions {
            put("transactional.id", shown_id(id).into());
            put("abort-ratio", rule.abort_ratio.to_string());
            match rule.size {
                TransactionSize::Records(records) => put("txn-records", records.to_string()),
                TransactionSize::Time(duration) => put("txn-duration", time(duration)),
                TransactionSize::Units { records, callers } => {
                    put("atomic", records.to_string());
                    put("callers", callers.to_string())
                }
            };
        }
        // Absent otherwise, so that such results still merge with those of earlier releases.
        if self.local {
            put("local", "true".into());
        }
        put("arrivals", name_of(&self.arrivals));
        put("warmup", time(self.warmup));
        put("verify", self.verify.to_string());
        put("threads", self.threads.to_string());
        put("producers", self.producers.to_string());
        self.records.describe(&self.topics, &mut all);
        self.reading.iter().for_each(|reading| reading.describe(&mut all));
        all
    }
}
