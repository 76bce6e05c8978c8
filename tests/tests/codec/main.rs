//! The wire messages and the codecs, held against implementations that are not ours.

mod allocation;
mod codes;
mod compression;
mod framing;
mod random;
mod replies;
mod requests;
