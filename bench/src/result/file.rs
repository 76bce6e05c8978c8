//! Results as JSON files.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use kring_engine::security::{HIDDEN, holds_secret};
use serde::Deserialize;

use super::{FORMAT, RunResult};
use crate::exit::Failure;
use crate::output::escaped;

const MAX_FILE_SIZE: u64 = 256 << 20;

impl RunResult {
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("every map has text keys") + "\n"
    }

    pub fn read(path: &Path) -> Result<Self, Failure> {
        let refuse = |problem: String| Failure::usage(problem).about(path.display());
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_FILE_SIZE + 1).read_to_end(&mut bytes))
            .map_err(|error| refuse(error.to_string()))?;
        if bytes.len() as u64 > MAX_FILE_SIZE {
            return Err(refuse("a result file is at most 256 MiB".into()));
        }
        Self::from_json(&bytes).map_err(refuse)
    }

    pub fn from_json(bytes: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u64,
        }
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        // A cut inside a number is a syntax error to the parser, not an early end.
        let unclosed = bytes.starts_with(b"{") && !bytes.trim_ascii_end().ends_with(b"}");
        let explain = |error: serde_json::Error| match error.is_eof() || unclosed {
            true => format!("the file is empty or truncated: {error}"),
            false => format!("not a kring-bench result: {}", escaped(error)),
        };
        match serde_json::from_slice::<Versioned>(bytes).map_err(explain)?.format {
            FORMAT => {
                let mut result: Self = serde_json::from_slice(bytes).map_err(explain)?;
                // The first release recorded a password that had run on into another value.
                let secrets = result.config.values_mut().filter(|value| holds_secret(value));
                secrets.for_each(|value| *value = HIDDEN.into());
                let checked = result.workers.check().and(result.series.check());
                checked.map(|()| result).map_err(|why| format!("not a kring-bench result: {why}"))
            }
            0 => Err("not a kring-bench result: there is no format 0".into()),
            newer => Err(format!(
                "format {newer} is newer than this kring-bench, which reads format {FORMAT}"
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::result::{MAX_COUNT, Point, Series, Workers};

    #[test]
    fn a_result_reads_back_as_it_was_written() {
        let mut result = RunResult::new();
        result.measured.latency_us = [(120, 3), (4000, 1)].into_iter().collect();
        result.measured.seconds = 0.1 + 0.2;
        let saved_on_windows = format!("\u{feff}{}", result.to_json().replace('\n', "\r\n"));
        assert_eq!(RunResult::from_json(saved_on_windows.as_bytes()), Ok(result));
    }

    /// The file was written by the first release. It must never be changed to suit the code.
    #[test]
    fn a_result_of_format_one_always_opens() {
        let json = include_bytes!("../../tests/fixtures/format-1.json");
        let result = RunResult::from_json(json).unwrap();
        assert_eq!((result.max_rate, result.measured.records.acked), (Some(40.0), 80));
        assert_eq!(result.measured.latency_us.quantile(0.99), 14_583);
        assert_eq!(result.transactions.committed, 6);
        assert_eq!(result.capacity.unwrap().sizing.unwrap().needs.len(), 6);
    }

    #[test]
    fn truncated_newer_and_foreign_files_are_told_apart() {
        let problem = |json: &str| RunResult::from_json(json.as_bytes()).unwrap_err();
        let json = RunResult::new().to_json();
        for end in 0..json.trim_end().len() {
            assert!(problem(&json[..end]).contains("truncated"), "cut at {end}");
        }
        assert!(problem(r#"{"format": 2}"#).starts_with("format 2 is newer"));
        assert!(problem(r#"{"name": "x"}"#).starts_with("not a kring-bench result"));
        assert!(problem(&json.replace(r#""count": 0"#, r#""count": 7"#)).contains("add up"));
        assert!(problem(&json.replace(r#""mock""#, r#""\u001b""#)).contains(r"\u{1b}"));
        let huge = json.replace(r#""acked": 0"#, &format!(r#""acked": {}"#, u64::MAX));
        assert!(problem(&huge).contains("too large"));
    }

    #[test]
    fn a_password_that_a_file_recorded_goes_no_further() {
        let config = [("client.id".into(), "a,sasl.password=hunter2".into())].into();
        let json = RunResult { config, ..RunResult::new() }.to_json();
        assert_eq!(RunResult::from_json(json.as_bytes()).unwrap().config["client.id"], HIDDEN);
    }

    fn refusal(result: RunResult) -> String {
        RunResult::from_json(result.to_json().as_bytes()).unwrap_err()
    }

    #[test]
    fn a_series_that_no_load_gives_is_refused() {
        let point =
            Point { latency_us: [(1, MAX_COUNT)].into_iter().collect(), ..Point::default() };
        for (interval_seconds, count, words) in [
            (0, 1, "interval"),
            (3, 1, "interval"),
            (1, 257, "many points"),
            (1, 2, "many samples"),
        ] {
            let series = Series { interval_seconds, points: vec![point.clone(); count] };
            assert!(refusal(RunResult { series, ..RunResult::new() }).contains(words), "{words}");
        }
    }

    #[test]
    fn workers_that_no_load_has_are_refused() {
        for indexes in [vec![2], vec![], vec![1, 1], vec![5, 0]] {
            let workers = Workers { indexes, of: 2 };
            assert!(refusal(RunResult { workers, ..RunResult::new() }).contains("worker indexes"));
        }
    }
}
