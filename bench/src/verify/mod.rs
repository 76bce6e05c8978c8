//! `--verify`: reads a load back and compares it with what was sent.

mod batches;
mod ledger;

use std::thread::sleep;
use std::time::{Duration, Instant};

use kring_engine::{Error, ErrorKind};

use crate::admin::{Admin, Layout, PATIENCE};
use crate::result::Verification;
use ledger::{Audit, Order};
pub use ledger::{HEADER, Ledger, Mark};

/// With acks=1, records become readable some time after they are acknowledged.
const LOOKS: u32 = 4;
const PAUSE: Duration = Duration::from_millis(500);

/// Remembers where each partition ended before the load, so that older data is not read.
pub struct Verifier {
    cursors: Vec<Cursor>,
}

struct Cursor {
    topic: String,
    partition: u32,
    offset: i64,
    order: Order,
}

impl Verifier {
    pub fn new(admin: &mut Admin, layout: &Layout) -> Result<Self, Error> {
        let mut cursors = Vec::new();
        for topic in &layout.topics {
            for partition in 0..topic.leaders.len() as u32 {
                let offset = admin.end_offset(&topic.name, partition)?;
                let topic = topic.name.clone();
                cursors.push(Cursor { topic, partition, offset, order: Order::default() });
            }
        }
        Ok(Self { cursors })
    }

    /// Waits for transactions that others have open for a little over `transaction_timeout`.
    pub fn verify(
        mut self,
        admin: &mut Admin,
        load: u64,
        ledgers: Vec<Ledger>,
        transaction_timeout: Duration,
    ) -> Result<Verification, Error> {
        let mut audit = Audit::new(load, ledgers);
        let mut looks = 0;
        loop {
            for cursor in &mut self.cursors {
                cursor.read_to_end(admin, &mut audit, transaction_timeout + PATIENCE)?;
            }
            let found = audit.verification();
            looks += 1;
            if found.lost == 0 || looks == LOOKS {
                return Ok(found);
            }
            sleep(PAUSE);
        }
    }
}

impl Cursor {
    fn read_to_end(
        &mut self,
        admin: &mut Admin,
        audit: &mut Audit,
        patience: Duration,
    ) -> Result<(), Error> {
        let Self { topic, partition, offset, order } = self;
        let end = admin.end_offset(topic, *partition)?;
        let mut progressed = Instant::now();
        while *offset < end {
            let fetched = admin.fetch(topic, *partition, *offset)?;
            let next = batches::scan(fetched, *offset, |mark| audit.read(mark, order))?;
            if next > *offset {
                (*offset, progressed) = (next, Instant::now());
            } else if progressed.elapsed() > patience {
                let why = format!("an open transaction blocks {topic}-{partition} at {offset}");
                return Err(Error::new(ErrorKind::TimedOut, why));
            }
        }
        Ok(())
    }
}
