//! What happens inside `try_send`: its time, and its heap allocations.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::mem;
use std::time::Instant;

use harness::{Latencies, Tally};

#[derive(Default)]
pub struct Calls {
    latencies: Latencies,
    allocations: u64,
}

impl Calls {
    #[inline]
    pub fn time<T>(&mut self, call: impl FnOnce() -> T) -> T {
        let (before, start) = (ALLOCATIONS.get(), Instant::now());
        let result = call();
        // Before the sample is kept, which may allocate too.
        self.allocations += ALLOCATIONS.get() - before;
        self.latencies.since(start);
        result
    }

    /// Puts the calls in place of the window's latencies, and starts afresh.
    pub fn report(&mut self, tally: &mut Tally) {
        let Self { latencies, allocations } = mem::take(self);
        tally.latencies = latencies;
        tally.extras.push(("allocations", allocations as f64));
    }
}

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

/// It always counts, since one addition costs no more than asking whether to.
struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn count() {
    ALLOCATIONS.set(ALLOCATIONS.get() + 1);
}

// SAFETY: every call goes to `System` unchanged, and counting neither allocates nor unwinds.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count();
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count();
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count();
        unsafe { System.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}
