//! Brokers, leaders and topic ids. One task owns them, and publishes immutable snapshots.

mod awaited;
mod contact;
mod producer_id;
mod refresh;
mod snapshot;
mod task;
mod wait;

pub use snapshot::{
    ClusterSnapshot, Leader, MetadataUpdate, NO_LEADER, TopicPartition, TopicSnapshot, check_name,
};
pub use task::{MetadataMessage, MetadataTask};
pub use wait::{MetadataWait, MetadataWaiters};
