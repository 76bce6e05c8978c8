//! What a load's records hold, built before the load so that sending costs nothing to generate.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use kring::Record;
use kring_engine::Settings;
use kring_engine::record::encoding::SHARE_FROM;

use super::args::{LoadArgs, name_of};
use super::compressible;
use super::keys::{Key, Keys};
use super::payload::{Content, PayloadKind, Payloads};
use super::samples::{OWN_HEADERS, Pool, Sample, Samples};
use super::sizes::ValueSizes;
use super::sources::Sources;
use crate::exit::Failure;

/// Each has a pool of values.
const MAX_TOPIC_SIZES: usize = 100;

/// The records as the flags describe them.
#[derive(Clone)]
pub struct RecordSpec {
    /// If there are any, nothing is generated.
    samples: Option<Samples>,
    /// The default, and then those of `--topic-record-size`.
    generated: Vec<(ValueSizes, Content)>,
    /// For each topic, its place in `generated`.
    pool_of_topic: Vec<u8>,
    headers: Vec<(String, String)>,
    pub keys: Keys,
    uses_sample_keys: bool,
    pub seed: u64,
}

impl RecordSpec {
    pub fn new(
        args: &LoadArgs,
        sources: &Sources,
        topics: &[String],
        settings: &Settings,
    ) -> Result<Self, Failure> {
        let (records, workload) = (&args.records, sources.workload.as_ref());
        let mut all_sizes = vec![
            (records.record_size.clone())
                .or(workload.map(|it| ValueSizes::exactly(it.message_size)))
                .unwrap_or_default(),
        ];
        let mut pool_of_topic = vec![0; topics.len()];
        for (name, sizes) in &args.topics.topic_record_size {
            let refuse = |why: String| Err(Failure::usage(why).about("--topic-record-size"));
            let Some(topic) = topics.iter().position(|topic| topic == name) else {
                return refuse(format!("{name:?} is not one of the load's topics"));
            };
            let known = all_sizes.iter().skip(1).position(|known| known == sizes);
            let pool = known.map_or(all_sizes.len(), |place| place + 1);
            if pool_of_topic[topic] != 0 {
                return refuse(format!("{name:?} is named twice"));
            } else if pool > MAX_TOPIC_SIZES {
                return refuse(format!("at most {MAX_TOPIC_SIZES} different sizes"));
            }
            all_sizes.extend(known.is_none().then(|| sizes.clone()));
            pool_of_topic[topic] = pool as u8;
        }
        let with_content = |sizes: ValueSizes| {
            let content = match (records.compression_ratio, records.payload) {
                (Some(ratio), _) => {
                    let random_share = compressible::calibrate(&sizes, ratio, settings)?;
                    Content::Compressible { ratio, random_share }
                }
                (_, Some(kind)) => Content::Kind(kind),
                _ => (workload.and_then(|it| it.randomized))
                    .unwrap_or(Content::Kind(PayloadKind::Letters)),
            };
            Ok((sizes, content))
        };
        // A sweep's size replaces a workload's one payload.
        let samples = sources.samples.clone().filter(|_| records.record_size.is_none());
        let has_sample_keys = matches!(samples.as_ref().map(|it| &*it.pool),
            Some(Pool::Records(all)) if all.iter().any(|sample| sample.key.is_some()));
        let uses_sample_keys = has_sample_keys && records.keys.is_none();
        let workload_keys = workload.map(|it| it.keys).filter(|_| !uses_sample_keys);
        Ok(Self {
            samples,
            generated: all_sizes.into_iter().map(with_content).collect::<Result<_, Failure>>()?,
            pool_of_topic,
            headers: (1..).zip(&records.header).map(header).collect::<Result<_, _>>()?,
            keys: records.keys.or(workload_keys).unwrap_or(Keys::None),
            uses_sample_keys,
            seed: records.seed,
        })
    }

    pub fn is_keyed(&self) -> bool {
        self.keys != Keys::None || self.uses_sample_keys
    }

    /// The size of the largest record without what flags add, and what asks for it.
    pub fn largest(&self) -> (usize, String) {
        if let Some(Samples { origin: (flag, name), largest: (size, place), .. }) = &self.samples {
            return (*size, format!("--{flag} {name}: {place}"));
        }
        let sizes = self.generated.iter().map(|(sizes, _)| sizes.largest()).enumerate();
        let (pool, size) = sizes.max_by_key(|&(_, size)| size).unwrap_or_default();
        (size, if pool == 0 { "--record-size" } else { "--topic-record-size" }.into())
    }

    /// The most that `--keys` and `--header` add to a record.
    pub fn added_bytes(&self) -> usize {
        self.header_bytes() + if self.keys == Keys::None { 0 } else { Key::MAX_LEN }
    }

    fn header_bytes(&self) -> usize {
        self.headers.iter().map(|(name, value)| name.len() + value.len()).sum()
    }

    /// Generates no more than `needed` values of each size.
    pub fn build(&self, needed: u64, settings: &Settings) -> Contents {
        let generate = |shape| {
            let random = Rng::with_seed(self.seed);
            Pool::Values(Payloads::generate(shape, needed, settings.batch_size, random)).into()
        };
        let pools = match &self.samples {
            Some(samples) => vec![samples.pool.clone()],
            None => self.generated.iter().map(generate).collect(),
        };
        Contents { pools, header_bytes: self.header_bytes(), spec: self.clone() }
    }

    pub fn describe(&self, topics: &[String], all: &mut BTreeMap<String, String>) {
        let mut put = |key: &str, value: String| all.insert(key.into(), value);
        let (sizes, content) = &self.generated[0];
        if let Some(Samples { origin: (flag, name), .. }) = &self.samples {
            put(flag, name.clone());
        } else {
            put("record-size", sizes.to_string());
            match *content {
                Content::Kind(kind) => put("payload", name_of(&kind)),
                Content::Compressible { ratio, .. } => put("compression-ratio", ratio.to_string()),
                Content::PartlyRandom { random_share, count } => {
                    put("payload", format!("{count} values, {random_share} of each random"))
                }
            };
        }
        for (topic, &pool) in topics.iter().zip(&self.pool_of_topic).filter(|it| *it.1 > 0) {
            put(
                &format!("topic-record-size {topic}"),
                self.generated[usize::from(pool)].0.to_string(),
            );
        }
        // A header's value may be a token.
        let header = |(name, value): &(String, String)| format!("{name} ({} B)", value.len());
        if !self.headers.is_empty() {
            put("header", Vec::from_iter(self.headers.iter().map(header)).join(", "));
        }
        put("keys", if self.uses_sample_keys { "samples".into() } else { self.keys.to_string() });
        put("seed", self.seed.to_string());
    }
}

/// Errors do not quote it, since it may be a token.
fn header((number, text): (u32, &String)) -> Result<(String, String), Failure> {
    let refuse = |why| Err(Failure::usage(format!("--header number {number} {why}")));
    match text.split_once('=').filter(|(name, _)| !name.is_empty() && !name.contains(": ")) {
        None => refuse("is not NAME=VALUE"),
        Some((name, _)) if OWN_HEADERS.contains(&name) => {
            refuse("has a name that kring-bench uses")
        }
        Some((name, value)) => Ok((name.into(), value.into())),
    }
}

pub struct Contents {
    spec: RecordSpec,
    pools: Vec<Arc<Pool>>,
    header_bytes: usize,
}

impl Contents {
    /// Gives the record the value and headers for this place in the load. Tells their size, and the
    /// key that goes with them.
    #[inline]
    pub fn fill<'a>(
        &'a self,
        (topic, place): (usize, u64),
        record: Record<'a>,
    ) -> (Record<'a>, usize, Option<&'a [u8]>) {
        let (mut record, size, key) = match self.pool(topic) {
            Pool::Values(values) => {
                let (record, size) = values.attach(place, record);
                (record, size, None)
            }
            Pool::Records(samples) => {
                let sample = &samples[(place % samples.len() as u64) as usize];
                let key = sample.key.as_deref();
                let size = sample.size() - key.map_or(0, <[u8]>::len);
                (attach(sample, record), size, key.filter(|_| self.spec.uses_sample_keys))
            }
        };
        for (name, value) in &self.spec.headers {
            record = record.header(name, value);
        }
        (record, size + self.header_bytes, key)
    }

    #[inline]
    fn pool(&self, topic: usize) -> &Pool {
        &self.pools[usize::from(self.spec.pool_of_topic[topic])]
    }

    /// How many records a topic gets before they repeat.
    pub fn count(&self, topic: usize) -> usize {
        match self.pool(topic) {
            Pool::Values(values) => values.count(),
            Pool::Records(samples) => samples.len(),
        }
    }

    /// Those records, each once, with the keys and headers that they are sent with.
    pub fn distinct(&self, topic: usize) -> impl Iterator<Item = Sample> {
        let mut random = Rng::with_seed(self.spec.seed);
        (0..self.count(topic)).map(move |place| {
            let mut sample = match self.pool(topic) {
                Pool::Values(values) => {
                    Sample { value: Some(values.shared(place as u64)), ..Sample::default() }
                }
                Pool::Records(samples) => samples[place].clone(),
            };
            if !self.spec.uses_sample_keys {
                let key = self.spec.keys.draw(place as u64, &mut random);
                sample.key = key.map(|key| key.bytes().to_vec().into());
            }
            let added = self.spec.headers.iter().cloned();
            sample.headers.extend(added.map(|(name, value)| (name, Some(value.into()))));
            sample
        })
    }

    /// For each topic, of keys, values and headers.
    pub fn mean_sizes(&self) -> Vec<f64> {
        let mut of_pool = BTreeMap::new();
        let mean = |topic| {
            self.distinct(topic).map(|it| it.size() as f64).sum::<f64>() / self.count(topic) as f64
        };
        let pools = self.spec.pool_of_topic.iter().enumerate();
        pools.map(|(topic, pool)| *of_pool.entry(pool).or_insert_with(|| mean(topic))).collect()
    }
}

fn attach<'a>(sample: &'a Sample, record: Record<'a>) -> Record<'a> {
    let record = match &sample.value {
        Some(value) if value.len() >= SHARE_FROM => record.value_bytes(value.clone()),
        Some(value) => record.value(value),
        None => record,
    };
    sample.headers.iter().fold(record, |record, (name, value)| match value {
        Some(value) => record.header(name, value),
        None => record.null_header(name),
    })
}
