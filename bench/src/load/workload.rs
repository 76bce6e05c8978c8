//! A workload file of the OpenMessaging benchmark.

use std::path::{Path, PathBuf};
use std::time::Duration;

use kring_engine::files;

use super::args::{MAX_CLIENTS, MAX_PARTITIONS, MAX_SUBSCRIPTIONS, MAX_TOPICS};
use super::keys::Keys;
use super::payload::{Content, Payloads};
use super::samples::{Pool, Samples};
use super::sizes::MAX_SIZE;
use super::yaml::Fields;

const FIELDS: [&str; 17] = [
    "name",
    "topics",
    "partitionsPerTopic",
    "keyDistributor",
    "messageSize",
    "useRandomizedPayloads",
    "randomBytesRatio",
    "randomizedPayloadPoolSize",
    "payloadFile",
    "subscriptionsPerTopic",
    "producersPerTopic",
    "consumerPerSubscription",
    "producerRate",
    "consumerBacklogSizeGB",
    "backlogDrainRatio",
    "testDurationMinutes",
    "warmupDurationMinutes",
];

/// As many as OpenMessaging draws from.
const KEYS: u64 = 10_000;
/// Its `max-rate` files give this rate, to mean as fast as possible.
const FLAT_OUT: f64 = 1e7;
const MAX_MINUTES: f64 = 1e6;

#[derive(Clone, Copy, PartialEq)]
pub enum WorkloadRate {
    Search,
    Steady(f64),
    FlatOut,
}

pub struct Workload {
    pub name: String,
    pub topics: u32,
    pub partitions: u32,
    pub keys: Keys,
    pub message_size: usize,
    pub randomized: Option<Content>,
    /// Unless values are randomized: the file that holds the one value, and the line that names it.
    pub payload_file: Option<(PathBuf, u64)>,
    pub producers_per_topic: u32,
    pub subscriptions: u32,
    pub consumers_per_topic: u32,
    pub rate: WorkloadRate,
    /// Of all subscriptions together, and the share of it that must drain.
    pub backlog: Option<(f64, f64)>,
    pub duration: Option<Duration>,
    pub warmup: Duration,
}

impl Workload {
    pub fn read(path: &Path) -> Result<Self, String> {
        let fields = Fields::read(path, &FIELDS)?;
        let topics = fields.required_count("topics", 1..=MAX_TOPICS as u32)?;
        let per_topic =
            |name, least| match fields.count(name, least..=MAX_CLIENTS)?.unwrap_or(least) {
                count if count * topics > MAX_CLIENTS => {
                    Err(fields.refuse(name, format_args!("times topics is above {MAX_CLIENTS}")))
                }
                count => Ok(count),
            };
        let minutes = |name| {
            let minutes = fields.number(name, 0.0..=MAX_MINUTES);
            minutes.map(|it| it.map(|minutes| Duration::from_secs_f64(minutes * 60.0)))
        };
        let consumers_per_topic = per_topic("consumerPerSubscription", 0)?;
        let subscriptions = fields.count("subscriptionsPerTopic", 0..=MAX_SUBSCRIPTIONS)?;
        let randomized = randomized(&fields)?;
        let payload_file = fields.text("payloadFile")?.filter(|_| randomized.is_none());
        let backlog = fields.number("consumerBacklogSizeGB", 0.0..=1e6)?.filter(|&size| size > 0.0);
        let drain_share = fields.number("backlogDrainRatio", 0.0..=1.0)?.unwrap_or(1.0);
        let workload = Self {
            name: fields.text("name").ok().flatten().unwrap_or_default(),
            topics,
            partitions: fields.required_count("partitionsPerTopic", 1..=MAX_PARTITIONS)?,
            keys: match fields.text("keyDistributor")?.as_deref() {
                None | Some("NO_KEY") => Keys::None,
                Some("KEY_ROUND_ROBIN") => Keys::Cycle(KEYS),
                Some("RANDOM_NANO") => Keys::Uniform(KEYS),
                Some(_) => {
                    let why = "must be NO_KEY, KEY_ROUND_ROBIN or RANDOM_NANO";
                    return Err(fields.refuse("keyDistributor", why));
                }
            },
            message_size: fields.required_count("messageSize", 1..=MAX_SIZE as u32)? as usize,
            randomized,
            payload_file: payload_file
                .map(|file| (locate(&file, path), fields.line("payloadFile"))),
            producers_per_topic: per_topic("producersPerTopic", 1)?,
            subscriptions: subscriptions.filter(|_| consumers_per_topic > 0).unwrap_or(0),
            consumers_per_topic,
            rate: match fields.count("producerRate", 0..=1_000_000_000)?.map(f64::from) {
                None | Some(0.0) => WorkloadRate::Search,
                Some(FLAT_OUT) => WorkloadRate::FlatOut,
                Some(rate) => WorkloadRate::Steady(rate),
            },
            backlog: backlog.map(|gib| (gib * f64::from(1 << 30), drain_share)),
            duration: minutes("testDurationMinutes")?.filter(|time| !time.is_zero()),
            warmup: minutes("warmupDurationMinutes")?.unwrap_or(Duration::from_secs(60)),
        };
        if workload.backlog.is_some() && workload.subscriptions == 0 {
            return Err(
                fields.refuse("consumerBacklogSizeGB", "needs a subscription and a consumer")
            );
        }
        Ok(workload)
    }

    /// The whole of `payloadFile` is one value, whatever its bytes.
    pub fn payload(&self) -> Result<Option<Samples>, String> {
        let Some((path, line)) = &self.payload_file else { return Ok(None) };
        let refuse = |why: String| format!("line {line}: payloadFile {}: {why}", path.display());
        let bytes = files::read(path, MAX_SIZE >> 20).map_err(|error| refuse(error.to_string()))?;
        let (size, expected) = (bytes.len(), self.message_size);
        let value = Payloads::of([&bytes[..]].into_iter()).filter(|_| size == expected);
        let value = value.ok_or_else(|| {
            refuse(format!(
                "it has {size} bytes, any line ending included, but messageSize is {expected}"
            ))
        })?;
        // Workers on other hosts must describe it alike.
        let name = path.file_name().unwrap_or_default().display().to_string();
        Ok(Some(Samples {
            origin: ("payload-file", name),
            pool: Pool::Values(value).into(),
            largest: (size, "its value".into()),
        }))
    }
}

fn randomized(fields: &Fields) -> Result<Option<Content>, String> {
    match fields.text("useRandomizedPayloads")?.map(|text| text.to_lowercase()).as_deref() {
        None | Some("false") => Ok(None),
        Some("true") => Ok(Some(Content::PartlyRandom {
            random_share: fields.number("randomBytesRatio", 0.0..=1.0)?.unwrap_or(0.0),
            count: fields.required_count("randomizedPayloadPoolSize", 1..=1_000_000)?.into(),
        })),
        Some(_) => Err(fields.refuse("useRandomizedPayloads", "must be true or false")),
    }
}

/// OpenMessaging looks from the current folder, which in its own tree is above the workload's.
fn locate(file: &str, workload: &Path) -> PathBuf {
    let folder = workload.parent().unwrap_or(workload);
    let places = [PathBuf::from(file), folder.join(file), folder.join("..").join(file)];
    places.into_iter().find(|place| place.exists()).unwrap_or_else(|| file.into())
}
