//! The threaded runtime: all that callers' threads and shards share, and so every lock.
//!
//! A lock is taken under another only here:
//!
//! | Holding | Takes |
//! |---|---|
//! | A lane | The budget, a flush tracker, the topics, one topic, an inbox, a completion |
//! | The topics | The budget, an inbox |
//! | The budget | One topic, an inbox |
//! | The queue for `begin` | A transaction's result |
//! | A transaction's result | The dropped commits |
//! | A handle's place among the failures | The failures |
//!
//! No waker is woken, and no caller's buffer dropped, while a lock is held.

pub mod admission;
pub mod begin;
pub mod blocking;
mod broker_health;
mod budget;
mod budget_state;
mod budget_waiters;
pub mod commit_outcome;
mod convoy;
pub mod exit;
pub mod failures;
pub mod flush;
mod flush_tracker;
mod idle_topics;
pub mod inbox;
pub mod lane;
pub mod lane_group;
mod lane_lock;
pub mod lane_source;
mod lifecycle;
mod metadata_waiters;
pub mod producer_record;
#[cfg(all(test, feature = "loom"))]
mod races;
pub mod receipt;
pub mod send;
mod settlement;
pub mod shard;
mod shares;
pub mod sync;
pub mod threaded;
pub mod topic;
pub mod topics;
pub mod transaction;
mod txn_result;
mod unread;
