//! `local::Producer`, in a `LocalSet` on tokio's current-thread runtime.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Instant;

use harness::{Latencies, Load, Mode, Result, Tally, Window, measure};
use kring::local::Producer;
use kring::{Config, Io, Receipt, Topic};
use tokio::task::{LocalSet, yield_now};

use crate::calls::Calls;
use crate::polled::RECORDS_PER_TURN;
use crate::sender::record;
use crate::syscalls::Syscalls;

pub fn run(
    load: &Load,
    config: Config,
    calls: Option<Calls>,
    mut syscalls: Syscalls,
    describe: impl Fn(Io) -> String,
) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let tasks = LocalSet::new();
    let producer = &tasks.block_on(&runtime, async { Producer::connect(config).await })?;
    let topic = &producer.topic(&load.topic)?;
    tasks.block_on(&runtime, topic.ready())?;
    let mut sender = Sender { load, topic, producer, calls };
    measure(load, &describe(producer.io()), |window| {
        syscalls.start(|| producer.stats())?;
        let mut tally = match load.mode {
            Mode::Single => tasks.block_on(&runtime, sender.single(window)),
            Mode::Paced => tasks.block_on(&runtime, sender.paced(window)),
            _ => tasks.block_on(&runtime, sender.flat(window)),
        }?;
        syscalls.report(|| producer.stats(), &mut tally)?;
        if let Some(calls) = &mut sender.calls {
            calls.report(&mut tally);
        }
        Ok(tally)
    })
}

struct Sender<'a> {
    load: &'a Load,
    topic: &'a Topic,
    producer: &'a Producer,
    calls: Option<Calls>,
}

impl Sender<'_> {
    async fn flat(&mut self, window: Window) -> Result<Tally> {
        let mut queue = VecDeque::<Receipt>::with_capacity(self.load.outstanding);
        let mut records = 0;
        for index in window.flat() {
            if queue.len() == self.load.outstanding {
                queue.pop_front().ok_or("--outstanding is too low")?.await?;
            }
            queue.push_back(self.send(index).await?);
            records += 1;
            if records % RECORDS_PER_TURN == 0 {
                yield_now().await;
            }
        }
        self.producer.flush().await?;
        for receipt in queue {
            receipt.await?;
        }
        Ok(Tally::counted(records))
    }

    async fn single(&mut self, window: Window) -> Result<Tally> {
        let mut latencies = Latencies::default();
        for index in window.timed(&mut latencies) {
            self.send(index).await?.await?;
        }
        Ok(Tally::timed(latencies, 1))
    }

    /// tokio's timer ticks once a millisecond, and its lateness is part of the latency.
    async fn paced(&mut self, window: Window) -> Result<Tally> {
        let mut queue = VecDeque::<(Instant, Receipt)>::new();
        let mut latencies = Latencies::default();
        for (index, planned) in window.paced() {
            if planned > Instant::now() {
                let mut timer = pin!(tokio::time::sleep_until(planned.into()));
                poll_fn(|cx| -> Poll<Result<()>> {
                    while let Some((its_time, oldest)) = queue.front_mut()
                        && Pin::new(oldest).poll(cx)?.is_ready()
                    {
                        latencies.since(*its_time);
                        queue.pop_front();
                    }
                    timer.as_mut().poll(cx).map(Ok)
                })
                .await?;
            }
            queue.push_back((planned, self.send(index).await?));
        }
        for (planned, receipt) in queue {
            receipt.await?;
            latencies.since(planned);
        }
        Ok(Tally::timed(latencies, 1))
    }

    #[inline]
    async fn send(&mut self, index: usize) -> Result<Receipt> {
        let record = record(self.load, self.topic, index);
        Ok(match &mut self.calls {
            Some(calls) => calls.time(|| self.producer.try_send(record)),
            None => self.producer.send(record).await,
        }?)
    }
}
