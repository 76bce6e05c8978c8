//! All that callers' threads and shards share.
//!
//! Locks are taken in this order: the desk, a group of lanes, a lane, then any one of the rest.
//! No waker is woken, and no caller's buffer dropped, while a lock is held.

pub mod budget;
pub mod desk;
pub mod ending;
pub mod exit;
pub mod failures;
pub mod flush;
pub mod flush_tracker;
pub mod hub;
pub mod inbox;
pub mod lane;
#[cfg(not(all(test, feature = "loom")))]
mod lane_lock;
pub mod lifecycle;
pub mod outcome;
pub mod prepaid_arc;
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
