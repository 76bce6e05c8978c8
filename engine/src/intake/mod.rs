//! All that callers' threads and shards share.
//!
//! Locks are taken in this order: the desk, a group of lanes, a lane, then any one of the rest.
//! No waker is woken, and no caller's buffer dropped, while a lock is held.

#[cfg(not(all(test, feature = "loom")))]
mod brief;
pub mod budget;
pub mod counted;
pub mod desk;
pub mod ending;
pub mod exit;
pub mod failures;
pub mod flush;
pub mod hub;
pub mod inputs;
pub mod lane;
pub mod life;
pub mod mailbox;
pub mod outcome;
pub mod partitioner;
pub mod progress;
pub mod promise;
#[cfg(all(test, feature = "loom"))]
mod races;
pub mod receipt;
pub mod scope;
pub mod sealed;
pub mod sending;
pub mod sync;
pub mod topic;
pub mod unread;
pub mod wait;
mod waiters;
