//! Record batches: encoding in place, pooled memory, compression and the header.

pub mod body;
pub mod buffer;
mod caller_buffer;
pub mod codec;
pub mod encoding;
pub mod header;
pub mod pool;
pub mod prefetch;
pub mod value_writer;
