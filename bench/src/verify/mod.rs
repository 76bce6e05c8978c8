//! `--verify`: reads a load back and compares it with what was sent.

mod batches;
mod checker;

use std::thread::sleep;
use std::time::{Duration, Instant};

use kring_engine::{Error, ErrorKind};

use crate::admin::{Admin, ClusterMetadata, RETRY_TIMEOUT};
use crate::result::Verification;
use checker::{Checker, HighestSerials};
pub use checker::{HEADER, RecordId, SentLog};

/// With acks=1, records become readable some time after they are acknowledged.
const MAX_PASSES: u32 = 4;
const PASS_INTERVAL: Duration = Duration::from_millis(500);

/// Remembers where each partition ended before the load, so that older data is not read.
pub struct Verifier {
    cursors: Vec<PartitionCursor>,
}

struct PartitionCursor {
    topic: String,
    partition: u32,
    offset: i64,
    highest: HighestSerials,
}

impl Verifier {
    pub fn new(admin: &mut Admin, metadata: &ClusterMetadata) -> Result<Self, Error> {
        let mut cursors = Vec::new();
        for topic in &metadata.topics {
            for partition in 0..topic.leaders.len() as u32 {
                let offset = admin.end_offset(&topic.name, partition)?;
                let topic = topic.name.clone();
                cursors.push(PartitionCursor {
                    topic,
                    partition,
                    offset,
                    highest: HighestSerials::default(),
                });
            }
        }
        Ok(Self { cursors })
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
            for cursor in &mut self.cursors {
                cursor.read_to_end(admin, &mut checker, transaction_timeout + RETRY_TIMEOUT)?;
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
    fn read_to_end(
        &mut self,
        admin: &mut Admin,
        checker: &mut Checker,
        timeout: Duration,
    ) -> Result<(), Error> {
        let Self { topic, partition, offset, highest } = self;
        let end = admin.end_offset(topic, *partition)?;
        let mut progressed = Instant::now();
        while *offset < end {
            let fetched = admin.fetch(topic, *partition, *offset)?;
            let next = batches::scan(fetched, *offset, |id| checker.read(id, highest))?;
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
