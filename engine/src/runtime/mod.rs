//! All that callers and shards share, and so every lock. A local producer has the same parts, since its
//! topics, receipts and transactions may go to other threads, and takes their locks uncontended.
//!
//! A lock is taken under another only here:
//!
//! | Holding | Takes |
//! |---|---|
//! | A lane | The budget, a flush tracker, the topics, one topic, an inbox, a completion, the spares |
//! | A lane, in the encoder of a value | Another lane, unless that would deadlock |
//! | The topics | The budget, an inbox |
//! | The budget | One topic, an inbox |
//! | The queue for `begin` | A transaction's result |
//! | A transaction's result | The dropped commits |
//! | A handle's place among the failures | The failures |
//! | The lifecycle | The names of the process's producers |
//! | The `metrics` facade, under which its recorder runs | The recorders, the budget, the lifecycle |
//!
//! No waker is woken, and no caller's buffer dropped, while a lock is held.

pub mod admission;
pub mod alarm;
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
mod in_place;
pub mod inbox;
pub mod lane;
pub mod lane_group;
mod lane_lock;
pub mod lane_source;
pub mod lifecycle;
pub mod local;
pub mod local_task;
mod metadata_waiters;
pub mod producer_record;
#[cfg(all(test, feature = "loom"))]
mod races;
pub mod receipt;
pub mod recorders;
pub mod reply;
pub mod send;
mod settlement;
pub mod shard;
pub mod shard_task;
pub mod shared;
mod shares;
mod spares;
pub mod sync;
pub mod topic;
pub mod topics;
pub mod transaction;
mod txn_result;
mod unread;
