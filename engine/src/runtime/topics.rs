//! A producer's topics, by name and by index.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::inbox::{Inboxes, Mail, TopicNeed};
use super::lifecycle::Lifecycle;
use super::reply::ShardReply;
use super::sync::{Mutex, Ordering::Relaxed, Wakeups};
use super::topic::Topic;
use crate::metadata::{MetadataMessage, TopicSnapshot};
use crate::sender::Message;
use crate::sparse_vec::SparseVec;
use crate::{Error, ErrorKind, Result};

pub struct Topics {
    batch_size: usize,
    lifecycle: Arc<Lifecycle>,
    inboxes: Arc<Inboxes>,
    all: Mutex<TopicIndex>,
}

#[derive(Default)]
struct TopicIndex {
    by_index: SparseVec<Arc<Topic>>,
    by_name: BTreeMap<String, u32>,
    /// Indexes from this one on are free, as are those in the set. The lowest is used first.
    end: u32,
    free: BTreeSet<u32>,
}

impl Topics {
    pub fn new(batch_size: usize, inboxes: Arc<Inboxes>, lifecycle: Arc<Lifecycle>) -> Self {
        Self { batch_size, lifecycle, inboxes, all: Mutex::default() }
    }

    pub fn get_or_add(&self, name: &str) -> Result<Arc<Topic>> {
        self.lifecycle.process.check()?;
        let mut wakeups = Wakeups::default();
        let mut all = self.all.lock();
        if let Some(index) = all.by_name.get(name) {
            all.by_index[*index].mark_used();
            return Ok(all.by_index[*index].clone());
        }
        let index = all.free.first().copied().unwrap_or(all.end);
        let snapshot = Arc::new(TopicSnapshot::new(name, index, self.batch_size)?);
        let topic = Arc::new(Topic::new(snapshot.clone()));
        all.free.remove(&index);
        all.end = all.end.max(index + 1);
        all.by_name.insert(name.into(), index);
        *all.by_index.slot(index) = Some(topic.clone());
        self.tell_metadata_task(MetadataMessage::AddTopic(snapshot), &mut wakeups);
        Ok(topic)
    }

    pub fn at(&self, index: u32) -> Arc<Topic> {
        self.all.lock().by_index[index].clone()
    }

    /// Drops the topics that `is_idle` picks. It is also told whether each is out of every caller's
    /// reach, and must pick no other. Gives their indexes, which `reuse` makes free.
    pub(super) fn forget(&self, mut is_idle: impl FnMut(&Topic, bool) -> bool) -> Vec<u32> {
        let (mut wakeups, mut forgotten) = (Wakeups::default(), Vec::new());
        let TopicIndex { by_index, by_name, .. } = &mut *self.all.lock();
        by_name.retain(|_, &mut index| {
            let topic = by_index.get_mut(index).expect("a topic for each name");
            let has_no_handle = Arc::get_mut(topic).is_some();
            let is_idle = is_idle(topic, has_no_handle);
            if is_idle {
                by_index.remove(index);
                forgotten.push(index);
            }
            !is_idle
        });
        // Under the lock, so that it comes before the message that adds one of these names again.
        if !forgotten.is_empty() {
            self.tell_metadata_task(MetadataMessage::ForgetTopics(forgotten.clone()), &mut wakeups);
        }
        forgotten
    }

    pub(super) fn reuse(&self, indexes: Vec<u32>) {
        let TopicIndex { end, free, .. } = &mut *self.all.lock();
        free.extend(indexes);
        while end.checked_sub(1).is_some_and(|last| free.remove(&last)) {
            *end -= 1;
        }
    }

    pub(super) fn check_owns(&self, topic: &Arc<Topic>) -> Result<()> {
        if self.all.lock().by_index.get(topic.index).is_some_and(|own| Arc::ptr_eq(own, topic)) {
            return Ok(());
        }
        let name = &topic.name;
        let message = format!("the handle of topic {name} is another producer's: ask this one");
        Err(Error::new(ErrorKind::Misuse, message))
    }

    /// For a send that cannot be admitted while its partition has no leader in reach.
    pub(super) fn refresh(&self, topic: &Topic, has_records: bool, wakeups: &mut Wakeups) {
        if !topic.is_refresh_asked.swap(true, Relaxed) {
            let refresh = MetadataMessage::Refresh { topic: topic.index, has_records };
            self.tell_metadata_task(refresh, wakeups);
        }
    }

    /// The refusal for a caller that cannot wait for a topic or a partition. It is looked up for next time.
    pub fn not_known_yet(&self, topic: &Topic, partition: Option<u32>) -> Error {
        self.refresh(topic, true, &mut Wakeups::default());
        let known = topic.snapshot();
        match (known.error.clone(), partition) {
            (Some(error), _) if known.is_refused() => error,
            (None, Some(index)) if known.count() > 0 => known.no_such_partition(index),
            (error, _) => {
                let message = format!("topic {} has no metadata yet: await ready()", known.name);
                Error::new(ErrorKind::Full, message).after(error)
            }
        }
    }

    fn tell_metadata_task(&self, message: MetadataMessage, wakeups: &mut Wakeups) {
        self.inboxes.first().post(Mail::ForSender(Message::Metadata(message)), wakeups);
    }

    pub fn wait_for(&self, topic: &Arc<Topic>, need: TopicNeed) -> ShardReply<()> {
        let mail = |sender| Mail::AwaitTopic(topic.clone(), need, sender);
        ShardReply::new(&self.lifecycle, |sender| self.inboxes.post_to_first(mail(sender)))
    }
}
