//! A value for each partition, found by index.

use crate::metadata::TopicPartition;

#[derive(Default)]
pub struct PartitionMap<T>(Vec<Vec<T>>);

impl<T: Default> PartitionMap<T> {
    #[inline]
    pub fn entry(&mut self, tp: TopicPartition) -> &mut T {
        grow_to(grow_to(&mut self.0, tp.topic), tp.index)
    }

    /// Those of one topic, by index.
    pub fn of_topic(&self, topic: u32) -> &[T] {
        self.0.get(topic as usize).map_or(&[], Vec::as_slice)
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.0.iter().flatten()
    }
}

#[inline]
pub fn grow_to<T: Default>(items: &mut Vec<T>, index: u32) -> &mut T {
    if items.len() <= index as usize {
        items.resize_with(index as usize + 1, T::default);
    }
    &mut items[index as usize]
}
