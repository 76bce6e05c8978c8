//! A batch that is still in its accumulator.

use crate::record::body::Body;
use crate::record::buffer::Buffer;
use crate::time::Time;

/// `C` is whatever the runtime keeps with a batch, such as the completion of its receipts.
#[repr(C)]
pub struct OpenBatch<C> {
    pub(super) buffer: Buffer,
    pub pending: C,
    pub opened: Time,
    /// The leader, or none, when it was opened.
    pub(super) broker: i32,
}

impl<C> OpenBatch<C> {
    #[inline(always)]
    pub fn count(&self) -> u32 {
        self.buffer.span().count
    }

    pub fn seal(self) -> (Body, C) {
        (self.buffer.seal(), self.pending)
    }
}
