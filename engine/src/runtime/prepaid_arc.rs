//! Shared ownership like `Arc`'s, but whose first owner hands out shares with no atomic operation.
//!
//! Every record gets a share of its batch's completion. With `Arc`, that is a locked instruction
//! which must first wait for the record's own bytes to reach the cache.

use std::ops::Deref;
use std::ptr::NonNull;

use super::sync::AtomicU64;
use super::sync::Ordering::{AcqRel, Relaxed};

/// More shares than can ever be handed out. The count starts here, as if they all had been.
const STOCK: u64 = 1 << 62;

struct Counted<T> {
    shares: AtomicU64,
    value: T,
}

/// One share of a value, which is dropped with the last.
pub struct Share<T: Send + Sync>(NonNull<Counted<T>>);

// SAFETY: as for `Arc`: a share gives only `&T`, and any thread may be the one to drop the value.
unsafe impl<T: Send + Sync> Send for Share<T> {}
// SAFETY: as above.
unsafe impl<T: Send + Sync> Sync for Share<T> {}

/// Owns every share that has not been handed out yet.
pub struct Stock<T: Send + Sync> {
    own: Share<T>,
    spare: u64,
}

impl<T: Send + Sync> Stock<T> {
    pub fn new(value: T) -> Self {
        let counted = Box::new(Counted { shares: AtomicU64::new(STOCK + 1), value });
        Self { own: Share(NonNull::from(Box::leak(counted))), spare: STOCK }
    }

    #[inline(always)]
    pub fn share(&mut self) -> Share<T> {
        self.spare -= 1;
        Share(self.own.0)
    }
}

impl<T: Send + Sync> Drop for Stock<T> {
    fn drop(&mut self) {
        // This cannot reach zero, since `own` is dropped after it.
        self.own.counted().shares.fetch_sub(self.spare, Relaxed);
    }
}

impl<T: Send + Sync> Share<T> {
    #[inline(always)]
    fn counted(&self) -> &Counted<T> {
        // SAFETY: this share is in the count, so the allocation lives.
        unsafe { self.0.as_ref() }
    }
}

impl<T: Send + Sync> Deref for Share<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.counted().value
    }
}

impl<T: Send + Sync> Clone for Share<T> {
    fn clone(&self) -> Self {
        self.counted().shares.fetch_add(1, Relaxed);
        Self(self.0)
    }
}

impl<T: Send + Sync> Drop for Share<T> {
    #[inline(always)]
    fn drop(&mut self) {
        // AcqRel orders every other owner's use of the value before the freeing.
        if self.counted().shares.fetch_sub(1, AcqRel) == 1 {
            // SAFETY: the pointer came from a box, and this was the last share of it.
            drop(unsafe { Box::from_raw(self.0.as_ptr()) });
        }
    }
}

#[cfg(all(test, not(feature = "loom")))]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn the_value_is_dropped_with_the_last_owner_whichever_that_is() {
        for last in 0..3 {
            let value = Arc::new(());
            let mut stock = Stock::new(value.clone());
            let share = stock.share();
            let mut owners: Vec<Box<dyn Send>> =
                vec![Box::new(share.clone()), Box::new(share), Box::new(stock)];
            let last = owners.swap_remove(last);
            drop(owners);
            assert_eq!(Arc::strong_count(&value), 2);
            drop(last);
            assert_eq!(Arc::strong_count(&value), 1);
        }
    }
}
