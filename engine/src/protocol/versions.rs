//! ApiVersions: what a broker speaks, and which version to use with it.

use std::ops::RangeInclusive;

use super::{ApiKey, Code, Reader, Request, Writer};
use crate::{Error, ErrorKind, Result};

/// From this version on, EndTxn and TxnOffsetCommit mean transaction protocol V2 (KIP-890).
pub const V2_FROM: i16 = 5;

const FEATURES_EPOCH_TAG: u32 = 1;
const FINALIZED_FEATURES_TAG: u32 = 2;

/// Brokers take only ASCII letters and digits here, with `.` and `-` between them (KIP-511).
#[derive(Clone, Copy, Debug)]
pub struct ApiVersions<'a> {
    pub software_name: &'a str,
    pub software_version: &'a str,
}

impl Request for ApiVersions<'_> {
    const KEY: ApiKey = ApiKey::ApiVersions;
    const VERSIONS: RangeInclusive<i16> = 0..=4;
    type Reply = ApiVersionsReply;

    fn encode(&self, version: i16, writer: &mut Writer) {
        if version >= 3 {
            writer.string(self.software_name);
            writer.string(self.software_version);
        }
    }

    fn decode(version: i16, reader: &mut Reader<'_>) -> Result<Self::Reply> {
        let code = reader.code()?;
        // A broker that does not know our version answers in the layout of version 0.
        let version = if code == Code::UNSUPPORTED_VERSION { 0 } else { version };
        reader.set_flexible(ApiKey::ApiVersions.is_flexible(version));
        let ranges = reader.array(|reader| {
            let range = (reader.i16()?, reader.i16()?, reader.i16()?);
            reader.skip_tags()?;
            Ok(range)
        })?;
        if version >= 1 {
            reader.throttle_time()?;
        }
        let mut versions = Versions { ranges, ..Versions::default() };
        reader.tags(|tag, reader| {
            match tag {
                FEATURES_EPOCH_TAG => versions.features_epoch = reader.i64()?,
                FINALIZED_FEATURES_TAG => versions.transaction_level = transaction_level(reader)?,
                _ => {}
            }
            Ok(())
        })?;
        Ok(ApiVersionsReply { code, versions })
    }
}

/// With [`Code::UNSUPPORTED_VERSION`], `versions` holds at most the range of ApiVersions itself:
/// ask again at the top of it, or at version 0 if it is missing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApiVersionsReply {
    pub code: Code,
    pub versions: Versions,
}

fn transaction_level(features: &mut Reader<'_>) -> Result<i16> {
    let mut level = 0;
    for _ in 0..features.count()? {
        let (name, max_level, _min_level) = (features.string()?, features.i16()?, features.i16()?);
        features.skip_tags()?;
        if name == "transaction.version" {
            level = max_level;
        }
    }
    Ok(level)
}

/// What one broker speaks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Versions {
    /// The key of each API, with its lowest and highest version.
    ranges: Vec<(i16, i16, i16)>,
    /// The reply with the highest epoch has the current features (KIP-584). -1 is unknown.
    pub features_epoch: i64,
    /// The finalized `transaction.version`, or 0. From 2 on, transactions use protocol V2.
    pub transaction_level: i16,
}

impl Default for Versions {
    fn default() -> Self {
        Self { ranges: Vec::new(), features_epoch: -1, transaction_level: 0 }
    }
}

impl Versions {
    /// The lowest and highest version of an API, if the broker has it.
    pub fn range(&self, key: i16) -> Option<(i16, i16)> {
        self.ranges.iter().find(|range| range.0 == key).map(|&(_, min, max)| (min, max))
    }

    /// Whether the broker has this version of an API, or a later one.
    pub fn reaches(&self, key: ApiKey, version: i16) -> bool {
        self.range(key as i16).is_some_and(|(_, newest)| newest >= version)
    }

    /// A broker that lacks any one of transaction protocol V2's requests is spoken to in V1.
    pub fn speaks_v2(&self) -> bool {
        [(ApiKey::Produce, 12), (ApiKey::TxnOffsetCommit, V2_FROM), (ApiKey::EndTxn, V2_FROM)]
            .into_iter()
            .all(|(key, first)| self.reaches(key, first))
    }

    /// The highest of `ours` that the broker speaks too.
    pub fn pick(&self, key: ApiKey, ours: RangeInclusive<i16>) -> Result<i16> {
        let (low, high) = ours.into_inner();
        let problem = match self.range(key as i16) {
            Some((min, max)) if min.max(low) <= max.min(high) => return Ok(max.min(high)),
            Some((min, max)) => {
                let advice =
                    if max < low { "kring needs Kafka 2.1 or later" } else { "upgrade kring" };
                format!("speaks {key:?} v{min} to v{max}, not v{low} to v{high}; {advice}")
            }
            None if key == ApiKey::InitProducerId => format!(
                "does not offer {key:?}, so it has neither idempotence nor transactions; set \
                 enable.idempotence=false to write without them, and accept duplicates"
            ),
            None => format!(
                "does not offer {key:?}; check that this is a broker's listener, not a \
                 controller's, and that the service has the feature"
            ),
        };
        Err(Error::new(ErrorKind::UnsupportedVersion, format!("the broker {problem}")))
    }
}
