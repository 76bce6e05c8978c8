//! Record batches: encoding in place, pooled memory, compression and the header.

pub mod body;
pub mod buffer;
pub mod codec;
mod foreign;
pub mod header;
pub mod pool;
pub mod record;
