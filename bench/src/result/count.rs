//! The bound on the counts that a file may hold.

use serde::{Deserialize, Deserializer};

/// No real count is larger, and 1,000 of this size add up without overflow.
pub const MAX_COUNT: u64 = 1 << 54;

/// Reads a count that is safe to add to others.
pub fn bounded<'de, D: Deserializer<'de>>(input: D) -> Result<u64, D::Error> {
    match u64::deserialize(input)? {
        count @ ..=MAX_COUNT => Ok(count),
        count => Err(serde::de::Error::custom(format!("the count {count} is too large"))),
    }
}
