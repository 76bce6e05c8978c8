//! What must be said about a result, in a summary or on a page.

use super::{RecordCounts, RunResult};
use crate::units::{show_count, show_rate};

/// A load has failed if more than one record in this many was never sent, never read, or read twice.
const UNSENT_ONE_IN: u64 = 100;
/// A signal leaves no time to catch up, so a short load may end this far behind and still pass.
const UNSENT_AT_A_SIGNAL: u64 = 100;

impl RunResult {
    /// `None` unless a search has confirmed both ends.
    pub fn describe_range(&self) -> Option<String> {
        let capacity = self.capacity.as_ref().filter(|capacity| capacity.confirmed)?;
        let ([low, high], repeats) = (self.max_rate_range?.map(show_rate), capacity.repeats?);
        Some(match low == high {
            true => format!("at least {low} records/s, which passed {repeats} of {repeats} holds"),
            false => format!(
                "{low} to {high} records/s: the first passed {repeats} of {repeats} holds, and \
                 the second failed"
            ),
        })
    }

    /// What a reader of the figures must know.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.workload_changes.clone();
        warnings.extend(self.compression_ratio_without_repeats.map(|ratio| {
            format!(
                "samples repeat within batches: the compression ratio is {:.2}, but without \
                 repeats it is {ratio:.2}",
                self.compression_ratio
            )
        }));
        if let Some(consumed) = self.measured.consumed.as_ref().filter(|it| it.early > 0) {
            warnings.push(format!(
                "{} records were read before they were planned: the workers' clocks differ, so \
                 end-to-end latencies are off",
                show_count(consumed.early)
            ));
        }
        warnings
    }

    /// Says so if the readers left too much unread for their latencies to stand.
    pub fn unread(&self) -> Option<String> {
        let consumed = self.measured.consumed.as_ref()?;
        let due = consumed.records.saturating_add(consumed.backlog);
        // Such a load may be asked to drain only a part.
        let is_behind = match &self.drain {
            Some(drain) => !drain.finished,
            None => consumed.backlog > due / UNSENT_ONE_IN,
        };
        (is_behind || consumed.failed_partitions > 0).then(|| {
            let cause = match consumed.failed_partitions {
                0 if self.interrupted => "a signal ended the load before they caught up".into(),
                0 => format!("they did not catch up{}", self.other_causes_of_backlog()),
                count => format!("errors stopped them on {count} partitions"),
            };
            let [backlog, due] = [consumed.backlog, due].map(show_count);
            format!("readers left {backlog} of {due} records unread: {cause}")
        })
    }

    fn other_causes_of_backlog(&self) -> String {
        let is_committed = self.config.get("isolation").is_some_and(|it| it == "read_committed");
        let causes = [
            (is_committed, ", or waited for a transaction that stayed open"),
            (self.workers.of > 1, ", or the workers did not start and end together"),
        ];
        causes.into_iter().filter(|(applies, _)| *applies).map(|(_, cause)| cause).collect()
    }

    /// Says so if the readers of all workers together read more than those wrote.
    pub fn overread(&self) -> Option<String> {
        let is_whole =
            self.workers.of > 1 && self.workers.indexes.len() == self.workers.of as usize;
        let consumed = self.measured.consumed.as_ref().filter(|_| is_whole)?;
        let RecordCounts { acked, maybe_written, .. } = self.measured.records;
        let (read, most) =
            (consumed.records + consumed.aborted, consumed.reads_of(acked + maybe_written));
        (read.saturating_sub(most) > most / UNSENT_ONE_IN).then(|| {
            let [read, most] = [read, most].map(show_count);
            format!(
                "readers counted {read} reads, but the load calls for {most}: retries wrote \
                 duplicates, or other workers had the same start and settings, and need another --seed"
            )
        })
    }

    /// Says so if too much of the load was never sent for it to be the load that was asked for.
    pub fn shortfall(&self) -> Option<String> {
        let RecordCounts { sent, never_sent, .. } = self.measured.records;
        let due = sent + never_sent;
        let excused = if self.interrupted { UNSENT_AT_A_SIGNAL } else { 0 };
        (never_sent > excused.max(due / UNSENT_ONE_IN)).then(|| {
            format!(
                "{} of the {} records that were due were never sent: the rate is above what the \
                 generator or the cluster can take",
                show_count(never_sent),
                show_count(due)
            )
        })
    }
}

/// In UTC, from milliseconds since 1970.
pub fn date(ms: u64) -> String {
    /// The last that has a year of four digits.
    const LATEST_MS: u64 = 253_402_300_799_000;
    let time = std::time::UNIX_EPOCH + std::time::Duration::from_millis(ms.min(LATEST_MS));
    humantime::format_rfc3339_seconds(time).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_load_falls_short_when_over_one_record_in_a_hundred_was_never_sent() {
        for (sent, never_sent, interrupted, short) in [
            (0, 0, false, false),
            (9900, 100, false, false),
            (9899, 101, false, true),
            (1, 9, false, true),
            (1, 100, true, false),
            (1, 101, true, true),
            (99_000, 1000, true, false),
        ] {
            let mut result = RunResult { interrupted, ..RunResult::new() };
            result.measured.records = RecordCounts { sent, never_sent, ..RecordCounts::default() };
            assert_eq!(result.shortfall().is_some(), short, "{sent} sent, {never_sent} not");
        }
    }
}
