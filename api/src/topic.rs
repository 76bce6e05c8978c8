//! A handle to a topic.

use std::fmt;
use std::sync::Arc;

use kring_engine::runtime::{admission::Admission, inbox::TopicNeed, topic};

use crate::{Error, Pending};

/// A topic, as one producer knows it. Clones are cheap.
#[derive(Clone)]
pub struct Topic {
    pub(crate) shared: Arc<topic::Topic>,
    pub(crate) index: u32,
    admission: Arc<Admission>,
}

impl Topic {
    pub(crate) fn new(admission: &Arc<Admission>, name: &str) -> Result<Self, Error> {
        let shared = admission.topics.get_or_add(name)?;
        Ok(Self { index: shared.index, shared, admission: admission.clone() })
    }

    /// The topic's name.
    pub fn name(&self) -> &str {
        &self.shared.name
    }

    /// The number of partitions, once the metadata has come.
    pub fn partitions(&self) -> Option<u32> {
        Some(self.shared.count()).filter(|count| *count > 0)
    }

    /// The node id of the partition's leader, as far as the producer knows. A forked child knows
    /// none.
    pub fn leader(&self, partition: u32) -> Option<i32> {
        let snapshot = self.admission.process.is_current().then(|| self.shared.snapshot())?;
        Some(snapshot.leader(partition).node).filter(|node| *node >= 0)
    }

    /// Loads the metadata and connects to the leaders, so that the first record need not wait.
    ///
    /// This is optional. It fails if the topic is missing or denied, or a leader is out of reach.
    pub fn ready(&self) -> Pending<Result<(), Error>> {
        let mut ready = self.admission.topics.wait_for(&self.shared, TopicNeed::Leaders);
        Pending::new(self.admission.local_thread, move |waker| ready.poll(waker?))
    }
}

impl fmt::Debug for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Topic").field(&self.name()).finish()
    }
}
