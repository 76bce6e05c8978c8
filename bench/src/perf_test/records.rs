//! The keys and values that kafka-producer-perf-test would send.

use std::path::Path;

use fastrand::Rng;
use regex_lite::Regex;

use super::args::{KeyDistribution, PerfTestArgs};
use crate::exit::Failure;
use crate::load::{Payloads, letters, lines};
use crate::output::print;

pub struct Records {
    keys: Option<(KeyDistribution, u64)>,
    values: Values,
    random: Rng,
}

enum Values {
    Letters(Vec<u8>),
    Picked(Payloads),
    Counted(String),
}

impl Records {
    pub fn new(args: &PerfTestArgs, largest: usize) -> Result<Self, Failure> {
        let values = match (args.record_size, &args.payload_file) {
            (Some(size), _) if size > largest => {
                let message = format!("--record-size is above max.request.size, {largest}");
                return Err(Failure::usage(message));
            }
            (Some(size), _) => Values::Letters(vec![0; size]),
            (_, Some(path)) => {
                let payloads = read(path, args.payload_delimiter.as_ref()).map_err(|why| {
                    Failure::usage(format!("--payload-file {}: {why}", path.display()))
                })?;
                let path = std::path::absolute(path).unwrap_or_else(|_| path.clone());
                print(format_args!("Reading payloads from: {}\n", path.display()))?;
                print(format_args!("Number of messages read: {}\n", payloads.count()))?;
                Values::Picked(payloads)
            }
            _ => Values::Counted(String::new()),
        };
        let keys = args.record_key_range.map(|range| (args.key_distribution, range));
        Ok(Self { keys, values, random: Rng::with_seed(args.random_seed as u64) })
    }

    pub fn key(&mut self, index: u64) -> Option<String> {
        let key = match self.keys? {
            (KeyDistribution::Random, range) => self.random.u64(..range),
            (_, range) => index % range,
        };
        Some(key.to_string())
    }

    pub fn value(&mut self, index: u64) -> &[u8] {
        match &mut self.values {
            Values::Letters(value) => {
                letters(value, &mut self.random);
                value
            }
            Values::Picked(values) => values.get(self.random.usize(..values.count()) as u64),
            Values::Counted(value) => {
                *value = index.to_string();
                value.as_bytes()
            }
        }
    }
}

fn read(path: &Path, delimiter: Option<&Regex>) -> Result<Payloads, String> {
    let mut bytes = lines::read(path)?;
    let payloads =
        match delimiter {
            None => lines::check_is_text(&mut bytes).map(|()| Payloads::of_lines(bytes))?,
            Some(delimiter) => {
                let text = str::from_utf8(&bytes).map_err(|error| {
 let line = lines::split(&bytes[..=error.valid_up_to()]).count();
 format!("line {line} is not UTF-8, which --payload-delimiter needs; save it as UTF-8")
})?;
                Payloads::of(delimiter.split(text).map(str::as_bytes))
            }
        };
    payloads.ok_or("it has no payloads".into())
}
