//! The messages with which a cluster collects its clients' metrics (KIP-714).

use std::ops::RangeInclusive;
use std::time::Duration;

use super::{ApiKey, Code, Reader, Request, Writer};
use crate::Result;

/// The cluster's name for a client. All zero until it has given one.
pub type ClientInstanceId = [u8; 16];

#[derive(Clone, Copy, Debug)]
pub struct GetTelemetrySubscriptions {
    pub instance: ClientInstanceId,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TelemetrySubscription {
    pub code: Code,
    pub instance: ClientInstanceId,
    pub id: i32,
    pub interval: Duration,
    /// Whether a sum covers only the time since the last push.
    pub wants_deltas: bool,
    /// How the names of the wanted metrics start. `*` stands for all.
    pub prefixes: Vec<String>,
}

impl Request for GetTelemetrySubscriptions {
    const KEY: ApiKey = ApiKey::GetTelemetrySubscriptions;
    const VERSIONS: RangeInclusive<i16> = 0..=0;
    type Reply = TelemetrySubscription;

    fn encode(&self, _: i16, writer: &mut Writer) {
        writer.raw(&self.instance);
    }

    fn decode(_: i16, reader: &mut Reader<'_>) -> Result<Self::Reply> {
        reader.throttle_time()?;
        let (code, instance, id) = (reader.code()?, reader.topic_id()?.0, reader.i32()?);
        let (_codecs, interval, _max_bytes) = (reader.bytes()?, reader.i32()?, reader.i32()?);
        let wants_deltas = reader.bool()?;
        let prefixes = reader.array(|reader| reader.string().map(String::from))?;
        reader.skip_tags()?;
        let interval = Duration::from_millis(interval.max(0) as u64);
        Ok(TelemetrySubscription { code, instance, id, interval, wants_deltas, prefixes })
    }
}

/// It is never compressed, which every broker accepts: ours are a few hundred bytes for each broker.
#[derive(Clone, Copy, Debug)]
pub struct PushTelemetry<'a> {
    pub instance: ClientInstanceId,
    pub subscription: i32,
    pub is_last: bool,
    /// OpenTelemetry's `MetricsData`.
    pub metrics: &'a [u8],
}

impl Request for PushTelemetry<'_> {
    const KEY: ApiKey = ApiKey::PushTelemetry;
    const VERSIONS: RangeInclusive<i16> = 0..=0;
    type Reply = Code;

    fn encode(&self, _: i16, writer: &mut Writer) {
        writer.raw(&self.instance);
        writer.i32(self.subscription);
        writer.bool(self.is_last);
        writer.i8(0);
        writer.bytes(self.metrics);
    }

    fn decode(_: i16, reader: &mut Reader<'_>) -> Result<Self::Reply> {
        reader.throttle_time()?;
        let code = reader.code()?;
        reader.skip_tags()?;
        Ok(code)
    }
}
