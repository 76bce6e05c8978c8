//! When a load's transactions end, and how.

use std::time::Duration;

use kring::Config;
use kring_engine::Settings;

use super::args::TransactionArgs;
use crate::exit::Failure;

const DEFAULT_TRANSACTION: Duration = Duration::from_millis(100);
const DEFAULT_CALLERS: u32 = 256;

#[derive(Clone, Copy)]
pub struct TransactionRule {
    pub size: TransactionSize,
    pub(super) abort_ratio: f64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum TransactionSize {
    Records(u64),
    Time(Duration),
    /// Whichever units of so many records are waiting, from these callers of an atomic writer.
    Units {
        records: u32,
        callers: u32,
    },
}

impl TransactionRule {
    /// Whether a producer's `nth` transaction, from 1, is one to abort.
    pub fn aborts(&self, nth: u64) -> bool {
        let aborts_among = |count: u64| (count as f64 * self.abort_ratio + 1e-9) as u64;
        aborts_among(nth) > aborts_among(nth - 1)
    }
}

pub fn transaction_rule(
    args: &TransactionArgs,
    config: &Config,
    settings: &Settings,
) -> Result<Option<(String, TransactionRule)>, Failure> {
    let Some(id) = args.transactional_id.as_deref().or(config.transactional_id()) else {
        let given = [
            ("--txn-records", args.txn_records.is_some()),
            ("--txn-duration", args.txn_duration.is_some()),
            ("--abort-ratio", args.abort_ratio.is_some()),
            ("--atomic", args.atomic.is_some()),
        ];
        return match given.iter().find(|(_, given)| *given) {
            Some((flag, _)) => Err(Failure::usage(format!("{flag} needs --transactional-id"))),
            None => Ok(None),
        };
    };
    if id.is_empty() {
        return Err(Failure::usage("--transactional-id is empty"));
    }
    if args.txn_duration.is_some_and(|time| time >= settings.transaction_timeout) {
        return Err(Failure::usage("--txn-duration must be below transaction.timeout.ms"));
    }
    let size = match (args.atomic, args.txn_records) {
        (Some(records), _) => {
            TransactionSize::Units { records, callers: args.callers.unwrap_or(DEFAULT_CALLERS) }
        }
        (None, Some(records)) => TransactionSize::Records(records),
        (None, None) => TransactionSize::Time(args.txn_duration.unwrap_or(DEFAULT_TRANSACTION)),
    };
    Ok(Some((id.into(), TransactionRule { size, abort_ratio: args.abort_ratio.unwrap_or(0.0) })))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aborts_are_spread_evenly() {
        let aborted = |abort_ratio| {
            let rule = TransactionRule { size: TransactionSize::Records(1), abort_ratio };
            (1..=10).filter(|&nth| rule.aborts(nth)).collect::<Vec<_>>()
        };
        assert_eq!(aborted(0.0), [0; 0]);
        assert_eq!(aborted(0.3), [4, 7, 10]);
        assert_eq!(aborted(1.0).len(), 10);
    }
}
