//! Topics as callers see them: the metadata task's last snapshot of each.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use tokio::sync::oneshot::{self, error::TryRecvError};
use tokio::task::coop::unconstrained;

use super::inbox::{Inboxes, Mail};
use super::lifecycle::closed;
use super::sync::Ordering::{Acquire, Relaxed, Release};
use super::sync::{AtomicBool, AtomicU32, AtomicUsize, Mutex, Wakeups};
use crate::metadata::{MetadataMessage, TopicSnapshot};
use crate::producer::partition_map::PartitionMap;
use crate::security::fork::Process;
use crate::sender::Message;
use crate::{Error, ErrorKind, Result};

pub struct Topic {
    pub name: String,
    pub index: u32,
    snapshot: Mutex<Arc<TopicSnapshot>>,
    /// These two can be read with no lock: the snapshot's address, and its partition count.
    address: AtomicUsize,
    count: AtomicU32,
    is_refresh_asked: AtomicBool,
    /// With `stop_on_failure`, why a record failed: for a partition, or before one was known.
    stopped: Mutex<BTreeMap<Option<u32>, Error>>,
}

pub struct Topics {
    batch_size: usize,
    process: Process,
    inboxes: Arc<Inboxes>,
    all: Mutex<TopicIndex>,
    /// Each partition's unsettled batches, so that keyless records can avoid slow partitions.
    pub(super) backlogs: Mutex<PartitionMap<u32>>,
}

#[derive(Default)]
struct TopicIndex {
    by_index: Vec<Arc<Topic>>,
    by_name: BTreeMap<String, usize>,
}

/// A call of `Topic::ready`.
pub struct TopicReady(Process, oneshot::Receiver<Result<()>>);

impl Topic {
    pub fn snapshot(&self) -> Arc<TopicSnapshot> {
        self.snapshot.lock().clone()
    }

    /// No other snapshot can have the address of one that is still held, so this also tells that it
    /// is of this topic and this producer.
    #[inline(always)]
    pub fn is_current(&self, snapshot: &Arc<TopicSnapshot>) -> bool {
        self.address.load(Acquire) == Arc::as_ptr(snapshot).addr()
    }

    /// Zero until the metadata is known.
    pub fn count(&self) -> u32 {
        self.count.load(Acquire)
    }

    pub fn publish(&self, snapshot: Arc<TopicSnapshot>) {
        let mut current = self.snapshot.lock();
        self.address.store(Arc::as_ptr(&snapshot).addr(), Release);
        self.count.store(snapshot.count(), Release);
        self.is_refresh_asked.store(false, Relaxed);
        *current = snapshot;
    }

    pub(super) fn stop(&self, partition: Option<u32>, cause: &Error) {
        self.stopped.lock().entry(partition).or_insert_with(|| cause.clone());
    }

    pub(super) fn stopped_by(&self, partition: Option<u32>) -> Option<Error> {
        let stopped = self.stopped.lock();
        stopped.get(&None).or(stopped.get(&partition)).cloned()
    }
}

impl Topics {
    pub fn new(batch_size: usize, inboxes: Arc<Inboxes>) -> Self {
        let (process, all, backlogs) = Default::default();
        Self { batch_size, process, inboxes, all, backlogs }
    }

    pub fn get_or_add(&self, name: &str) -> Result<Arc<Topic>> {
        self.process.check()?;
        let mut wakeups = Wakeups::default();
        let mut all = self.all.lock();
        if let Some(index) = all.by_name.get(name) {
            return Ok(all.by_index[*index].clone());
        }
        let index = all.by_index.len();
        let snapshot = Arc::new(TopicSnapshot::new(name, index as u32, self.batch_size)?);
        let topic = Arc::new(Topic {
            name: name.into(),
            index: snapshot.index,
            snapshot: Mutex::new(snapshot.clone()),
            address: AtomicUsize::new(Arc::as_ptr(&snapshot).addr()),
            count: AtomicU32::new(0),
            is_refresh_asked: AtomicBool::new(true),
            stopped: Mutex::default(),
        });
        all.by_name.insert(name.into(), index);
        all.by_index.push(topic.clone());
        self.tell_metadata_task(MetadataMessage::AddTopic(snapshot), &mut wakeups);
        Ok(topic)
    }

    pub fn at(&self, index: u32) -> Arc<Topic> {
        self.all.lock().by_index[index as usize].clone()
    }

    pub(super) fn check_owns(&self, topic: &Arc<Topic>) -> Result<()> {
        let all = self.all.lock();
        if all.by_index.get(topic.index as usize).is_some_and(|own| Arc::ptr_eq(own, topic)) {
            return Ok(());
        }
        let name = &topic.name;
        let message = format!("the handle of topic {name} is another producer's: ask this one");
        Err(Error::new(ErrorKind::Misuse, message))
    }

    pub(super) fn refresh(&self, topic: &Topic) {
        if !topic.is_refresh_asked.swap(true, Relaxed) {
            let refresh = MetadataMessage::Refresh { topic: topic.index, has_records: false };
            self.tell_metadata_task(refresh, &mut Wakeups::default());
        }
    }

    fn tell_metadata_task(&self, message: MetadataMessage, wakeups: &mut Wakeups) {
        self.inboxes.first().post(Mail::ForSender(Message::Metadata(message)), wakeups);
    }

    /// Loads the topic's metadata and connects to its leaders.
    pub fn ready(&self, topic: &Topic) -> TopicReady {
        let (sender, receiver) = oneshot::channel();
        if self.process.is_current() {
            self.inboxes.post_to_first(Mail::TopicReady(topic.index, sender));
        }
        TopicReady(self.process, receiver)
    }

    /// Gives the backlog of each of the topic's partitions.
    pub(super) fn backlog(&self, topic: u32) -> impl Fn(u32) -> u32 {
        move |index| self.backlogs.lock().of_topic(topic).get(index as usize).copied().unwrap_or(0)
    }
}

impl TopicReady {
    /// It must not be polled once it has resolved. With no waker, it only looks.
    pub fn poll(&mut self, waker: Option<&Waker>) -> Poll<Result<()>> {
        self.0.check()?;
        let received = match waker {
            // Inside a tokio task that has used up its budget, a blocking wait would never be woken.
            Some(waker) => {
                ready!(pin!(unconstrained(&mut self.1)).poll(&mut Context::from_waker(waker))).ok()
            }
            None => match self.1.try_recv() {
                Err(TryRecvError::Empty) => return Poll::Pending,
                received => received.ok(),
            },
        };
        Poll::Ready(received.unwrap_or_else(|| Err(closed())))
    }
}
