//! Counts what every thread but the mock cluster's allocates.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};

use crate::quarantine;

static IS_COUNTING: AtomicBool = AtomicBool::new(false);
static CALLS: AtomicI64 = AtomicI64::new(0);
static TAKEN: AtomicI64 = AtomicI64::new(0);
static KEPT: AtomicI64 = AtomicI64::new(0);
static PEAK: AtomicI64 = AtomicI64::new(0);

#[derive(Debug)]
pub struct Usage {
    pub allocations: i64,
    pub bytes_taken: i64,
    pub bytes_kept: i64,
    pub peak_bytes: i64,
}

pub fn measure(work: impl FnOnce()) -> Usage {
    IS_COUNTING.store(true, Relaxed);
    work();
    IS_COUNTING.store(false, Relaxed);
    let [allocations, bytes_taken, bytes_kept, peak_bytes] =
        [&CALLS, &TAKEN, &KEPT, &PEAK].map(|it| it.swap(0, Relaxed));
    Usage { allocations, bytes_taken, bytes_kept, peak_bytes }
}

fn counts() -> bool {
    IS_COUNTING.load(Relaxed) && {
        let mut name = [0_u8; 16];
        // SAFETY: the call writes at most 16 bytes. Unlike `thread::current`, it cannot allocate.
        unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
        !name.starts_with(b"kring-mock")
    }
}

struct Counting;

#[global_allocator]
static COUNTING: Counting = Counting;

// SAFETY: it is the system's allocator, with counters, and a delay before it frees.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if counts() {
            let size = layout.size() as i64;
            CALLS.fetch_add(1, Relaxed);
            TAKEN.fetch_add(size, Relaxed);
            PEAK.fetch_max(KEPT.fetch_add(size, Relaxed) + size, Relaxed);
        }
        // SAFETY: the same contract as ours.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        if counts() {
            KEPT.fetch_sub(layout.size() as i64, Relaxed);
        }
        // SAFETY: the same contract as ours.
        unsafe { quarantine::free(memory, layout) }
    }
}
