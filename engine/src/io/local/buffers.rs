//! The buffers that a ring picks from as replies arrive: a provided buffer ring.

use std::alloc::{Layout, alloc_zeroed, dealloc, handle_alloc_error};
use std::io;

use io_uring::IoUring;
use io_uring::types::BufRingEntry;

pub const GROUP: u16 = 0;
/// A reply takes one at least, and a receive that finds none is started again.
const COUNT: u16 = 64;
const SIZE: usize = 2 << 10;
const ENTRIES_LEN: usize = COUNT as usize * size_of::<BufRingEntry>();

/// It must be kept while any receive that names the group is running.
pub struct ProvidedBuffers {
    /// The entries, and then the buffers. It is no `Box`, since the kernel writes there.
    memory: *mut u8,
    tail: u16,
}

fn layout() -> Layout {
    let len = ENTRIES_LEN + usize::from(COUNT) * SIZE;
    Layout::from_size_align(len, rustix::param::page_size()).expect("a page is a power of two")
}

impl ProvidedBuffers {
    pub fn register(ring: &IoUring) -> io::Result<Self> {
        // SAFETY: the size is not zero.
        let memory = unsafe { alloc_zeroed(layout()) };
        if memory.is_null() {
            handle_alloc_error(layout());
        }
        let mut buffers = Self { memory, tail: 0 };
        (0..COUNT).for_each(|id| buffers.provide(id));
        // SAFETY: the entries start at a page. The kernel uses them only for a running receive.
        unsafe { ring.submitter().register_buf_ring_with_flags(memory as u64, COUNT, GROUP, 0) }?;
        Ok(buffers)
    }

    /// Takes the id and the length from a completion, and gives that buffer back to the kernel.
    pub fn copy_out(&mut self, id: u16, len: usize, into: &mut Vec<u8>) {
        assert!(id < COUNT && len <= SIZE, "a completion names a buffer of ours");
        // SAFETY: that is inside the allocation, which was zeroed, and the kernel leaves a buffer
        // alone from its completion until it is provided again.
        into.extend_from_slice(unsafe { std::slice::from_raw_parts(self.buffer(id), len) });
        self.provide(id);
    }

    fn buffer(&self, id: u16) -> *mut u8 {
        self.memory.wrapping_add(ENTRIES_LEN + usize::from(id) * SIZE)
    }

    fn provide(&mut self, id: u16) {
        let entries = self.memory.cast::<BufRingEntry>();
        // SAFETY: the entry is inside the allocation. With this buffer out of the ring, the kernel
        // has used the one at the tail, and does not read it again until the tail has passed it.
        let entry = unsafe { &mut *entries.add((self.tail % COUNT).into()) };
        entry.set_addr(self.buffer(id) as u64);
        entry.set_len(SIZE as u32);
        entry.set_bid(id);
        self.tail = self.tail.wrapping_add(1);
        // SAFETY: this is the first entry, and all before the new tail are filled in.
        unsafe { BufRingEntry::publish_tail(entries, self.tail) };
    }
}

impl Drop for ProvidedBuffers {
    fn drop(&mut self) {
        // SAFETY: it was allocated with this layout.
        unsafe { dealloc(self.memory, layout()) };
    }
}
