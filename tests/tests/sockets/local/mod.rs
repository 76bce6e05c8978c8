//! Producers that do their I/O on the caller's thread.

mod blocking;
mod delivery;
mod dropping;
mod network;
mod polling;
mod tasks;
mod transactions;
