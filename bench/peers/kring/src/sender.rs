//! One thread's sending: its lanes, and a queue of receipts that are all checked.

use std::collections::VecDeque;
use std::time::Instant;

use harness::{Latencies, Load, Mode, Result, Tally, Window, sleep_until};
use kring::{Lane, Receipt, Record, Topic};

use crate::calls::Calls;

pub struct Sender<'a> {
    load: &'a Load,
    topic: &'a Topic,
    lanes: Vec<Lane>,
    turn: usize,
    outstanding: usize,
    calls: Option<Calls>,
}

impl<'a> Sender<'a> {
    pub fn new(
        load: &'a Load,
        topic: &'a Topic,
        lanes: Vec<Lane>,
        outstanding: usize,
        time_calls: bool,
    ) -> Self {
        let calls = time_calls.then(Calls::default);
        Self { load, topic, lanes, turn: 0, outstanding, calls }
    }

    pub fn fill(&mut self, window: Window) -> Result<Tally> {
        let mut tally = match self.load.mode {
            Mode::Single => self.single(window),
            Mode::Paced => self.paced(window),
            _ => self.flat(window.flat()),
        }?;
        if let Some(calls) = &mut self.calls {
            calls.report(&mut tally);
        }
        Ok(tally)
    }

    pub fn flat(&mut self, indexes: impl Iterator<Item = usize>) -> Result<Tally> {
        let (mut queue, mut records) = (VecDeque::<Receipt>::with_capacity(self.outstanding), 0);
        for index in indexes {
            if queue.len() == self.outstanding {
                queue.pop_front().ok_or("--outstanding is too low")?.wait()?;
            }
            queue.push_back(self.send(index)?);
            records += 1;
        }
        for lane in &self.lanes {
            lane.flush().wait()?;
        }
        for receipt in queue {
            receipt.wait()?;
        }
        Ok(Tally::counted(records))
    }

    fn single(&mut self, window: Window) -> Result<Tally> {
        let mut latencies = Latencies::default();
        for index in window.timed(&mut latencies) {
            self.send(index)?.wait()?;
        }
        Ok(Tally::timed(latencies, 1))
    }

    /// Between sends, the thread waits for the oldest receipt.
    fn paced(&mut self, window: Window) -> Result<Tally> {
        let mut queue = VecDeque::<(Instant, Receipt)>::new();
        let mut latencies = Latencies::default();
        for (index, planned) in window.paced() {
            while let Some((its_time, oldest)) = queue.front() {
                let result = match planned.checked_duration_since(Instant::now()) {
                    Some(rest) => oldest.wait_timeout(rest),
                    None => oldest.try_wait(),
                };
                let Some(result) = result else { break };
                result?;
                latencies.since(*its_time);
                queue.pop_front();
            }
            sleep_until(planned);
            queue.push_back((planned, self.send(index)?));
        }
        for (planned, receipt) in queue {
            receipt.wait()?;
            latencies.since(planned);
        }
        Ok(Tally::timed(latencies, 1))
    }

    #[inline]
    fn send(&mut self, index: usize) -> Result<Receipt> {
        self.turn = if self.turn + 1 == self.lanes.len() { 0 } else { self.turn + 1 };
        let lane = &self.lanes[self.turn];
        let record = record(self.load, self.topic, index);
        let Some(calls) = &mut self.calls else { return Ok(lane.send(record).wait()?) };
        Ok(calls.time(|| lane.try_send(record))?)
    }
}

#[inline]
pub fn record<'a>(load: &'a Load, topic: &'a Topic, index: usize) -> Record<'a> {
    Record::to(topic).key(load.key(index)).value(load.value(index))
}
