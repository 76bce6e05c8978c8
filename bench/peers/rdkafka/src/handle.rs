//! librdkafka's topic handles, which the crate lacks: it has the topic looked up for each record.

use std::ffi::CString;
use std::ptr::{NonNull, null_mut};

use harness::Result;
use rdkafka::bindings::{
    RD_KAFKA_MSG_F_COPY, rd_kafka_last_error, rd_kafka_produce, rd_kafka_topic_new,
    rd_kafka_topic_t,
};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::producer::{BaseProducer, Producer, ProducerContext};

const ANY_PARTITION: i32 = -1;

pub struct Handle(NonNull<rd_kafka_topic_t>);

// SAFETY: librdkafka lets any number of threads produce through one handle.
unsafe impl Sync for Handle {}

impl Handle {
    pub fn new<C>(producer: &'static BaseProducer<C>, topic: &str) -> Result<Self>
    where
        C: ProducerContext<DeliveryOpaque = usize>,
    {
        let (client, name) = (producer.client().native_ptr(), CString::new(topic)?);
        // SAFETY: the producer is never dropped, and the name is copied.
        let handle = unsafe { rd_kafka_topic_new(client, name.as_ptr(), null_mut()) };
        Ok(Self(NonNull::new(handle).ok_or_else(|| format!("librdkafka refused {topic}"))?))
    }

    /// Says whether the queue had room. The record's delivery report carries 0.
    pub fn try_send(&self, key: &[u8], value: &[u8]) -> Result<bool> {
        // SAFETY: the handle is never destroyed, and the key and value are only read and copied.
        let status = unsafe {
            rd_kafka_produce(
                self.0.as_ptr(),
                ANY_PARTITION,
                RD_KAFKA_MSG_F_COPY,
                value.as_ptr().cast_mut().cast(),
                value.len(),
                key.as_ptr().cast(),
                key.len(),
                null_mut(),
            )
        };
        if status == 0 {
            return Ok(true);
        }
        // SAFETY: it only reads a variable of this thread.
        match unsafe { rd_kafka_last_error() }.into() {
            RDKafkaErrorCode::QueueFull => Ok(false),
            error => Err(error.into()),
        }
    }
}
