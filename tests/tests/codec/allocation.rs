//! Measures what a piece of code allocates on its own thread.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

#[derive(Clone, Copy, Debug)]
pub struct Allocated {
    pub calls: usize,
    pub bytes: usize,
}

const NOTHING: Allocated = Allocated { calls: 0, bytes: 0 };

thread_local!(static ALLOCATED: Cell<Allocated> = const { Cell::new(NOTHING) });

pub fn measure<T>(work: impl FnOnce() -> T) -> (T, Allocated) {
    ALLOCATED.set(NOTHING);
    (work(), ALLOCATED.get())
}

struct Counting;

#[global_allocator]
static COUNTING: Counting = Counting;

// SAFETY: every call goes to the system's allocator unchanged, and counting does not allocate.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let Allocated { calls, bytes } = ALLOCATED.get();
        ALLOCATED.set(Allocated { calls: calls + 1, bytes: bytes.saturating_add(layout.size()) });
        // SAFETY: the caller keeps the contract of `alloc`.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the pointer came from `System`, with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}
