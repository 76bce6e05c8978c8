//! `local::Polled`: the one thread sends, polls, and checks every receipt.

use std::collections::VecDeque;
use std::io::Write;
use std::time::{Duration, Instant};

use harness::{Latencies, Load, Mode, Result, Tally, Window, measure};
use kring::local::Polled;
use kring::{Config, Io, Receipt, Record, Topic, ValueWriter};

use crate::calls::Calls;
use crate::sender::record;
use crate::syscalls::Syscalls;

/// The longest wait for anything.
pub const PATIENCE: Duration = Duration::from_secs(30);
/// Flat out, the records between two turns for I/O.
pub const RECORDS_PER_TURN: usize = 256;

#[derive(Clone, Copy)]
pub struct Manner {
    pub encode: bool,
    /// As barnabas must. Beside a broker, a record could not leave before that reply anyway.
    pub until_reply: bool,
}

pub fn run(
    load: &Load,
    config: Config,
    manner: Manner,
    calls: Option<Calls>,
    mut syscalls: Syscalls,
    describe: impl Fn(Io) -> String,
) -> Result<()> {
    let mut producer = Polled::connect(config)?;
    let topic = &producer.topic(&load.topic)?;
    producer.wait(topic.ready(), PATIENCE)??;
    let settings = describe(producer.io());
    let mut sender = Sender { load, topic, producer, manner, calls };
    measure(load, &settings, |window| {
        syscalls.start(|| sender.producer.stats())?;
        let mut tally = match load.mode {
            Mode::Single => sender.single(window),
            Mode::Paced => sender.paced(window),
            _ => sender.flat(window),
        }?;
        syscalls.report(|| sender.producer.stats(), &mut tally)?;
        if let Some(calls) = &mut sender.calls {
            calls.report(&mut tally);
        }
        Ok(tally)
    })
}

struct Sender<'a> {
    load: &'a Load,
    topic: &'a Topic,
    producer: Polled,
    manner: Manner,
    calls: Option<Calls>,
}

impl Sender<'_> {
    fn flat(&mut self, window: Window) -> Result<Tally> {
        let (mut queue, mut records) = (VecDeque::with_capacity(self.load.outstanding), 0);
        for index in window.flat() {
            if queue.len() == self.load.outstanding {
                self.check(queue.pop_front().ok_or("--outstanding is too low")?)?;
            }
            queue.push_back(self.send(index)?);
            records += 1;
            if records % RECORDS_PER_TURN == 0 {
                self.producer.poll(Duration::ZERO)?;
            }
        }
        self.producer.wait(self.producer.flush(), PATIENCE)??;
        queue.into_iter().try_for_each(|receipt| self.check(receipt))?;
        Ok(Tally::counted(records))
    }

    fn single(&mut self, window: Window) -> Result<Tally> {
        let mut latencies = Latencies::default();
        for index in window.timed(&mut latencies) {
            let receipt = self.send(index)?;
            self.producer.wait(receipt, PATIENCE)??;
        }
        Ok(Tally::timed(latencies, 1))
    }

    /// The only wait is in `poll`. Receipts are looked at oldest first, as with a shard.
    fn paced(&mut self, window: Window) -> Result<Tally> {
        let (mut queue, mut latencies) = (VecDeque::new(), Latencies::default());
        let mut schedule = window.paced().peekable();
        while schedule.peek().is_some() || !queue.is_empty() {
            let now = Instant::now();
            while let Some((index, planned)) = schedule.next_if(|&(_, planned)| planned <= now) {
                queue.push_back((planned, self.send(index)?));
            }
            let sleeps_on = self.manner.until_reply && !queue.is_empty();
            self.producer.poll(match schedule.peek().filter(|_| !sleeps_on) {
                Some((_, next)) => next.saturating_duration_since(Instant::now()),
                None => PATIENCE,
            })?;
            while let Some((planned, oldest)) = queue.front()
                && let Some(result) = oldest.try_wait()
            {
                result?;
                latencies.since(*planned);
                queue.pop_front();
            }
        }
        Ok(Tally::timed(latencies, 1))
    }

    #[inline]
    fn check(&mut self, receipt: Receipt) -> Result<()> {
        match receipt.try_wait() {
            Some(result) => result?,
            None => self.producer.wait(receipt, PATIENCE)??,
        };
        Ok(())
    }

    #[inline]
    fn send(&mut self, index: usize) -> Result<Receipt> {
        if !self.manner.encode {
            return self.submit(record(self.load, self.topic, index));
        }
        let value = self.load.value(index);
        let write = |writer: &mut ValueWriter<'_>| Ok(writer.write_all(value)?);
        self.submit(
            Record::to(self.topic).key(self.load.key(index)).value_with(value.len(), &write),
        )
    }

    #[inline(always)]
    fn submit(&mut self, record: Record<'_>) -> Result<Receipt> {
        Ok(match &mut self.calls {
            Some(calls) => calls.time(|| self.producer.try_send(record)),
            None => self.producer.send(record, PATIENCE),
        }?)
    }
}
