//! The workload of a producer without transactions.

use std::time::Duration;

use kring::Producer;
use kring_engine::metadata::TopicPartition;
use kring_engine::producer::sequences::PartitionSequences;
use kring_engine::record::header::{BatchSequence, Sequence};

use super::flushes::{FlushChecker, FlushScope};
use super::plan::TOPICS;
use super::run::{RareCase, Run};
use super::sender::{Handle, LaneSender};

impl Run {
    pub async fn play_plain(&self) {
        let (producer, number) = self.connect(|config| self.sim.connect(config)).await;
        let topics = TOPICS.map(|name| producer.topic(name).unwrap());
        if self.plan.starts_near_the_wrap && topics[0].ready().await.is_ok() {
            let sequence = Sequence(i32::MAX - self.random.in_range(0..8) as i32);
            self.sim.with_sender(number, |sender| {
                if let Some(identity) = sender.cx.cluster.producer_id {
                    let next = Some(BatchSequence { identity, sequence });
                    sender
                        .produce
                        .partition(&mut sender.cx, TopicPartition { topic: 0, index: 0 })
                        .sequences = PartitionSequences { next, ..Default::default() };
                }
            });
        }
        let flush_checker = FlushChecker::new(self, FlushScope::Producer(number));
        let sender = || {
            let is_clone = self.random.one_in(2);
            let handle = if is_clone {
                Handle::Clone(producer.clone())
            } else {
                Handle::Lane(producer.lane())
            };
            LaneSender::new(self, handle, &topics, (number, None))
        };
        let spawn = |_| self.sim.spawn(self.clone().keep_sending(sender()));
        let lanes: Vec<_> = (0..self.plan.lanes).map(spawn).collect();

        for _ in 0..self.random.in_range(0..3) {
            self.pause().await;
            flush_checker.flush(producer.flush()).await;
            // A clone that is made now starts behind what has been reported.
            let late = sender();
            late.burst(2).await;
            late.flush_checker.flush(late.flush()).await;
        }
        let closes_early = self.plan.drops || self.random.one_in(5);
        if closes_early {
            self.pause().await;
            if self.plan.drops {
                sender().burst(14).await;
                if !self.random.one_in(4) {
                    self.sim.sleep(self.random.span(self.plan.delays.network * 12)).await;
                }
                self.drop_local(number);
            }
            self.close(&producer, self.random.span(self.plan.delivery_timeout), &flush_checker)
                .await;
        }
        for lane in lanes {
            lane.await;
        }
        self.heal().await;
        if !closes_early {
            flush_checker.flush(producer.flush()).await;
            if !self.plan.stop_on_failure {
                let sender = sender();
                self.make_progress(async || sender.probe().await).await;
            }
            // Sometimes it is dropped instead, with records still queued.
            sender().burst(4).await;
            if self.random.one_in(2) {
                self.close(&producer, self.plan.delivery_timeout, &flush_checker).await;
            }
        }
    }

    /// Its flushes are awaited at once, kept for later and awaited in any order, or dropped.
    async fn keep_sending(self, sender: LaneSender) {
        let mut kept = Vec::new();
        for _ in 0..self.random.in_range(2..6) {
            self.start_faults();
            sender.burst(14).await;
            match self.random.in_range(0..8) {
                0 | 1 => sender.flush_checker.flush(sender.flush()).await,
                2..5 => kept.push(sender.flush_checker.start(sender.flush())),
                5 => drop(sender.flush_checker.start(sender.flush())),
                _ => {}
            }
            if !self.random.one_in(4) {
                self.pause().await;
            }
        }
        while !kept.is_empty() {
            let next = self.random.pick(&[0, 0, kept.len() - 1]);
            sender.flush_checker.finish(kept.remove(next)).await;
        }
    }

    async fn close(&self, producer: &Producer, timeout: Duration, flush_checker: &FlushChecker) {
        tracing::info!(?timeout, "closing");
        let closed = self.timed("close", timeout, producer.close(timeout)).await;
        self.reach(RareCase::CloseCutShort, closed.is_err());
        flush_checker.check_close(closed);
    }
}
