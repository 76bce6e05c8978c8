//! Reading one partition, as a `read_committed` consumer does.

use bytes::Bytes;
use kring_engine::protocol::{Code, Reader};
use kring_engine::{Address, Error, ErrorKind};

use super::client::{Admin, Reply, RequestType};
use super::reply::{check_code, expect_one};

pub const FETCH: RequestType =
    RequestType { name: "Fetch", key: 1, versions: 5..=12, flexible_from: 12 };
const LIST_OFFSETS: RequestType =
    RequestType { name: "ListOffsets", key: 2, versions: 2..=6, flexible_from: 6 };

/// The versions of Fetch that brought KIP-227 and KIP-392.
const SESSIONS_FROM: i16 = 7;
const RACKS_FROM: i16 = 11;

const OFFSET_OUT_OF_RANGE: Code = Code(1);
const FETCH_BYTES: i32 = 1 << 20;
/// Java's default. The partition's limit must be met first: at this one, kfake leaves the aborted
/// transactions out of its reply.
const REPLY_BYTES: i32 = 50 << 20;
const FETCH_WAIT_MS: i32 = 100;

pub struct Fetched {
    /// Record batches. The last may be cut short.
    pub batches: Bytes,
    /// The producer id and first offset of each aborted transaction that overlaps them.
    pub aborted: Vec<(i64, i64)>,
}

impl Admin {
    /// The high watermark.
    pub fn end_offset(&mut self, topic: &str, partition: u32) -> Result<i64, Error> {
        self.with_retries(|admin| {
            let leader = admin.leader(topic, partition)?;
            let reply = admin.call(&leader, LIST_OFFSETS, |version, w| {
                w.i32(-1); // not a replica
                w.i8(0); // read_uncommitted
                w.count(1);
                w.string(topic);
                w.count(1);
                w.i32(partition as i32);
                if version >= 4 {
                    w.i32(-1); // any leader epoch
                }
                w.i64(-1); // the latest offset
                w.no_tags();
                w.no_tags();
            })?;
            let r = &mut reply.reader();
            let _throttle = r.i32()?;
            check_code(
                enter_partition(r)?,
                format_args!("cannot find the end of {topic}-{partition}"),
            )?;
            let _timestamp = r.i64()?;
            r.i64()
        })
    }

    /// Gives no batches while an open transaction blocks the offset.
    pub fn fetch(&mut self, topic: &str, partition: u32, offset: i64) -> Result<Fetched, Error> {
        self.with_retries(|admin| {
            let leader = admin.leader(topic, partition)?;
            let reply = admin.call(&leader, FETCH, |version, w| {
                w.i32(-1); // not a replica
                w.i32(FETCH_WAIT_MS);
                w.i32(1); // least bytes
                w.i32(REPLY_BYTES);
                w.i8(1); // read_committed
                if version >= SESSIONS_FROM {
                    w.i32(0); // no session
                    w.i32(-1); // nor its epoch
                }
                w.count(1);
                w.string(topic);
                w.count(1);
                w.i32(partition as i32);
                if version >= 9 {
                    w.i32(-1); // any leader epoch
                }
                w.i64(offset);
                if version >= 12 {
                    w.i32(-1); // no epoch last fetched
                }
                w.i64(-1); // no log of our own
                w.i32(FETCH_BYTES);
                w.no_tags();
                w.no_tags();
                if version >= SESSIONS_FROM {
                    w.count(0); // forgotten topics
                }
                if version >= RACKS_FROM {
                    w.string("");
                }
            })?;
            decode_fetch(&reply, &format!("cannot read {topic}-{partition} at offset {offset}"))
        })
    }

    fn leader(&mut self, topic: &str, partition: u32) -> Result<Address, Error> {
        let metadata =
            match self.metadata.take().filter(|metadata| metadata.topics[0].name == topic) {
                Some(metadata) => metadata,
                None => self.describe_once(&[topic.to_owned()])?,
            };
        let leader = metadata.topics[0].leaders.get(partition as usize).copied().flatten();
        let address = self.metadata.insert(metadata).address(leader);
        address.ok_or_else(|| Code::LEADER_NOT_AVAILABLE.error(format_args!("{topic}-{partition}")))
    }
}

fn decode_fetch(reply: &Reply, context: &str) -> Result<Fetched, Error> {
    let r = &mut reply.reader();
    let _throttle = r.i32()?;
    if reply.version >= SESSIONS_FROM {
        check_code(r.code()?, context)?;
        let _session = r.i32()?;
    }
    match enter_partition(r)? {
        OFFSET_OUT_OF_RANGE => {
            let message = format!("{context}: it is gone, by retention or by truncation");
            return Err(Error::new(ErrorKind::Protocol, message));
        }
        code => check_code(code, context)?,
    }
    let (_high_watermark, _last_stable, _log_start) = (r.i64()?, r.i64()?, r.i64()?);
    let aborted = r.array(|r| {
        let transaction = (r.i64()?, r.i64()?);
        r.skip_tags().map(|()| transaction)
    })?;
    if reply.version >= RACKS_FROM {
        let _preferred_replica = r.i32()?;
    }
    Ok(Fetched { batches: reply.body.slice_ref(r.nullable_bytes()?.unwrap_or_default()), aborted })
}

/// Reads up to the error code of the one partition of the one topic.
fn enter_partition(r: &mut Reader<'_>) -> Result<Code, Error> {
    expect_one(r)?;
    let _topic = r.string()?;
    expect_one(r)?;
    let _partition = r.i32()?;
    r.code()
}
