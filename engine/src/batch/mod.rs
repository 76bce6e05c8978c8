//! Record batches.

pub mod codec;
