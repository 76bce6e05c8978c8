//! A map from small indexes, such as those of topics and partitions, that is as quick as a vector.

use std::collections::VecDeque;

use smallvec::SmallVec;

const PAGE: usize = 32;

/// It has memory only for the pages of indexes that are in use.
pub struct SparseVec<T>(SmallVec<[Vec<Option<T>>; 1]>);

impl<T> Default for SparseVec<T> {
    fn default() -> Self {
        Self(SmallVec::new())
    }
}

impl<T> SparseVec<T> {
    #[inline(always)]
    pub fn get(&self, index: u32) -> Option<&T> {
        self.0.get(index as usize / PAGE)?.get(index as usize % PAGE)?.as_ref()
    }

    #[inline(always)]
    pub fn get_mut(&mut self, index: u32) -> Option<&mut T> {
        self.0.get_mut(index as usize / PAGE)?.get_mut(index as usize % PAGE)?.as_mut()
    }

    #[inline]
    pub fn slot(&mut self, index: u32) -> &mut Option<T> {
        let (page, at) = (index as usize / PAGE, index as usize % PAGE);
        if self.0.len() <= page {
            self.0.resize_with(page + 1, Vec::new);
        }
        let page = &mut self.0[page];
        if page.len() <= at {
            page.reserve_exact((at + 1).next_power_of_two() - page.len());
            page.resize_with(at + 1, || None);
        }
        &mut page[at]
    }

    pub fn remove(&mut self, index: u32) -> Option<T> {
        let page = self.0.get_mut(index as usize / PAGE)?;
        let removed = page.get_mut(index as usize % PAGE)?.take();
        while page.pop_if(|last| last.is_none()).is_some() {}
        if page.len() <= page.capacity() / 4 {
            page.shrink_to_fit();
        }
        while self.0.last().is_some_and(Vec::is_empty) {
            self.0.pop();
        }
        if self.0.len() <= self.0.capacity() / 4 {
            self.0.shrink_to_fit();
        }
        removed
    }

    /// In the order of their indexes, as is the next.
    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.0.iter().flatten().flatten()
    }

    pub fn into_values(self) -> impl Iterator<Item = T> {
        self.0.into_iter().flatten().flatten()
    }
}

impl<T> std::ops::Index<u32> for SparseVec<T> {
    type Output = T;

    #[inline]
    fn index(&self, index: u32) -> &T {
        self.get(index).expect("an index that is in use")
    }
}

/// Frees a queue that a burst has grown, once it is empty.
#[inline]
pub fn trim<T>(queue: &mut VecDeque<T>) {
    if queue.is_empty() {
        // It then starts again at its first slot, which is the likeliest to be in the cache.
        queue.clear();
        if queue.capacity() > 4 {
            *queue = VecDeque::new();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn it_agrees_with_a_map_and_gives_its_pages_back() {
        let (mut sparse, mut map) = (SparseVec::default(), BTreeMap::new());
        let mut random = fastrand::Rng::with_seed(0);
        for value in 0..20_000 {
            let index = random.u32(..5000);
            match random.bool() {
                true => assert_eq!(sparse.slot(index).replace(value), map.insert(index, value)),
                false => assert_eq!(sparse.remove(index), map.remove(&index)),
            }
            assert_eq!(sparse.get(index), map.get(&index));
        }
        assert!(sparse.values().eq(map.values()));
        map.keys().for_each(|index| _ = sparse.remove(*index));
        assert!(sparse.0.is_empty() && !sparse.0.spilled());
    }
}
