//! A caller's record, and what rules it out however long it waits.

use std::sync::Arc;

use super::topic::Topic;
use crate::producer::delivery::stopped;
use crate::record::encoding::Content;
use crate::{Error, ErrorKind, Result, Settings};

#[derive(Clone)]
pub struct ProducerRecord<'a> {
    pub topic: &'a Arc<Topic>,
    /// A copy, so that the topic and its accumulator can be fetched from memory together.
    pub topic_index: u32,
    pub content: Content<'a>,
    pub partition: Option<u32>,
    pub timestamp: Option<i64>,
}

impl ProducerRecord<'_> {
    /// `largest` is the most encoded content that the budget can hold.
    #[cold]
    pub(super) fn check(&self, settings: &Settings, largest: usize) -> Result<()> {
        let (len, topic) = (self.content.payload_len(), &self.topic.name);
        let too_large = |limit: &str, bytes: usize| {
            let message = format!(
                "a record of {len} bytes for topic {topic} is too large for {limit}, {bytes} bytes"
            );
            Err(Error::new(ErrorKind::TooLarge, message))
        };
        if len > settings.max_record_size {
            too_large("max_record_size", settings.max_record_size)
        } else if self.content.encoded_len() > largest {
            too_large("memory_budget", settings.memory_budget)
        } else if let Some(timestamp @ ..0) = self.timestamp {
            let message = format!("the timestamp {timestamp} is negative: give ms since 1970");
            Err(Error::new(ErrorKind::InvalidRecord, message))
        } else {
            Ok(())
        }
    }

    /// Takes the partition that it would go to, if that is known.
    #[inline]
    pub(super) fn check_partition(
        &self,
        settings: &Settings,
        partition: Option<u32>,
    ) -> Result<()> {
        if settings.stop_on_failure
            && let Some(cause) = self.topic.stopped_by(partition)
        {
            return Err(stopped(&cause));
        }
        match partition.filter(|index| i32::try_from(*index).is_err()) {
            Some(index) => Err(self.topic.snapshot().no_such_partition(index)),
            None => Ok(()),
        }
    }
}
