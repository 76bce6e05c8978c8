//! Chunks of batch memory, kept for reuse.

use bytes::{Bytes, BytesMut};

use super::prefetch::prefetch_start;

pub const SMALLEST_CHUNK: usize = 256;
/// Also the size of an lz4 block, so that full chunks are compressed in place.
pub const LARGEST_CHUNK: usize = 64 << 10;
const CLASSES: usize = (LARGEST_CHUNK / SMALLEST_CHUNK).ilog2() as usize + 1;

/// Free chunks by size, each a power of two. The last returned is the first reused, while it is
/// still in the cache.
#[derive(Default)]
pub struct Pool {
    free: [Vec<BytesMut>; CLASSES],
    bytes: usize,
}

impl Pool {
    pub fn take(&mut self, size: usize) -> BytesMut {
        let free = &mut self.free[class(size)];
        let Some(chunk) = free.pop() else { return BytesMut::zeroed(size) };
        free.last().inspect(|next| prefetch_start(next));
        self.bytes -= size;
        chunk
    }

    /// A chunk that a write still refers to is not reused: it is freed when that write ends.
    pub fn give(&mut self, chunk: Bytes) {
        if let Ok(chunk) = chunk.try_into_mut() {
            self.bytes += chunk.len();
            self.free[class(chunk.len())].push(chunk);
        }
    }

    /// The size that holds the most goes first: the others are the likelier to be in demand.
    #[inline]
    pub fn shrink_to(&mut self, bytes: usize) {
        while self.bytes > bytes {
            let held =
                |free: &&mut Vec<BytesMut>| free.len() * free.first().map_or(0, BytesMut::len);
            let chunk = self.free.iter_mut().max_by_key(held).and_then(Vec::pop);
            self.bytes -= chunk.expect("the pool is not empty").len();
        }
    }
}

fn class(size: usize) -> usize {
    (size / SMALLEST_CHUNK).ilog2() as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chunk_is_reused_only_when_no_write_refers_to_it() {
        let mut pool = Pool::default();
        let chunk = pool.take(1024).freeze();
        let in_a_write = chunk.slice(10..20);
        pool.give(chunk);
        assert_eq!(pool.bytes, 0);
        drop(in_a_write);

        let chunk = pool.take(1024).freeze();
        let address = chunk.slice(..5).as_ptr();
        pool.give(chunk);
        assert_eq!(pool.bytes, 1024);
        let again = pool.take(1024);
        assert_eq!((again.as_ptr(), again.len()), (address, 1024));
    }
}
