//! `--verify`: reads a load back and compares it with what was sent.

mod checker;

use std::thread::sleep;
use std::time::{Duration, Instant};

use kring_engine::{Error, ErrorKind};

use crate::admin::{Admin, ClusterMetadata, LogEnd, RETRY_TIMEOUT, StoredRecord, scan};
use crate::result::Verification;
use checker::{Checker, HighestSerials};
pub use checker::{HEADER, RecordId, SentLog};

/// With acks=1, records become readable some time after they are acknowledged.
const MAX_PASSES: u32 = 4;
const PASS_INTERVAL: Duration = Duration::from_millis(500);

/// Remembers where each partition ended before the load, so that older data is not read.
pub struct Verifier<'a> {
    metadata: &'a ClusterMetadata,
    cursors: Vec<PartitionCursor>,
}

struct PartitionCursor {
    topic: String,
    partition: u32,
    offset: i64,
    highest: HighestSerials,
}

impl<'a> Verifier<'a> {
    pub fn new(admin: &mut Admin, metadata: &'a ClusterMetadata) -> Result<Self, Error> {
        let offsets = admin.offsets(metadata, LogEnd::HighWatermark)?;
        let cursors = metadata.partitions().zip(offsets).map(|((topic, partition), offset)| {
            let topic = metadata.topics[topic].name.clone();
            PartitionCursor { topic, partition, offset, highest: HighestSerials::default() }
        });
        Ok(Self { metadata, cursors: cursors.collect() })
    }

    /// Waits for transactions that others have open for a little over `transaction_timeout`.
    pub fn verify(
        mut self,
        admin: &mut Admin,
        load: u64,
        sent_logs: Vec<SentLog>,
        transaction_timeout: Duration,
    ) -> Result<Verification, Error> {
        let mut checker = Checker::new(load, sent_logs);
        let mut passes = 0;
        loop {
            let ends = admin.offsets(self.metadata, LogEnd::HighWatermark)?;
            for (cursor, end) in self.cursors.iter_mut().zip(ends) {
                cursor.read_to(end, admin, &mut checker, transaction_timeout + RETRY_TIMEOUT)?;
            }
            let found = checker.verification();
            passes += 1;
            if found.lost == 0 || passes == MAX_PASSES {
                return Ok(found);
            }
            sleep(PASS_INTERVAL);
        }
    }
}

impl PartitionCursor {
    fn read_to(
        &mut self,
        end: i64,
        admin: &mut Admin,
        checker: &mut Checker,
        timeout: Duration,
    ) -> Result<(), Error> {
        let Self { topic, partition, offset, highest } = self;
        let mut progressed = Instant::now();
        while *offset < end {
            let fetched = admin.fetch(topic, *partition, *offset)?;
            let next = scan(fetched, *offset, |record| {
                visible_id(&record)?.into_iter().for_each(|id| checker.read(id, highest));
                Ok(())
            })?;
            if next > *offset {
                (*offset, progressed) = (next, Instant::now());
            } else if progressed.elapsed() > timeout {
                let why = format!("an open transaction blocks {topic}-{partition} at {offset}");
                return Err(Error::new(ErrorKind::TimedOut, why));
            }
        }
        Ok(())
    }
}

fn visible_id(record: &StoredRecord<'_>) -> Result<Option<RecordId>, Error> {
    let mut id = None;
    record.decode(|name, value| {
        if name == HEADER.as_bytes() {
            id = value.and_then(RecordId::decode);
        }
    })?;
    Ok(id.filter(|_| !record.is_aborted))
}
