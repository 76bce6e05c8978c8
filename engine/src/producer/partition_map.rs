//! A value for each partition that has one, found by index.

use crate::metadata::TopicPartition;
use crate::sparse_vec::SparseVec;

pub struct PartitionMap<T>(SparseVec<SparseVec<T>>);

impl<T> Default for PartitionMap<T> {
    fn default() -> Self {
        Self(SparseVec::default())
    }
}

impl<T> PartitionMap<T> {
    #[inline]
    pub fn get(&self, tp: TopicPartition) -> Option<&T> {
        self.0.get(tp.topic)?.get(tp.index)
    }

    #[inline]
    pub fn get_mut(&mut self, tp: TopicPartition) -> Option<&mut T> {
        self.0.get_mut(tp.topic)?.get_mut(tp.index)
    }

    #[inline]
    pub fn slot(&mut self, tp: TopicPartition) -> &mut Option<T> {
        self.0.slot(tp.topic).get_or_insert_default().slot(tp.index)
    }

    pub fn of_topic(&self, topic: u32) -> impl Iterator<Item = &T> {
        self.0.get(topic).into_iter().flat_map(SparseVec::values)
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.0.values().flat_map(SparseVec::values)
    }

    pub fn remove_topic(&mut self, topic: u32) {
        self.0.remove(topic);
    }
}
