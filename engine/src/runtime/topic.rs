//! A topic as callers see it: the metadata task's last snapshot of it.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use super::sync::Ordering::{Acquire, Relaxed, Release};
use super::sync::{AtomicBool, AtomicU32, AtomicUsize, Mutex};
use crate::Error;
use crate::metadata::TopicSnapshot;

pub struct Topic {
    pub name: String,
    pub index: u32,
    snapshot: Mutex<Arc<TopicSnapshot>>,
    /// These three can be read with no lock: the snapshot's address, its partition count, and
    /// whether it is neither missing nor denied.
    address: AtomicUsize,
    count: AtomicU32,
    is_there: AtomicBool,
    pub(super) is_refresh_asked: AtomicBool,
    /// Since the last search for idle topics.
    pub(super) is_used: AtomicBool,
    /// Its partitions know something that must last: a stop, or that a batch may arrive late.
    pub(super) is_kept: AtomicBool,
    /// With `stop_on_failure`, why a record failed: for a partition, or before one was known.
    stopped: Mutex<BTreeMap<Option<u32>, Error>>,
}

impl Topic {
    pub(super) fn new(snapshot: Arc<TopicSnapshot>) -> Self {
        Self {
            name: snapshot.name.clone(),
            index: snapshot.index,
            address: AtomicUsize::new(Arc::as_ptr(&snapshot).addr()),
            snapshot: Mutex::new(snapshot),
            count: AtomicU32::new(0),
            is_there: AtomicBool::new(false),
            is_refresh_asked: AtomicBool::new(true),
            is_used: AtomicBool::new(true),
            is_kept: AtomicBool::new(false),
            stopped: Mutex::default(),
        }
    }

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

    /// As [`TopicSnapshot::has`], with no lock.
    #[inline]
    pub fn has(&self, partition: Option<u32>) -> bool {
        partition.unwrap_or(0) < self.count() && self.is_there.load(Acquire)
    }

    /// Gives the snapshot before it.
    pub fn publish(&self, snapshot: Arc<TopicSnapshot>) -> Arc<TopicSnapshot> {
        let mut current = self.snapshot.lock();
        self.address.store(Arc::as_ptr(&snapshot).addr(), Release);
        self.count.store(snapshot.count(), Release);
        self.is_there.store(snapshot.has(None), Release);
        self.is_refresh_asked.store(false, Relaxed);
        mem::replace(&mut current, snapshot)
    }

    /// It seldom writes, since every sender reads this cache line.
    #[inline]
    pub(super) fn mark_used(&self) {
        if !self.is_used.load(Relaxed) {
            self.is_used.store(true, Relaxed);
        }
    }

    pub(super) fn stop(&self, partition: Option<u32>, cause: &Error) {
        self.is_kept.store(true, Relaxed);
        self.stopped.lock().entry(partition).or_insert_with(|| cause.clone());
    }

    pub(super) fn stopped_by(&self, partition: Option<u32>) -> Option<Error> {
        let stopped = self.stopped.lock();
        stopped.get(&None).or(stopped.get(&partition)).cloned()
    }
}
