//! Records that the user supplies: lines of text, or whole records in JSON Lines.

use std::path::Path;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use kring_engine::files;
use serde::{Deserialize, Serialize};

use super::lines;
use super::payload::Payloads;
use crate::output::note;
use crate::stamp;
use crate::verify::HEADER;

pub const MAX_SAMPLES: usize = 1_000_000;

/// The headers that the generator adds for itself.
pub const OWN_HEADERS: [&str; 2] = [HEADER, stamp::HEADER];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sample {
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
    pub headers: Vec<(String, Option<Bytes>)>,
}

impl Sample {
    pub fn size(&self) -> usize {
        let length = |field: &Option<Bytes>| field.as_ref().map_or(0, Bytes::len);
        let headers = self.headers.iter().map(|(name, value)| name.len() + length(value));
        length(&self.key) + length(&self.value) + headers.sum::<usize>()
    }
}

/// What records are taken from, in order, again and again. It is never empty.
pub enum Pool {
    Values(Payloads),
    Records(Vec<Sample>),
}

#[derive(Clone)]
pub struct Samples {
    /// The flag that names them, without its dashes, and its value.
    pub origin: (&'static str, String),
    pub pool: Arc<Pool>,
    /// The size of the largest, and where it is.
    pub largest: (usize, String),
}

impl Samples {
    /// A value for each line of text.
    pub fn of_lines(path: &Path) -> Result<Self, String> {
        let mut text = lines::read(path)?;
        lines::check_is_text(&mut text)?;
        let (mut largest, mut empty) = ((0, 0), 0);
        for (number, line) in (1..).zip(lines::split(&text)) {
            largest = if line.len() > largest.0 { (line.len(), number) } else { largest };
            empty += u64::from(line.is_empty());
        }
        let values = Payloads::of_lines(text).ok_or("it is empty, or has only empty lines")?;
        if empty > 0 {
            note(format_args!("Empty lines skipped in {}: {empty}.", path.display()));
        }
        Ok(Self {
            origin: ("payload-file", path.display().to_string()),
            pool: Pool::Values(values).into(),
            largest: (largest.0, format!("line {}", largest.1)),
        })
    }

    /// A record for each line of JSON.
    pub fn of_json_lines(path: &Path) -> Result<Self, String> {
        let text = lines::read(path)?;
        let (mut samples, mut largest) = (Vec::new(), (0, 0));
        for (number, line) in (1..).zip(lines::split(&text)) {
            if line.trim_ascii().is_empty() {
                continue;
            } else if samples.len() == MAX_SAMPLES {
                return Err(format!("line {number}: a file holds at most {MAX_SAMPLES} records"));
            }
            let sample = parse(line).map_err(|why| format!("line {number}: {why}"))?;
            largest = if sample.size() > largest.0 { (sample.size(), number) } else { largest };
            samples.push(sample);
        }
        let origin = ("sample-file", path.display().to_string());
        Self::of(origin, samples, (largest.0, format!("line {}", largest.1)))
    }

    pub fn of(
        origin: (&'static str, String),
        mut samples: Vec<Sample>,
        largest: (usize, String),
    ) -> Result<Self, String> {
        for sample in &mut samples {
            sample.headers.retain(|(name, _)| !OWN_HEADERS.contains(&name.as_str()));
        }
        match samples.is_empty() {
            true => Err("it has no records".into()),
            false => Ok(Self { origin, pool: Pool::Records(samples).into(), largest }),
        }
    }
}

/// One line. Each field is text, base64, or with neither null.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Line {
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key_base64: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value_base64: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    headers: Vec<Header>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Header {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value_base64: Option<String>,
}

/// Errors quote nothing, since real records may be confidential.
fn parse(line: &[u8]) -> Result<Sample, String> {
    const FORM: &str = r#"expected {"key": TEXT, "value": TEXT, "headers": [{"name": TEXT, "value": TEXT}]}, with key_base64 and value_base64 for bytes"#;
    if line.contains(&0) {
        return Err(files::HAS_NUL.into());
    }
    let text = str::from_utf8(line).map_err(|_| "it is not text in UTF-8; save it as UTF-8")?;
    // serde would also take an array of the fields in their order.
    if !text.trim_start().starts_with('{') {
        return Err(FORM.into());
    }
    let line: Line = serde_json::from_str(text).map_err(|error| match error.is_data() {
        true => format!("at column {}, {FORM}", error.column()),
        false => format!("at column {}, it is not one whole object of JSON", error.column()),
    })?;
    let header = |it: Header| Ok((it.name, decode("a header's value", it.value, it.value_base64)?));
    Ok(Sample {
        key: decode("key", line.key, line.key_base64)?,
        value: decode("value", line.value, line.value_base64)?,
        headers: line.headers.into_iter().map(header).collect::<Result<_, String>>()?,
    })
}

fn decode(
    name: &str,
    text: Option<String>,
    base64: Option<String>,
) -> Result<Option<Bytes>, String> {
    match (text, base64) {
        (Some(_), Some(_)) => Err(format!("{name} is given both as text and as base64")),
        (text, None) => Ok(text.map(Bytes::from)),
        (None, Some(base64)) => (BASE64_STANDARD.decode(base64).map(|bytes| Some(bytes.into())))
            .map_err(|_| format!("{name}_base64 is not standard base64 with padding")),
    }
}

pub fn to_json_lines(samples: &[Sample]) -> String {
    let encode = |field: &Option<Bytes>| match field.as_deref().map(|it| (it, str::from_utf8(it))) {
        None => (None, None),
        Some((_, Ok(text))) if !text.contains(char::is_control) => (Some(text.into()), None),
        Some((bytes, _)) => (None, Some(BASE64_STANDARD.encode(bytes))),
    };
    let line = |sample: &Sample| {
        let ((key, key_base64), (value, value_base64)) =
            (encode(&sample.key), encode(&sample.value));
        let headers = sample.headers.iter().map(|(name, value)| {
            let (value, value_base64) = encode(value);
            Header { name: name.clone(), value, value_base64 }
        });
        let line = Line { key, key_base64, value, value_base64, headers: headers.collect() };
        serde_json::to_string(&line).expect("it has only strings") + "\n"
    };
    samples.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_record_reads_back_as_it_was_written() {
        let mut random = fastrand::Rng::with_seed(4);
        let mut field = || {
            let bytes = (0..random.usize(..4)).map(|_| *random.choice(b"a\"\n\r\0\xff").unwrap());
            Some(Bytes::from_iter(bytes)).filter(|_| random.u8(..5) > 0)
        };
        for _ in 0..500 {
            let headers = vec![("é".into(), field()), ("é".into(), field())];
            let sample = Sample { key: field(), value: field(), headers };
            let text = to_json_lines(std::slice::from_ref(&sample));
            assert_eq!(text.lines().count(), 1);
            assert_eq!(parse(text.as_bytes()), Ok(sample));
        }
    }

    #[test]
    fn a_bad_line_is_explained_and_not_quoted() {
        for (line, cause) in [
            (r#"{"hunter2": 1}"#, "expected {"),
            (r#"{"value": {"pin": "hunter2"}}"#, "expected {"),
            (r#"{"headers": "hunter2"}"#, "expected {"),
            (r#"["hunter2", null, null, null]"#, "expected {"),
            (r#"{"value": "hunter2"#, "not one whole object"),
            (r#"{"value_base64": "hunter2"}"#, "value_base64 is not standard base64"),
            (r#"{"key": "hunter2", "key_base64": ""}"#, "key is given both"),
        ] {
            let message = parse(line.as_bytes()).unwrap_err();
            assert!(message.contains(cause) && !message.contains("hunter2"), "{message}");
        }
    }

    #[test]
    fn lines_repeat_in_order_without_the_empty_ones() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "one\n\n \nthree\n\n").unwrap();
        let samples = Samples::of_lines(file.path()).unwrap();
        let Pool::Values(values) = &*samples.pool else { panic!("lines have no keys") };
        assert_eq!(
            [0, 1, 2, 3].map(|place| values.get(place)),
            ["one", " ", "three", "one"].map(str::as_bytes)
        );
        assert_eq!(samples.largest, (5, "line 4".into()));
    }
}
