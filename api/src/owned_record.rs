//! A record that owns its contents.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use kring_engine::record::encoding::{Content, Parts, SHARE_FROM, Value};
use kring_engine::runtime::{producer_record::ProducerRecord, topic};

use crate::{Error, Record, Topic};

crate::debug::debug_by_name!(OwnedRecord);

/// A [`Record`] that can be queued, and moved between tasks. Clones share their bytes.
///
/// [`AtomicWriter`](crate::AtomicWriter) takes it, and every other producer takes a reference to it.
/// A `String`, a `Vec<u8>`, a literal or [`Bytes`] becomes its key or value with no copy. A slice of
/// `Bytes` keeps the whole of its buffer alive.
///
/// ```
/// use kring::{Config, OwnedRecord, Producer};
///
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let cluster = kring_mock::Cluster::start()?;
/// let producer = Producer::connect(Config::new(cluster.bootstrap_servers())).wait()?;
/// let orders = producer.topic("orders")?;
///
/// let record = OwnedRecord::to(&orders).key(42.to_string()).value("paid");
/// producer.send(&record).wait()?.wait()?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
#[must_use]
pub struct OwnedRecord {
    pub(crate) topic: Arc<topic::Topic>,
    key: Option<Bytes>,
    value: OwnedValue,
    headers: Vec<(Cow<'static, str>, Option<Bytes>)>,
    pub(crate) partition: Option<u32>,
    timestamp: Option<i64>,
}

#[derive(Clone)]
enum OwnedValue {
    Null,
    Whole(Bytes),
    Parts(Vec<Bytes>),
}

impl OwnedRecord {
    /// Starts a record for a topic of the producer that will send it.
    pub fn to(topic: &Topic) -> Self {
        let (key, headers, partition, timestamp) = Default::default();
        let topic = topic.shared.clone();
        Self { topic, key, value: OwnedValue::Null, headers, partition, timestamp }
    }

    /// Sets the key, which picks the partition.
    pub fn key(self, key: impl Into<Bytes>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// Sets the value, as [`Record::value_bytes`] does.
    pub fn value(self, value: impl Into<Bytes>) -> Self {
        Self { value: OwnedValue::Whole(value.into()), ..self }
    }

    /// As [`Record::value_parts`].
    pub fn value_parts(self, parts: impl IntoIterator<Item = impl Into<Bytes>>) -> Self {
        Self { value: OwnedValue::Parts(parts.into_iter().map(Into::into).collect()), ..self }
    }

    /// Adds a header. Names may repeat.
    pub fn header(mut self, name: impl Into<Cow<'static, str>>, value: impl Into<Bytes>) -> Self {
        self.headers.push((name.into(), Some(value.into())));
        self
    }

    /// Adds a header whose value is null.
    pub fn null_header(mut self, name: impl Into<Cow<'static, str>>) -> Self {
        self.headers.push((name.into(), None));
        self
    }

    /// As [`Record::partition`].
    pub fn partition(self, partition: u32) -> Self {
        Self { partition: Some(partition), ..self }
    }

    /// As [`Record::timestamp`].
    pub fn timestamp(self, milliseconds: i64) -> Self {
        Self { timestamp: Some(milliseconds), ..self }
    }

    /// The memory that it holds, a topic's handle apart.
    pub(crate) fn size(&self) -> usize {
        let parts = match &self.value {
            OwnedValue::Parts(parts) => size_of_val(&parts[..]),
            OwnedValue::Null | OwnedValue::Whole(_) => 0,
        };
        let contents = Record::from(self).0.content.payload_len();
        size_of::<Self>() + parts + size_of_val(&self.headers[..]) + contents
    }
}

/// Copies what the record borrows. It fails only if the encoder of a [`value_with`](Record::value_with) does.
impl TryFrom<Record<'_>> for OwnedRecord {
    type Error = Error;

    fn try_from(Record(record): Record<'_>) -> Result<Self, Error> {
        let ProducerRecord { topic, content, partition, timestamp, .. } = record;
        let value = match content.value {
            Value::Null => OwnedValue::Null,
            Value::Borrowed(bytes) => OwnedValue::Whole(Bytes::copy_from_slice(bytes)),
            Value::Shared(bytes) => OwnedValue::Whole(bytes),
            Value::Parts(Parts::Borrowed(parts)) => OwnedValue::Whole(parts.concat().into()),
            Value::Parts(Parts::Shared(parts)) => OwnedValue::Parts(parts.into()),
            Value::Encoded(encoder) => {
                let mut aside = Vec::new();
                let len = encoder.write_aside(&mut aside, usize::MAX)?.len();
                OwnedValue::Whole(Bytes::from(aside).slice(..len))
            }
        };
        let copy = |bytes: Option<&[u8]>| bytes.map(Bytes::copy_from_slice);
        let headers = content.headers.iter().map(|&(name, it)| (name.to_owned().into(), copy(it)));
        let (key, headers) = (copy(content.key), headers.collect());
        Ok(Self { topic: topic.clone(), key, value, headers, partition, timestamp })
    }
}

impl<'a> From<&'a OwnedRecord> for Record<'a> {
    fn from(record: &'a OwnedRecord) -> Self {
        let &OwnedRecord { ref topic, partition, timestamp, .. } = record;
        let value = match &record.value {
            OwnedValue::Null => Value::Null,
            OwnedValue::Whole(bytes) if bytes.len() < SHARE_FROM => Value::Borrowed(bytes),
            OwnedValue::Whole(bytes) => Value::Shared(bytes.clone()),
            OwnedValue::Parts(parts) => Value::Parts(Parts::Shared(parts)),
        };
        let mut content = Content { key: record.key.as_deref(), value, ..Content::default() };
        for (name, value) in &record.headers {
            content.headers.push((name, value.as_deref()));
        }
        Self(ProducerRecord { topic, topic_index: topic.index, content, partition, timestamp })
    }
}
