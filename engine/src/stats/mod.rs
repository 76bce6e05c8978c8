//! Counters and percentiles.
