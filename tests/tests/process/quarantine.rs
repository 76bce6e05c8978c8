//! Poisons freed blocks and holds them back, to find later writes. A sanitizer misses the kernel's.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{mem, ptr, slice};

use crate::own_process::in_own_process;

/// Those of dozens of producers.
const BLOCKS: usize = 1 << 14;
static POISON: [u8; 4096] = [0xa5; 4096];

static IS_ON: AtomicBool = AtomicBool::new(false);
static HELD: Mutex<Held> = Mutex::new(Held { blocks: [None; BLOCKS], next: 0, damaged: None });

struct Held {
    /// The address and layout of each.
    blocks: [Option<(usize, Layout)>; BLOCKS],
    next: usize,
    damaged: Option<Layout>,
}

/// Gives the layout of a block that was written to after `work` had freed it.
pub fn find_write_after_free(work: impl FnOnce()) -> Option<Layout> {
    IS_ON.store(true, Relaxed);
    work();
    IS_ON.store(false, Relaxed);
    let mut held = HELD.lock().unwrap();
    (0..BLOCKS).for_each(|_| held.replace_oldest(None));
    held.damaged.take()
}

/// # Safety
/// As for `System.dealloc`.
pub unsafe fn free(memory: *mut u8, layout: Layout) {
    if !IS_ON.load(Relaxed) {
        // SAFETY: the same contract as ours.
        return unsafe { System.dealloc(memory, layout) };
    }
    // SAFETY: the caller has given up the block, which has this size.
    unsafe { memory.write_bytes(POISON[0], layout.size()) };
    HELD.lock().unwrap().replace_oldest(Some((memory.expose_provenance(), layout)));
}

impl Held {
    fn replace_oldest(&mut self, newest: Option<(usize, Layout)>) {
        let oldest = mem::replace(&mut self.blocks[self.next], newest);
        self.next = (self.next + 1) % BLOCKS;
        let Some((address, layout)) = oldest else { return };
        let memory = ptr::with_exposed_provenance_mut(address);
        // SAFETY: `free` has filled the block, and the system has yet to get it back.
        let bytes = unsafe { slice::from_raw_parts(memory, layout.size()) };
        if !bytes.chunks(POISON.len()).all(|chunk| POISON.starts_with(chunk)) {
            self.damaged = Some(layout);
        }
        // SAFETY: the system allocated it with this layout.
        unsafe { System.dealloc(memory, layout) };
    }
}

#[test]
fn a_write_by_the_kernel_to_a_freed_block_is_found() {
    in_own_process([()], |()| {
        let damaged = find_write_after_free(|| {
            let block = std::hint::black_box(vec![0_u8; 5000]);
            let address = block.as_ptr().expose_provenance();
            drop(block);
            // SAFETY: the quarantine keeps the block allocated, and nothing else uses it.
            assert_eq!(unsafe { libc::syscall(libc::SYS_getrandom, address + 4900, 16, 0) }, 16);
        });
        assert_eq!(damaged.map(|layout| layout.size()), Some(5000));
    });
}
