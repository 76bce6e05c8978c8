//! The pool of values, which is built before the load so that sending costs nothing to generate.

use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use fastrand::Rng;
use kring::Record;
use kring_engine::Settings;
use kring_engine::record::encoding::SHARE_FROM;

use super::compressible;
use super::lines;
use super::sizes::ValueSizes;
use crate::exit::Failure;
use crate::output::note;

/// Many batches' worth, so that a codec does not find the same value twice in one.
const POOL_BYTES: usize = 8 << 20;
const POOL_VALUES: u64 = 1 << 18;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum PayloadKind {
    /// Random capital letters, as kafka-producer-perf-test sends
    Letters,
    /// Random bytes, which do not compress
    Random,
    /// Events in JSON, with ids, amounts, times and words
    Json,
}

#[derive(Clone, Debug)]
pub enum PayloadSource {
    Generated(ValueSizes, PayloadKind),
    /// Values that the configured codec shrinks by `ratio`, with this share of random bytes.
    Compressible {
        sizes: ValueSizes,
        ratio: f64,
        random_share: f64,
    },
    File(PathBuf),
}

impl PayloadSource {
    /// The size of the largest value, as far as is known without reading a file.
    pub fn largest(&self) -> usize {
        match self {
            Self::Generated(sizes, _) | Self::Compressible { sizes, .. } => sizes.largest(),
            Self::File(_) => 0,
        }
    }
}

/// Gives a value its content.
type Fill<'a> = &'a dyn Fn(&mut [u8], &mut Rng);

pub struct Payloads {
    bytes: Bytes,
    /// Value `i` lies between bounds `i` and `i + 1`.
    bounds: Vec<u32>,
}

impl Payloads {
    /// Builds no more than `needed` values, of at most `largest` bytes.
    pub fn new(
        source: &PayloadSource,
        needed: u64,
        largest: usize,
        settings: &Settings,
        mut random: Rng,
    ) -> Result<Self, Failure> {
        let (sizes, fill): (_, Fill<'_>) = match source {
            PayloadSource::File(path) => {
                let subject = format!("--payload-file {}", path.display());
                return Self::read(path, largest).map_err(|why| Failure::usage(why).about(subject));
            }
            PayloadSource::Generated(sizes, PayloadKind::Letters) => (sizes, &letters),
            PayloadSource::Generated(sizes, PayloadKind::Random) => {
                (sizes, &|value, rng| rng.fill(value))
            }
            PayloadSource::Generated(sizes, PayloadKind::Json) => (sizes, &json),
            PayloadSource::Compressible { sizes, random_share, .. } => {
                (sizes, &|value, random| compressible::fill(value, *random_share, random))
            }
        };
        let (mut bytes, mut bounds) = (Vec::new(), vec![0]);
        let enough = POOL_BYTES.max(2 * settings.batch_size);
        while bytes.len() < enough && bounds.len() as u64 <= needed.min(POOL_VALUES) {
            let start = bytes.len();
            bytes.resize(start + sizes.draw(&mut random), 0);
            fill(&mut bytes[start..], &mut random);
            bounds.push(bytes.len() as u32);
        }
        Ok(Self { bytes: bytes.into(), bounds })
    }

    fn read(path: &Path, largest: usize) -> Result<Self, String> {
        let (text, mut empty) = (lines::read(path)?, 0);
        for (number, line) in (1..).zip(lines::split(&text)) {
            if line.len() > largest {
                return Err(format!("line {number} {}", too_large(line.len(), largest)));
            }
            empty += u64::from(line.is_empty());
        }
        let lines = Self::of_lines(text).ok_or("it is empty, or has only empty lines")?;
        if empty > 0 {
            note(format_args!("Empty lines skipped in {}: {empty}.", path.display()));
        }
        Ok(lines)
    }

    /// The lines that are not empty, if there are any.
    pub fn of_lines(mut text: Vec<u8>) -> Option<Self> {
        let bounds = lines::pack(&mut text);
        (!text.is_empty()).then(|| Self { bytes: text.into(), bounds })
    }

    /// The values that are not empty, if there are any.
    pub fn of<'a>(values: impl Iterator<Item = &'a [u8]>) -> Option<Self> {
        let (mut bytes, mut bounds) = (Vec::new(), vec![0]);
        for value in values.filter(|value| !value.is_empty()) {
            bytes.extend_from_slice(value);
            bounds.push(bytes.len() as u32);
        }
        (!bytes.is_empty()).then(|| Self { bytes: bytes.into(), bounds })
    }

    pub fn count(&self) -> usize {
        self.bounds.len() - 1
    }

    pub fn get(&self, place: u64) -> &[u8] {
        &self.bytes[self.span(place)]
    }

    /// Gives the record the value for this place in the load, and tells its size.
    pub fn attach<'a>(&'a self, place: u64, record: Record<'a>) -> (Record<'a>, usize) {
        let span = self.span(place);
        match span.len() {
            size @ SHARE_FROM.. => (record.value_bytes(self.bytes.slice(span)), size),
            size => (record.value(&self.bytes[span]), size),
        }
    }

    fn span(&self, place: u64) -> Range<usize> {
        let index = (place % self.count() as u64) as usize;
        self.bounds[index] as usize..self.bounds[index + 1] as usize
    }
}

pub fn too_large(size: usize, largest: usize) -> String {
    format!("is {size} bytes, but a value can be at most {largest}: raise -X max.request.size")
}

pub fn letters(value: &mut [u8], random: &mut Rng) {
    for chunk in value.chunks_mut(10) {
        let mut digits = random.u64(..);
        for byte in chunk {
            *byte = b'A' + (digits % 26) as u8;
            digits /= 26;
        }
    }
}

/// An object of exactly the value's size: as many fields as fit, and then free text.
fn json(value: &mut [u8], random: &mut Rng) {
    const NOTE: &str = r#""note":"","#;
    let mut pick = |words: &'static str| {
        let words: Vec<_> = words.split(' ').collect();
        words[random.usize(..words.len())]
    };
    let kind = pick("view view view click click search cart order refund");
    let (country, device) = (pick("US US DE GB IN BR JP FR"), pick("android ios web"));
    let fields = [
        format!(r#""time":{},"#, 1_750_000_000_000 + random.u64(..3_600_000)),
        format!(r#""type":"{kind}","#),
        format!(r#""user":{},"#, random.u32(..1_000_000)),
        format!(r#""amount":{}.{:02},"#, random.u32(..500), random.u32(..100)),
        format!(r#""country":"{country}","#),
        format!(r#""device":"{device}","#),
        format!(r#""session":"{:016x}","#, random.u64(..)),
        format!(r#""url":"https://shop.example/items/{}","#, random.u32(..50_000)),
    ];
    let mut text = String::from("{");
    for field in fields {
        if text.len() + field.len() <= value.len() {
            text += &field;
        }
    }
    if text.len() + NOTE.len() <= value.len() {
        text += r#""note":""#;
        while text.len() < value.len() {
            text += WORDS[random.usize(..WORDS.len())];
        }
        text.truncate(value.len() - 2);
        text += "\"";
    }
    let text = format!("{}}}", text.trim_end_matches(','));
    let mut bytes = text.bytes();
    value.fill_with(|| bytes.next().unwrap_or(b' '));
}

#[rustfmt::skip]
const WORDS: &[&str] = &[
    "the ", "order ", "was ", "shipped ", "to ", "customer ", "with ", "payment ", "pending ", "and ",
    "stock ", "low ", "in ", "warehouse ", "after ", "review ", "of ", "address ", "for ", "delivery ",
    "on ", "Monday ", "returned ", "item ", "price ", "changed ", "by ", "coupon ", "gift ", "card ",
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_of_any_size_is_an_object() {
        let mut random = Rng::with_seed(5);
        for size in 2..400 {
            let mut value = vec![0; size];
            json(&mut value, &mut random);
            let event: serde_json::Map<_, _> = serde_json::from_slice(&value).unwrap();
            assert!(size < 250 || event.len() == 9);
        }
    }

    #[test]
    fn lines_repeat_in_order_without_the_empty_ones() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "one\n\n \nthree\n\n").unwrap();
        let pool = Payloads::read(file.path(), 5).unwrap();
        let values: Vec<_> = (0..4).map(|place| pool.bytes.slice(pool.span(place))).collect();
        assert_eq!(values, ["one", " ", "three", "one"]);
        assert!(Payloads::read(file.path(), 4).err().unwrap().starts_with("line 4 is 5 bytes"));
    }
}
