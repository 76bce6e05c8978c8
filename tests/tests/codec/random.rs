//! Seeded values for the fields of messages.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::protocol::StrBytes;
use kring_engine::Address;
use kring_engine::protocol::{Code, ProducerIdAndEpoch, TopicId};

pub struct Random {
    pub rng: fastrand::Rng,
    pub version: i16,
    /// Names the case, for a failure's message.
    pub case: String,
}

/// `seeds` cases for each version.
pub fn cases(versions: RangeInclusive<i16>, seeds: u64) -> impl Iterator<Item = Random> {
    versions.flat_map(move |version| {
        (0..seeds).map(move |seed| Random {
            rng: fastrand::Rng::with_seed(seed),
            version,
            case: format!("version {version}, seed {seed}"),
        })
    })
}

impl Random {
    pub fn i16(&mut self) -> i16 {
        self.rng.i16(..)
    }

    pub fn i32(&mut self) -> i32 {
        self.rng.i32(..)
    }

    pub fn i64(&mut self) -> i64 {
        self.rng.i64(..)
    }

    /// Never empty, and now and then so long that its length takes two bytes.
    pub fn string(&mut self) -> String {
        let length =
            if self.rng.u8(..8) == 0 { self.rng.usize(60..80) } else { self.rng.usize(1..9) };
        (0..length).map(|_| self.rng.choice(['a', 'Z', '7', '.', 'é', '語']).unwrap()).collect()
    }

    pub fn maybe_string(&mut self) -> Option<String> {
        self.rng.bool().then(|| self.string())
    }

    pub fn bytes(&mut self, most: usize) -> Bytes {
        let mut bytes = vec![0; self.rng.usize(..=most)];
        self.rng.fill(&mut bytes);
        bytes.into()
    }

    pub fn code(&mut self) -> Code {
        if self.rng.bool() { Code::NONE } else { Code(self.rng.i16(40..200)) }
    }

    pub fn identity(&mut self) -> ProducerIdAndEpoch {
        ProducerIdAndEpoch { producer_id: self.i64(), epoch: self.i16() }
    }

    pub fn topic_id(&mut self) -> TopicId {
        TopicId(self.rng.u128(..).to_be_bytes())
    }

    pub fn address(&mut self) -> Address {
        Address { host: self.string(), port: self.rng.u16(..) }
    }

    /// A span, as milliseconds and as a `Duration`.
    pub fn millis(&mut self) -> (i32, Duration) {
        let millis = self.rng.i32(0..);
        (millis, Duration::from_millis(millis as u64))
    }

    /// Up to three of something, collected into a `Vec` or a pair of them.
    pub fn some<T, C: FromIterator<T>>(&mut self, mut one: impl FnMut(&mut Self) -> T) -> C {
        (0..self.rng.usize(..4)).map(|_| one(self)).collect()
    }

    /// Tagged fields of a later Kafka.
    pub fn tags(&mut self) -> BTreeMap<i32, Bytes> {
        self.some(|random| (random.rng.i32(10..300), random.bytes(3)))
    }

    /// `value` in the versions that have the field, and `absent` in the others.
    pub fn since<T>(&self, version: i16, value: T, absent: T) -> T {
        if self.version >= version { value } else { absent }
    }
}

/// A string as kafka-protocol wants it.
pub fn text<T: From<StrBytes>>(string: &str) -> T {
    StrBytes::from_string(string.to_owned()).into()
}

pub fn maybe_text<T: From<StrBytes>>(string: &Option<String>) -> Option<T> {
    string.as_deref().map(text)
}
