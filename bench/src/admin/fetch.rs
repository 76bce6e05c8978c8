//! The Fetch request and its reply.

use bytes::Bytes;
use kring_engine::protocol::{Code, Reader, Writer};
use kring_engine::{Error, ErrorKind};

use super::common::{read_by_topic, write_by_topic};
use super::request::RequestType;

pub const FETCH: RequestType =
    RequestType { name: "Fetch", key: 1, versions: 5..=12, flexible_from: 12 };

/// The versions that brought KIP-227 and KIP-392.
const SESSIONS_FROM: i16 = 7;
const RACKS_FROM: i16 = 11;

const OFFSET_OUT_OF_RANGE: Code = Code(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Isolation {
    ReadUncommitted = 0,
    ReadCommitted = 1,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FetchSettings {
    pub isolation: Isolation,
    pub max_wait_ms: i32,
    pub min_bytes: i32,
    pub max_bytes: i32,
    pub partition_bytes: i32,
}

/// Java's, but for the isolation.
impl Default for FetchSettings {
    fn default() -> Self {
        Self {
            isolation: Isolation::ReadCommitted,
            max_wait_ms: 500,
            min_bytes: 1,
            // At this limit, kfake leaves the aborted transactions out of its reply, so the
            // partition's must be met first.
            max_bytes: 50 << 20,
            partition_bytes: 1 << 20,
        }
    }
}

/// A broker remembers a session's partitions, so that later requests list only changes (KIP-227).
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Session {
    /// Zero for none.
    pub id: i32,
    /// Zero to start a session, in place of any with this id.
    pub epoch: i32,
}

impl Session {
    /// Ends the session, and starts no other.
    pub fn closed(self) -> Self {
        Self { epoch: -1, ..self }
    }

    /// For the request after this one, whose reply had this id.
    pub fn next(self, id: i32) -> Self {
        Self { id, epoch: if id == 0 { 0 } else { self.epoch.checked_add(1).unwrap_or(1) } }
    }
}

pub struct FetchRequest<'a> {
    pub settings: &'a FetchSettings,
    pub session: Session,
    /// The topic, and the partition's number and offset.
    pub partitions: &'a [(&'a str, (u32, i64))],
}

impl FetchRequest<'_> {
    /// Writes all but the closing tags.
    pub fn encode(&self, version: i16, w: &mut Writer) {
        let Self { settings, session, partitions } = self;
        w.i32(-1); // not a replica
        w.i32(settings.max_wait_ms);
        w.i32(settings.min_bytes);
        w.i32(settings.max_bytes);
        w.i8(settings.isolation as i8);
        if version >= SESSIONS_FROM {
            w.i32(session.id);
            w.i32(session.epoch);
        }
        write_by_topic(w, partitions, |w, &(partition, offset)| {
            w.i32(partition as i32);
            if version >= 9 {
                w.i32(-1); // any leader epoch
            }
            w.i64(offset);
            if version >= 12 {
                w.i32(-1); // no epoch last fetched
            }
            w.i64(-1); // no log of our own
            w.i32(settings.partition_bytes);
        });
        if version >= SESSIONS_FROM {
            w.count(0); // forgotten topics
        }
        if version >= RACKS_FROM {
            w.string("");
        }
    }
}

pub struct FetchReply<'a> {
    pub throttle_ms: i32,
    /// An error here is about the session.
    pub code: Code,
    pub session_id: i32,
    pub partitions: Vec<(&'a str, u32, Fetched)>,
}

/// What a reply has of one partition.
pub struct Fetched {
    code: Code,
    high_watermark: i64,
    last_stable: i64,
    /// Record batches. The last may be cut short.
    pub(super) batches: Bytes,
    /// The producer id and first offset of each aborted transaction that overlaps them.
    pub(super) aborted: Vec<(i64, i64)>,
}

impl Fetched {
    pub fn check(&self, topic: &str, partition: u32, offset: i64) -> Result<(), Error> {
        let context = format_args!("cannot read {topic}-{partition} at offset {offset}");
        match self.code {
            Code::NONE => Ok(()),
            OFFSET_OUT_OF_RANGE => {
                let message = format!("{context}: it is gone, by retention or by truncation");
                Err(Error::new(ErrorKind::Protocol, message))
            }
            code => Err(code.error(context)),
        }
    }

    /// Where the records that can be read end.
    pub fn visible_end(&self, isolation: Isolation) -> i64 {
        match isolation {
            Isolation::ReadCommitted if self.last_stable >= 0 => self.last_stable,
            _ => self.high_watermark,
        }
    }
}

/// `r` reads from within `frame`.
pub fn decode_fetch<'a>(
    version: i16,
    frame: &Bytes,
    r: &mut Reader<'a>,
) -> Result<FetchReply<'a>, Error> {
    let throttle_ms = r.i32()?;
    let (code, session_id) =
        if version >= SESSIONS_FROM { (r.code()?, r.i32()?) } else { (Code::NONE, 0) };
    let mut partitions = Vec::new();
    read_by_topic(r, |r, topic, partition| {
        let code = r.code()?;
        let (high_watermark, last_stable, _log_start) = (r.i64()?, r.i64()?, r.i64()?);
        let aborted = r.array(|r| {
            let transaction = (r.i64()?, r.i64()?);
            r.skip_tags().map(|()| transaction)
        })?;
        if version >= RACKS_FROM {
            let _preferred_replica = r.i32()?;
        }
        let batches = frame.slice_ref(r.nullable_bytes()?.unwrap_or_default());
        let fetched = Fetched { code, high_watermark, last_stable, batches, aborted };
        partitions.push((topic, partition, fetched));
        Ok(())
    })?;
    Ok(FetchReply { throttle_ms, code, session_id, partitions })
}
