//! Topics that are deleted or made again, and clusters that are rebuilt.

use std::time::Duration;

use kring::Fate;

use super::plan::TOPICS;
use super::run::{PartitionLog, RareCase, Run};
use super::sender::{Handle, LaneSender};

impl Run {
    /// The topic comes back at once or after a while, perhaps smaller, and later grows back.
    pub async fn recreate(&self, which: usize, span: Duration) {
        let (topic, partitions) = (TOPICS[which], self.plan.partitions[which]);
        self.note_deletion(topic);
        self.sim.delete_topic(topic).unwrap();
        if self.random.one_in(3) {
            self.sim.sleep(span).await;
        }
        if self.sim.partitions(topic).is_err() {
            let fewer = self.random.in_range(1..partitions + 1);
            self.sim.create_topic(topic, self.random.pick(&[fewer, partitions])).unwrap();
        }
        if which == 0 {
            self.plan.configure_topic(&self.sim);
        }
        self.sim.sleep(span).await;
        if let Some(lacking @ 1..) =
            self.sim.partitions(topic).ok().and_then(|now| partitions.checked_sub(now))
        {
            self.sim.add_partitions(topic, lacking).unwrap();
        }
    }

    /// As in a real cluster, the old brokers are gone for over a second before the new ones start.
    pub async fn rebuild(&self) {
        // The limit that servers.md states: with no topic ids, a batch in doubt keeps its producer id.
        let is_guaranteed = !self.plan.lacks_topic_ids() || self.is_free_of_doubt();
        if !is_guaranteed || self.is_rebuilding.replace(true) {
            return;
        }
        self.sim.cut_off(true);
        self.sim.sleep(Duration::from_millis(1100)).await;
        self.sim.cut_off(false);
        self.is_rebuilding.set(false);
        TOPICS.into_iter().for_each(|topic| self.note_deletion(topic));
        self.sim.rebuild().unwrap();
        self.plan.configure_topic(&self.sim);
        self.reach(RareCase::Rebuilt, true);
        self.play_other_producer().await;
    }

    fn is_free_of_doubt(&self) -> bool {
        self.admitted.borrow().iter().all(|record| match record.receipt.try_wait() {
            Some(Err(error)) => error.fate == Fate::NotWritten,
            result => result.is_some(),
        })
    }

    /// Another application's producer, which gets the first id that a rebuilt cluster gives out.
    async fn play_other_producer(&self) {
        let number = self.sim.producers();
        let Ok(producer) = self.sim.connect(self.plan.config(&self.sim)).await else { return };
        let topics = TOPICS.map(|name| producer.topic(name).unwrap());
        LaneSender::new(self, Handle::Lane(producer.lane()), &topics, (number, None))
            .burst(14)
            .await;
        drop(producer.close(self.plan.delivery_timeout).await);
    }

    fn note_deletion(&self, topic: &'static str) {
        self.causes.borrow_mut().deleted.insert(topic);
        self.deleted_logs.borrow_mut().extend(self.logs(topic, false));
    }

    /// What each partition of the topic holds now.
    pub fn logs(&self, topic: &'static str, committed_only: bool) -> Vec<PartitionLog> {
        let read = |partition| match committed_only {
            true => self.sim.committed_records(topic, partition),
            false => self.sim.records(topic, partition),
        };
        let log = |partition| PartitionLog { topic, partition, records: read(partition).unwrap() };
        (0..self.sim.partitions(topic).unwrap_or(0)).map(log).collect()
    }
}
