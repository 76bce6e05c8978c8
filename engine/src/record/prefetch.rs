//! Hints that have the processor fetch memory before it is written.
//!
//! Among many partitions each batch's memory has left the cache by its next record, and the lane's
//! atomics wait for every store. Misses that overlap cost little more than one.

const LINE: usize = 64;

#[inline(always)]
pub fn prefetch<T>(_address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is only a hint, which changes no memory, register or flag, and faults at no
    // address.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) _address, options(nostack, readonly, preserves_flags));
    }
}

/// As much as a small record needs.
#[inline(always)]
pub fn prefetch_start(bytes: &[u8]) {
    (0..3).for_each(|line| prefetch(bytes.as_ptr().wrapping_add(line * LINE)));
}

/// The lines after the first that a record of this size needs, up to a kibibyte.
#[inline(always)]
pub fn prefetch_rest(bytes: &[u8], len: usize) {
    let end = bytes.len().min(len.min(16 * LINE) + LINE);
    let mut at = LINE;
    while at < end {
        prefetch(&bytes[at]);
        at += LINE;
    }
}
