//! What the reader threads of one load share.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, AtomicUsize};

use super::leaders::Leaders;
use crate::admin::ClusterMetadata;
use crate::load::Reading;

pub struct SharedReading<'a> {
    pub reading: &'a Reading,
    /// As it was at the start.
    pub metadata: &'a ClusterMetadata,
    /// Each topic's place in it.
    pub topics: HashMap<&'a str, usize>,
    pub leaders: Leaders,
    /// Records of the load that were read, or skipped as aborted.
    pub fetched: AtomicU64,
    /// The offsets that could be read but have not been, by the latest replies.
    pub lag: AtomicI64,
    /// With `--backlog`, the readers' partitions that have yet to drain.
    pub undrained: AtomicUsize,
    pub is_stopped: AtomicBool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    /// Before the load: one Fetch to each leader shows that its partitions may be read.
    Connecting,
    Reading,
    /// With `--backlog`, as is the next, which lasts to the end of the load.
    Paused,
    Resumed,
    /// After the load: sessions are closed, since a broker has room for only so many.
    Closing,
}
