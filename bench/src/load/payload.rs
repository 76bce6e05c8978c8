//! A pool of values in one buffer, and the kinds that are generated.

use std::ops::Range;

use bytes::Bytes;
use fastrand::Rng;
use kring::Record;
use kring_engine::record::encoding::SHARE_FROM;

use super::compressible;
use super::lines;
use super::sizes::ValueSizes;

/// Many batches' worth, so that a codec does not find the same value twice in one.
const POOL_BYTES: usize = 8 << 20;
const POOL_VALUES: u64 = 1 << 18;
const MAX_POOL_BYTES: usize = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum PayloadKind {
    /// Random capital letters, as kafka-producer-perf-test sends
    Letters,
    /// Random bytes, which do not compress
    Random,
    /// Events in JSON, with ids, amounts, times and words
    Json,
}

/// What generated values hold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Content {
    Kind(PayloadKind),
    /// Random bytes and then zeros, so that the configured codec shrinks them by `ratio`.
    Compressible {
        ratio: f64,
        random_share: f64,
    },
    /// The same in a pool of `count` values, as a workload file asks.
    PartlyRandom {
        random_share: f64,
        count: u64,
    },
}

pub struct Payloads {
    bytes: Bytes,
    /// Value `i` lies between bounds `i` and `i + 1`.
    bounds: Vec<u32>,
}

impl Payloads {
    /// Builds no more than `needed` values.
    pub fn generate(
        (sizes, content): &(ValueSizes, Content),
        needed: u64,
        batch_size: usize,
        mut random: Rng,
    ) -> Self {
        let (count, enough) = match *content {
            Content::PartlyRandom { count, .. } => (count, MAX_POOL_BYTES),
            _ => (POOL_VALUES, POOL_BYTES.max(2 * batch_size)),
        };
        let (mut bytes, mut bounds) = (Vec::new(), vec![0]);
        while bytes.len() < enough && bounds.len() as u64 <= needed.min(count) {
            let start = bytes.len();
            bytes.resize(start + sizes.draw(&mut random), 0);
            let value = &mut bytes[start..];
            match *content {
                Content::Kind(PayloadKind::Letters) => letters(value, &mut random),
                Content::Kind(PayloadKind::Random) => random.fill(value),
                Content::Kind(PayloadKind::Json) => json(value, &mut random),
                Content::Compressible { random_share, .. }
                | Content::PartlyRandom { random_share, .. } => {
                    compressible::fill(value, random_share, &mut random)
                }
            }
            bounds.push(bytes.len() as u32);
        }
        Self { bytes: bytes.into(), bounds }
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

    pub fn shared(&self, place: u64) -> Bytes {
        self.bytes.slice(self.span(place))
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
}
