//! The workload of a producer without transactions.

use std::time::Duration;

use kring::Producer;
use kring_engine::record::header::{BatchSequence, Sequence};

use super::flushes::{Covers, Flusher};
use super::plan::TOPICS;
use super::run::{Rare, Run};
use super::sender::{Handle, Sender};

impl Run {
    pub async fn play_plain(&self) {
        let (producer, number) = self.connect(|config| self.sim.connect(config)).await;
        let topics = TOPICS.map(|name| producer.topic(name).unwrap());
        if self.plan.starts_near_the_wrap
            && topics[0].ready().await.is_ok()
            && let Some(identity) = *self.sim.hub(number).producer_id.lock()
        {
            let sequence = Sequence(i32::MAX - self.dice.roll(0..8) as i32);
            let partition = self.sim.hub(number).topic(TOPICS[0]).unwrap().partition(0);
            *partition.next_stamp.lock() = Some(BatchSequence { identity, sequence });
        }
        let flusher = Flusher::new(self, Covers::Producer(number));
        let sender = || {
            let is_clone = self.dice.one_in(2);
            let handle = if is_clone {
                Handle::Clone(producer.clone())
            } else {
                Handle::Lane(producer.lane())
            };
            Sender::new(self, handle, &topics, (number, None))
        };
        let spawn = |_| self.sim.spawn(self.clone().keep_sending(sender()));
        let lanes: Vec<_> = (0..self.plan.lanes).map(spawn).collect();

        for _ in 0..self.dice.roll(0..3) {
            self.pause().await;
            flusher.flush(producer.flush()).await;
            // A clone that is made now starts behind what has been reported.
            let late = sender();
            late.burst(2).await;
            late.flusher.flush(late.flush()).await;
        }
        let closes_early = self.dice.one_in(5);
        if closes_early {
            self.pause().await;
            self.close(&producer, self.dice.span(self.plan.delivery_timeout), &flusher).await;
        }
        for lane in lanes {
            lane.await;
        }
        self.heal().await;
        if !closes_early {
            flusher.flush(producer.flush()).await;
            if !self.plan.stop_on_failure {
                let sender = sender();
                self.make_progress(async || sender.probe().await).await;
            }
            // Sometimes it is dropped instead, with records still queued.
            sender().burst(4).await;
            if self.dice.one_in(2) {
                self.close(&producer, self.plan.delivery_timeout, &flusher).await;
            }
        }
    }

    /// Lets some of the time pass that a timeout needs.
    pub async fn pause(&self) {
        self.sim
            .sleep(self.dice.span(self.plan.delivery_timeout.min(Duration::from_secs(10))))
            .await;
    }

    /// Its flushes are awaited at once, kept for later and awaited in any order, or dropped.
    async fn keep_sending(self, sender: Sender) {
        let mut kept = Vec::new();
        for _ in 0..self.dice.roll(2..6) {
            self.tempt_fate();
            sender.burst(14).await;
            match self.dice.roll(0..8) {
                0 | 1 => sender.flusher.flush(sender.flush()).await,
                2..5 => kept.push(sender.flusher.start(sender.flush())),
                5 => drop(sender.flusher.start(sender.flush())),
                _ => {}
            }
            if !self.dice.one_in(4) {
                self.pause().await;
            }
        }
        while !kept.is_empty() {
            let next = self.dice.pick(&[0, 0, kept.len() - 1]);
            sender.flusher.finish(kept.remove(next)).await;
        }
    }

    async fn close(&self, producer: &Producer, timeout: Duration, flusher: &Flusher) {
        tracing::info!(?timeout, "closing");
        let closed = self.timed("close", timeout, producer.close(timeout)).await;
        self.reach(Rare::CloseCutShort, closed.is_err());
        flusher.check_close(closed);
    }

    /// Another application's producer, which gets the first id that a rebuilt cluster gives out.
    pub async fn play_newcomer(&self) {
        let number = self.sim.producers();
        let Ok(producer) = self.sim.connect(self.plan.config(&self.sim)).await else { return };
        let topics = TOPICS.map(|name| producer.topic(name).unwrap());
        Sender::new(self, Handle::Lane(producer.lane()), &topics, (number, None)).burst(14).await;
        drop(producer.close(self.plan.delivery_timeout).await);
    }
}
