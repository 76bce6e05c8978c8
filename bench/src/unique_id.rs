//! Ids that no other process has.

use crate::exit::Failure;

/// From the kernel. `fastrand` takes its seed from the clock, which two processes can read alike.
pub fn unique_id() -> Result<u64, Failure> {
    getrandom::u64().map_err(|error| Failure::failed(format!("cannot make a random id: {error}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn processes_with_one_seed_get_different_ids() {
        let [first, second] = [1, 1].map(|seed| {
            fastrand::seed(seed);
            unique_id().unwrap()
        });
        assert_ne!(first, second);
    }
}
