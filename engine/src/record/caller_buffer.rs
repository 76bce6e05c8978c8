//! A caller's buffer, whose drop may run the caller's code on a shard.

use std::panic::{AssertUnwindSafe, catch_unwind};

use bytes::Bytes;

/// Shares the buffer so that a panic in its owner's drop harms no other record.
pub fn share(bytes: &Bytes) -> Bytes {
    Bytes::from_owner(CallerBuffer(bytes.clone()))
}

struct CallerBuffer(Bytes);

impl AsRef<[u8]> for CallerBuffer {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for CallerBuffer {
    fn drop(&mut self) {
        if catch_unwind(AssertUnwindSafe(|| drop(std::mem::take(&mut self.0)))).is_err() {
            tracing::error!("the owner of a record's value panicked when it was dropped");
        }
    }
}
