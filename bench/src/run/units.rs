//! `--atomic`: gathers a sender's records into units, and keeps one in flight for each caller.

use std::collections::VecDeque;
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use kring::{AtomicWriter, Delivery, Error, OwnedRecord, Record, WriteError};

use super::pending_receipts::RecordInfo;

pub type UnitResult = Result<Vec<Delivery>, WriteError>;

pub struct UnitRunner<'a> {
    writer: &'a AtomicWriter,
    unit_size: usize,
    callers: usize,
    gathered: (Vec<OwnedRecord>, Vec<RecordInfo>),
    /// In the order of their commits.
    in_flight: VecDeque<(Vec<RecordInfo>, Outcome)>,
}

enum Outcome {
    Awaited(Pin<Box<dyn Future<Output = UnitResult> + Send>>),
    Known(UnitResult),
}

impl<'a> UnitRunner<'a> {
    pub fn new(writer: &'a AtomicWriter, unit_size: usize, callers: usize) -> Self {
        let (gathered, in_flight) = Default::default();
        Self { writer, unit_size, callers, gathered, in_flight }
    }

    pub fn has_free_caller(&self) -> bool {
        self.in_flight.len() < self.callers
    }

    pub fn is_idle(&self) -> bool {
        self.in_flight.is_empty()
    }

    pub fn add(
        &mut self,
        record: Record<'_>,
        info: RecordInfo,
        waker: &Waker,
    ) -> Result<(), Error> {
        self.gathered.0.push(record.try_into()?);
        self.gathered.1.push(info);
        if self.gathered.0.len() == self.unit_size {
            self.write(waker);
        }
        Ok(())
    }

    /// Writes what has been gathered, which at the end of a load may be a shorter unit.
    pub fn write(&mut self, waker: &Waker) {
        if self.gathered.0.is_empty() {
            return;
        }
        let writing = self.writer.write(self.gathered.0.drain(..));
        let mut outcome = Outcome::Awaited(Box::pin(async {
            match writing.await {
                Err(WriteError::Unknown { outcome, .. }) => outcome.await,
                known => known,
            }
        }));
        // The first poll gives the unit its place in the order.
        outcome.poll(waker);
        let infos = mem::replace(&mut self.gathered.1, Vec::with_capacity(self.unit_size));
        self.in_flight.push_back((infos, outcome));
    }

    /// Gives the oldest unit if it has ended.
    ///
    /// If its outcome stays unknown past `outcome_timeout`, closing the writer ends the wait.
    pub fn poll(
        &mut self,
        now: u64,
        outcome_timeout: Duration,
        waker: &Waker,
    ) -> Option<(Vec<RecordInfo>, UnitResult)> {
        let (infos, outcome) = self.in_flight.front_mut()?;
        outcome.poll(waker);
        if let Outcome::Awaited(_) = outcome {
            if now > infos[infos.len() - 1].sent + outcome_timeout.as_nanos() as u64 {
                drop(self.writer.close(Duration::ZERO));
            }
            return None;
        }
        let (infos, Outcome::Known(result)) = self.in_flight.pop_front()? else { return None };
        Some((infos, result))
    }
}

impl Outcome {
    fn poll(&mut self, waker: &Waker) {
        if let Self::Awaited(future) = self
            && let Poll::Ready(result) = future.as_mut().poll(&mut Context::from_waker(waker))
        {
            *self = Self::Known(result);
        }
    }
}
