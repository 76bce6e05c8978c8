//! The workload of a producer without transactions.

use std::time::Duration;

use kring::{Fate, Producer};
use kring_engine::batch::header::{Sequence, Stamp};
use kring_engine::wire::Identity;

use super::plan::TOPICS;
use super::run::{Admitted, Rare, Run};
use super::sender::Sender;

impl Run {
    pub async fn play_plain(&self) {
        let (producer, number) = self.connect(|config| self.sim.connect(config)).await;
        let topics = TOPICS.map(|name| producer.topic(name).unwrap());
        if self.plan.starts_near_the_wrap && topics[0].ready().await.is_ok() {
            let identity = Identity { producer_id: 1, epoch: self.plan.first_epoch };
            let sequence = Sequence(i32::MAX - self.dice.roll(0..8) as i32);
            let partition = self.sim.hub(number).topic(TOPICS[0]).unwrap().partition(0);
            *partition.next_stamp.lock() = Some(Stamp { identity, sequence });
        }
        let sender = || Sender::new(self, producer.lane(), &topics, (number, None));
        let spawn = |_| self.sim.spawn(self.clone().keep_sending(sender()));
        let lanes: Vec<_> = (0..self.plan.lanes).map(spawn).collect();

        let mut is_clean = true;
        for _ in 0..self.dice.roll(0..3) {
            self.pause().await;
            self.check_flush(producer.flush(), |_| true, &mut is_clean).await;
        }
        let closes_early = self.dice.one_in(5);
        if closes_early {
            self.pause().await;
            self.close(&producer, self.dice.span(self.plan.delivery_timeout), is_clean).await;
        }
        for lane in lanes {
            lane.await;
        }
        self.heal().await;
        if !closes_early {
            self.check_flush(producer.flush(), |_| true, &mut is_clean).await;
            if !self.plan.stop_on_failure {
                let sender = sender();
                self.make_progress(async || sender.probe().await).await;
            }
            // Sometimes it is dropped instead, with records still queued.
            sender().burst(4).await;
            if self.dice.one_in(2) {
                self.close(&producer, self.plan.delivery_timeout, is_clean).await;
            }
        }
    }

    /// Lets some of the time pass that a timeout needs.
    pub async fn pause(&self) {
        self.sim
            .sleep(self.dice.span(self.plan.delivery_timeout.min(Duration::from_secs(10))))
            .await;
    }

    async fn keep_sending(self, sender: Sender) {
        let mut is_clean = true;
        for _ in 0..self.dice.roll(2..6) {
            self.tempt_fate();
            sender.burst(14).await;
            if self.dice.one_in(4) {
                let is_ours = |record: &Admitted| record.lane == sender.number;
                self.check_flush(sender.flush(), is_ours, &mut is_clean).await;
            }
            self.pause().await;
        }
    }

    async fn close(&self, producer: &Producer, timeout: Duration, is_clean: bool) {
        tracing::info!(?timeout, "closing");
        let closed = self.timed("close", timeout, producer.close(timeout)).await;
        self.reach(Rare::CloseCutShort, closed.is_err());
        let admitted = self.admitted.borrow();
        let fates = Vec::from_iter(admitted.iter().filter_map(|it| Some(it.result().err()?.fate)));
        let count = |fate| fates.iter().filter(|it| **it == fate).count() as u64;
        if is_clean {
            let reported = closed.map_or_else(|it| (it.not_written, it.maybe_written), |()| (0, 0));
            assert_eq!(reported, (count(Fate::NotWritten), count(Fate::MaybeWritten)), "at close");
        }
    }
}
