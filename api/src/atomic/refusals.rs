//! What brokers have refused lately. An abort finds only one unit that is too large, or one topic that
//! is denied, so a steady share of such units would leave no transaction to the good ones.

use std::collections::BTreeMap;
use std::time::Duration;

use kring_engine::{protocol::Code, time::Time};

use super::unit::Unit;
use crate::{Error, OwnedRecord, Record};

/// Then the next such unit is tried, since the topic's limit or its ACL may have changed.
const REMEMBERED_FOR: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct RecentRefusals {
    by_topic: BTreeMap<String, Refusal>,
    /// Until then the metadata is believed at once. Otherwise it may be from a broker that lags.
    lost_topic_until: Time,
}

struct Refusal {
    /// Records of this encoded size or more are refused.
    from_len: usize,
    cause: Error,
    until: Time,
}

impl RecentRefusals {
    /// Takes the cause of an abort, which may be that no record may be written to some topic.
    pub fn on_abort(&mut self, cause: &Error, now: Time) {
        let codes = [Code::TOPIC_AUTHORIZATION_FAILED, Code::INVALID_TOPIC_EXCEPTION];
        let is_denied = cause.broker_code().is_some_and(|code| codes.contains(&Code(code)));
        cause.topic().filter(|_| is_denied).inspect(|topic| self.remember(topic, 0, cause, now));
    }

    /// For a record that was too large as it is, with no compression.
    pub fn on_too_large(&mut self, record: &OwnedRecord, cause: &Error, now: Time) {
        self.remember(&record.topic.name, encoded_len(record), cause, now);
    }

    pub fn on_lost_topic(&mut self, now: Time) {
        self.lost_topic_until = now + REMEMBERED_FOR;
    }

    fn remember(&mut self, topic: &str, from_len: usize, cause: &Error, now: Time) {
        self.by_topic.retain(|_, known| now < known.until);
        if self.by_topic.get(topic).is_none_or(|known| from_len <= known.from_len) {
            let refusal = Refusal { from_len, cause: cause.clone(), until: now + REMEMBERED_FOR };
            self.by_topic.insert(topic.into(), refusal);
        }
    }

    /// Why the unit would be refused too.
    pub fn find(&self, unit: &Unit, now: Time) -> Option<Error> {
        let refusal = |record: &OwnedRecord| {
            let known = self.by_topic.get(&record.topic.name).filter(|known| now < known.until)?;
            (encoded_len(record) >= known.from_len).then(|| known.cause.clone())
        };
        let lost_topic = || (now < self.lost_topic_until).then(|| unit.lost_topic())?;
        unit.records.iter().find_map(refusal).or_else(lost_topic)
    }
}

fn encoded_len(record: &OwnedRecord) -> usize {
    Record::from(record).0.content.encoded_len()
}
