//! A record, as a caller builds it.

use bytes::Bytes;
use kring_engine::record::encoding::{Content, Parts, Value};
use kring_engine::record::value_writer::Encoder;
use kring_engine::runtime::producer_record::ProducerRecord;

use crate::{Topic, ValueWriter};

crate::debug::debug_by_name!(Record<'a>);

/// A record to send. It borrows its contents, which are copied once, straight into a batch.
///
/// A key or value that is not set is null, which Kafka tells apart from empty. To queue a record or
/// move it between tasks, use [`OwnedRecord`](crate::OwnedRecord).
#[derive(Clone)]
#[must_use]
pub struct Record<'a>(pub(crate) ProducerRecord<'a>);

impl<'a> Record<'a> {
    /// Starts a record for a topic of the producer that will send it.
    #[inline]
    pub fn to(topic: &'a Topic) -> Self {
        let content = Content::default();
        Self(ProducerRecord {
            topic: &topic.shared,
            topic_index: topic.index,
            content,
            partition: None,
            timestamp: None,
        })
    }

    /// Sets the key, which picks the partition.
    #[inline]
    pub fn key(mut self, key: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        self.0.content.key = Some(key.as_ref());
        self
    }

    /// Sets the value.
    #[inline]
    pub fn value(self, value: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        self.with_value(Value::Borrowed(value.as_ref()))
    }

    /// Sets a value that, from 4 KiB, is not copied: the socket reads it from your buffer.
    ///
    /// The budget is charged its length. A slice keeps the whole of its buffer alive, though.
    /// The buffer may be dropped on one of the producer's threads, where it must not block.
    #[inline]
    pub fn value_bytes(self, value: Bytes) -> Self {
        self.with_value(Value::Shared(value))
    }

    /// Sets a value that is these slices in a row, such as a schema registry's prefix and the payload.
    /// Each is copied once, straight into the batch. No slices make an empty value.
    ///
    /// ```
    /// # fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let cluster = kring_mock::Cluster::start()?;
    /// # let producer = kring::Producer::connect(kring::Config::new(cluster.bootstrap_servers())).wait()?;
    /// # let (orders, schema_id, payload) = (producer.topic("orders")?, 7u32, b"\x02");
    /// let record = kring::Record::to(&orders);
    /// producer.try_send(record.value_parts(&[&[0], &schema_id.to_be_bytes(), payload]))?;
    /// # Ok(())
    /// # }
    /// ```
    #[inline]
    pub fn value_parts(self, parts: &'a [&'a [u8]]) -> Self {
        self.with_value(Value::Parts(Parts::Borrowed(parts)))
    }

    /// Has `encode` write the value, of at most `max_len` bytes, straight into the batch.
    ///
    /// If it fails, panics or writes too much, nothing is sent and the batch stays as it was. The send
    /// then gives [`InvalidRecord`](crate::ErrorKind::InvalidRecord), passes the panic on, or gives
    /// [`TooLarge`](crate::ErrorKind::TooLarge), and a transaction can no longer commit.
    ///
    /// Keep the bound close: where the open batch lacks room for it, the value is written aside and
    /// copied. `encode` runs again each time that a waiting send tries for room. It holds up its
    /// lane, so it must be brief. It must not call the same producer, nor one whose encoders call this
    /// one: a call that would deadlock panics.
    ///
    /// ```
    /// use std::io::Write;
    ///
    /// # fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let cluster = kring_mock::Cluster::start()?;
    /// # let producer = kring::Producer::connect(kring::Config::new(cluster.bootstrap_servers())).wait()?;
    /// # let (prices, price) = (producer.topic("prices")?, 19.5);
    /// let record = kring::Record::to(&prices).key("ACME");
    /// producer.try_send(record.value_with(64, &|value| Ok(write!(value, "{price:.2}")?)))?;
    /// # Ok(())
    /// # }
    /// ```
    #[inline]
    pub fn value_with(
        self,
        max_len: usize,
        encode: &'a (impl Fn(&mut ValueWriter<'_>) -> Result<(), Box<dyn std::error::Error>> + Sync),
    ) -> Self {
        self.with_value(Value::Encoded(Encoder { max_len, encode }))
    }

    /// Adds a header. Names may repeat. More than four headers cost an allocation.
    #[inline]
    pub fn header(mut self, name: &'a str, value: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        self.0.content.headers.push((name, Some(value.as_ref())));
        self
    }

    /// Adds a header whose value is null.
    #[inline]
    pub fn null_header(mut self, name: &'a str) -> Self {
        self.0.content.headers.push((name, None));
        self
    }

    /// Names the partition, whatever the key. If it is not among the known ones, the producer looks
    /// again, and the receipt fails if the topic still lacks it a second later.
    #[inline]
    pub fn partition(mut self, partition: u32) -> Self {
        self.0.partition = Some(partition);
        self
    }

    /// Sets the timestamp, in milliseconds since 1970.
    ///
    /// The default is the time of admission. Under load it is read from the kernel's coarse clock,
    /// and may be one tick early: 1 to 10 ms, as the kernel was built.
    #[inline]
    pub fn timestamp(mut self, milliseconds: i64) -> Self {
        self.0.timestamp = Some(milliseconds);
        self
    }

    /// An assignment would drop the old value in place, for which the compiler copies the record.
    #[inline(always)]
    fn with_value(self, value: Value<'a>) -> Self {
        Self(ProducerRecord { content: Content { value, ..self.0.content }, ..self.0 })
    }
}
