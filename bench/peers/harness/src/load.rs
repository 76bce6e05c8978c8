//! The command line, and the records that it describes.

use std::time::Duration;

use pico_args::Arguments;

use crate::error::Result;

pub const TXN_RECORDS: usize = 10;
pub const TXN_PARTITIONS: usize = 6;

const KEYS: usize = 1 << 16;
const KEY_SIZE: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// As fast as the bound on outstanding records allows.
    Flat,
    /// Each record waits for the acknowledgement of the last.
    Single,
    /// At a fixed rate, timed from the planned send time.
    Paced,
    /// Small transactions, back to back.
    Txn,
}

pub struct Load {
    pub bootstrap: String,
    pub topic: String,
    pub mode: Mode,
    pub size: usize,
    pub compression: String,
    pub linger: Duration,
    pub batch: usize,
    pub outstanding: usize,
    /// A PEM file of trusted certificates, which turns TLS on.
    pub ca: Option<String>,
    pub(crate) rate: u32,
    pub(crate) warmup: Duration,
    pub(crate) seconds: Duration,
    keys: &'static [[u8; KEY_SIZE]; KEYS],
    values: Vec<&'static [u8]>,
}

impl Load {
    /// Takes the common flags, and refuses any that neither it nor the driver took.
    pub fn parse(mut args: Arguments) -> Result<Self> {
        let path: String = args.value_from_str("--payload")?;
        let size = args.opt_value_from_str("--size")?.unwrap_or(100);
        let payload: &'static [u8] = std::fs::read(&path)?.leak();
        let (keys, text) = payload
            .split_at_checked(KEYS * KEY_SIZE)
            .filter(|(_, text)| (1..=text.len()).contains(&size))
            .ok_or_else(|| format!("{path} holds no value of {size} bytes"))?;
        let mut seconds = |flag| -> Result<Duration> {
            Ok(Duration::try_from_secs_f64(args.opt_value_from_str(flag)?.unwrap_or(1.0))?)
        };
        let load = Self {
            warmup: seconds("--warmup")?,
            seconds: seconds("--seconds")?,
            bootstrap: args.value_from_str("--bootstrap")?,
            topic: args.value_from_str("--topic")?,
            mode: args.value_from_fn("--mode", parse_mode)?,
            size,
            compression: args.opt_value_from_str("--compression")?.unwrap_or("none".into()),
            linger: Duration::from_micros(args.opt_value_from_str("--linger-us")?.unwrap_or(0)),
            batch: args.opt_value_from_str("--batch")?.unwrap_or(256 << 10),
            outstanding: args.opt_value_from_str("--outstanding")?.unwrap_or(50_000),
            ca: args.opt_value_from_str("--ca")?,
            rate: args.opt_value_from_str("--rate")?.unwrap_or(10_000),
            keys: keys.as_chunks().0.try_into()?,
            values: text.chunks_exact(size).collect(),
        };
        match args.finish().first() {
            Some(extra) => Err(format!("unknown argument {extra:?}").into()),
            None => Ok(load),
        }
    }

    #[inline]
    pub fn key(&self, index: usize) -> &'static [u8] {
        &self.keys[index % KEYS]
    }

    #[inline]
    pub fn value(&self, index: usize) -> &'static [u8] {
        self.values[index % self.values.len()]
    }

    /// The names that `--topics` stands for.
    pub fn topics(&self, count: usize) -> Vec<String> {
        match count {
            1 => vec![self.topic.clone()],
            _ => (0..count).map(|number| format!("{}-{number}", self.topic)).collect(),
        }
    }

    /// An id that no other running driver has.
    pub fn transactional_id(&self) -> String {
        format!("compare-{}", std::process::id())
    }
}

fn parse_mode(name: &str) -> Result<Mode> {
    match name {
        "flat" => Ok(Mode::Flat),
        "single" => Ok(Mode::Single),
        "paced" => Ok(Mode::Paced),
        "txn" => Ok(Mode::Txn),
        _ => Err("the modes are flat, single, paced and txn".into()),
    }
}
