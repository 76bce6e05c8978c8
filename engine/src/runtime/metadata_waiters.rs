//! Those who wait for a topic's metadata: lanes with parked records, and calls such as `ready`.

use std::sync::Arc;

use super::admission::Admission;
use super::inbox::{Mail, Preconnect, TopicNeed};
use super::lane::Lane;
use super::reply::ReplySender;
use super::settlement::Settlement;
use super::sync::{AtomicUsize, Mutex, Wakeups};
use super::topic::Topic;
use crate::metadata::MetadataWait;
use crate::producer::delivery::stopped;
use crate::time::Time;

pub struct TopicWaiters {
    topic: Arc<Topic>,
    lanes: Vec<Arc<Lane>>,
    /// Each with the time of the call.
    pub calls: Vec<(ReplySender<()>, TopicNeed, Time)>,
}

impl TopicWaiters {
    pub fn new(topic: Arc<Topic>) -> Self {
        Self { topic, lanes: Vec::new(), calls: Vec::new() }
    }

    pub fn add_lane(&mut self, lane: Arc<Lane>) {
        self.lanes.retain(|known| !Arc::ptr_eq(known, &lane));
        self.lanes.push(lane);
    }

    /// Releases or fails whoever can be, and tells since when the oldest of the rest has waited.
    pub fn review(
        &mut self,
        wait: &MetadataWait<'_>,
        admission: &Admission,
        settlement: &Settlement,
    ) -> Option<Time> {
        let (topic, mut oldest) = (&self.topic, Time::NEVER);
        self.lanes.retain(|lane| {
            let since = review_lane(lane, topic, wait, admission, settlement);
            since.inspect(|since| oldest = oldest.min(*since)).is_some()
        });
        for (result, need, since) in std::mem::take(&mut self.calls) {
            let (needs_leaders, partition) = match need {
                TopicNeed::Leaders => (true, None),
                TopicNeed::Partition(partition) => (false, partition),
            };
            if !needs_leaders && wait.topic.has(partition) {
                let _ = result.send(Ok(()));
            } else if needs_leaders && wait.topic.count() > 0 && wait.topic.error.is_none() {
                let call = Arc::new(Preconnect {
                    topic: topic.clone(),
                    deadline: since + admission.settings.delivery_timeout,
                    shards_left: AtomicUsize::new(admission.settings.shards),
                    result: Mutex::new(Some(result)),
                });
                admission.inboxes.post_to_all(|| Mail::Preconnect(call.clone()));
            } else if Some(since) <= wait.fails_by {
                let _ = result.send(Err(wait.cause(since, partition)));
            } else if !result.is_closed() {
                oldest = oldest.min(since);
                self.calls.push((result, need, since));
            }
        }
        Some(oldest).filter(|oldest| *oldest < Time::NEVER)
    }
}

fn review_lane(
    lane: &Arc<Lane>,
    topic: &Arc<Topic>,
    wait: &MetadataWait<'_>,
    admission: &Admission,
    settlement: &Settlement,
) -> Option<Time> {
    let (mut wakeups, mut failed, refusal) = (Wakeups::default(), Vec::new(), lane.txn_refusal());
    let mut state = lane.state.lock();
    let accumulator = admission.accumulator((lane, &mut state), topic, &mut wakeups).ok()?;
    if let Some(by) = refusal.as_ref().map_or(wait.fails_by, |_| Some(Time::NEVER)) {
        for (route, batch) in accumulator.parked.take(by) {
            let cause =
                refusal.clone().unwrap_or_else(|| wait.cause(batch.opened, route.partition()));
            // Under the lane's lock, so that no later record for the partition gets past it.
            if admission.settings.stop_on_failure {
                topic.stop(route.partition().filter(|_| wait.topic.count() > 0), &cause);
            }
            failed.push((batch, cause));
        }
    }
    if let Some(cause) = topic.stopped_by(None) {
        let parked = accumulator.parked.take(Time::NEVER).into_iter();
        failed.extend(parked.map(|(_, batch)| (batch, stopped(&cause))));
    }
    let oldest = accumulator.parked.oldest();
    drop(state);
    failed.into_iter().for_each(|(batch, cause)| settlement.fail(batch, cause, &mut wakeups));
    oldest
}
