//! Results as JSON files.

use std::path::Path;

use kring_engine::files;
use kring_engine::security::{HIDDEN, holds_secret};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::{FORMAT, RunResult, SweepResult};
use crate::exit::Failure;
use crate::output::escaped;

const MAX_FILE_MIB: usize = 256;

/// What a file holds.
#[derive(Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Stored {
    Load(Box<RunResult>),
    Sweep(SweepResult),
}

pub fn to_json(result: &impl Serialize) -> String {
    serde_json::to_string_pretty(result).expect("every map has text keys") + "\n"
}

impl RunResult {
    pub fn to_json(&self) -> String {
        to_json(self)
    }

    #[cfg(test)]
    pub fn from_json(bytes: &[u8]) -> Result<Self, String> {
        Stored::from_json(bytes)?.into_load()
    }
}

impl Stored {
    pub fn read(path: &Path) -> Result<Self, Failure> {
        let refuse = |problem: String| Failure::usage(problem).about(path.display());
        let bytes = files::read(path, MAX_FILE_MIB).map_err(|error| refuse(error.to_string()))?;
        Self::from_json(&bytes).map_err(refuse)
    }

    pub fn into_load(self) -> Result<RunResult, String> {
        match self {
            Self::Load(result) => Ok(*result),
            Self::Sweep(_) => {
                Err("a sweep's result stands alone: it is not merged, compared or sized".into())
            }
        }
    }

    fn from_json(bytes: &[u8]) -> Result<Self, String> {
        let (text, is_lossy) = files::decode(bytes);
        if text.contains('\0') {
            return Err(format!("not a kring-bench result: {}", files::HAS_NUL));
        }
        let result = Self::parse(&text)?;
        let is_damaged = |text: &str| text.contains(char::REPLACEMENT_CHARACTER);
        // Such bytes do no harm in a field that is not read.
        if is_lossy && is_damaged(&to_json(&result)) {
            let line = 1 + text.lines().take_while(|line| !is_damaged(line)).count();
            return Err(format!("line {line} is not text in UTF-8; save the file as UTF-8"));
        }
        Ok(result)
    }

    fn parse(text: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Outline {
            format: u64,
            combinations: Option<IgnoredAny>,
        }
        // A cut inside a number is a syntax error to the parser, not an early end.
        let unclosed = text.starts_with('{') && !text.trim_ascii_end().ends_with('}');
        let explain = |error: serde_json::Error| match error.is_eof() || unclosed {
            true => format!("the file is empty or truncated: {error}"),
            false => format!("not a kring-bench result: {}", escaped(error)),
        };
        let foreign = |why| format!("not a kring-bench result: {why}");
        match serde_json::from_str(text).map_err(explain)? {
            Outline { format: FORMAT, combinations: Some(_) } => {
                let sweep: SweepResult = serde_json::from_str(text).map_err(explain)?;
                sweep.check().map(|()| Self::Sweep(sweep)).map_err(foreign)
            }
            Outline { format: FORMAT, .. } => {
                let mut result: Box<RunResult> = serde_json::from_str(text).map_err(explain)?;
                // The first release recorded a password that had run on into another value.
                let secrets = result.config.values_mut().filter(|value| holds_secret(value));
                secrets.for_each(|value| *value = HIDDEN.into());
                let checked = result.workers.check().and(result.series.check());
                checked.map(|()| Self::Load(result)).map_err(foreign)
            }
            Outline { format: 0, .. } => Err(foreign("there is no format 0")),
            Outline { format, .. } => Err(format!(
                "format {format} is newer than this kring-bench, which reads format {FORMAT}"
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

    #[test]
    fn utf16_needs_its_mark() {
        let json = RunResult::new().to_json();
        let utf16 = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
        assert_eq!(
            RunResult::from_json(&utf16(&format!("\u{feff}{json}"))).unwrap().to_json(),
            json
        );
        assert!(RunResult::from_json(&utf16(&json)).unwrap_err().contains("without a byte-order"));
    }

    #[test]
    fn bytes_that_are_not_utf8_are_refused_where_they_are_read() {
        let config = [("client.id".into(), "café".into())].into();
        let json = RunResult { config, ..RunResult::new() }.to_json();
        let latin1 = |text: &str| Vec::from_iter(text.chars().map(|c| c as u8));
        let line = 1 + json.lines().position(|line| line.contains('é')).unwrap();
        let problem = RunResult::from_json(&latin1(&json)).unwrap_err();
        assert!(problem.starts_with(&format!("line {line} is not text in UTF-8")), "{problem}");

        let unread = RunResult::new().to_json().replacen('{', r#"{"remark": "café","#, 1);
        assert!(RunResult::from_json(&latin1(&unread)).is_ok());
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
