//! Values that compress by a chosen ratio: random bytes, and then zeros.

use fastrand::Rng;
use kring::Compression;
use kring_engine::Settings;
use kring_engine::record::codec::Compressor;

use super::sizes::ValueSizes;
use crate::exit::Failure;

const MAX_SAMPLE: usize = 256 << 10;

/// Fills `random_share` of the value with random bytes, and the rest with zeros.
pub fn fill(value: &mut [u8], random_share: f64, random: &mut Rng) {
    let length = (value.len() as f64 * random_share + random.f64()) as usize;
    let (head, tail) = value.split_at_mut(length.min(value.len()));
    random.fill(head);
    tail.fill(0);
}

/// Finds the share of random bytes with which the configured codec shrinks a full batch by `ratio`.
pub fn calibrate(sizes: &ValueSizes, ratio: f64, settings: &Settings) -> Result<f64, Failure> {
    let refuse = |why: String| Failure::usage(why).about("--compression-ratio");
    if settings.compression == Compression::None {
        return Err(refuse("it needs a codec: add --compression".into()));
    }
    let mut compressor = Compressor::new(settings.compression, settings.compression_level)?;
    let mut achieved = |random_share| {
        let batch = sample(sizes, random_share, settings.batch_size.min(MAX_SAMPLE));
        batch.len() as f64 / compressor.compress(&[batch.into()]).len() as f64
    };
    let highest = achieved(0.0);
    if highest < ratio {
        return Err(refuse(format!("this codec shrinks such records by {highest:.1} at most")));
    }
    let (mut less, mut more) = (0.0, 1.0);
    for _ in 0..12 {
        let middle = (less + more) / 2.0;
        if achieved(middle) > ratio { less = middle } else { more = middle }
    }
    Ok(less)
}

/// Values between stand-ins for the bytes that frame each record, which compress badly.
fn sample(sizes: &ValueSizes, random_share: f64, size: usize) -> Vec<u8> {
    let (mut batch, mut random, mut offset) = (Vec::new(), Rng::with_seed(0), 0u16);
    while batch.len() < size {
        let length = sizes.draw(&mut random).min(MAX_SAMPLE);
        let ([size_0, size_1], [offset_0, offset_1]) =
            ((length as u16).to_le_bytes(), offset.to_le_bytes());
        batch.extend([0, size_0, size_1, 0, 0, offset_0, offset_1, 1, size_0, size_1]);
        let start = batch.len();
        batch.resize(start + length, 0);
        fill(&mut batch[start..], random_share, &mut random);
        offset = offset.wrapping_add(1);
    }
    batch
}
