//! Which armed fault fires on a request.

use super::ClusterState;
use crate::wire::RequestBody;
use crate::{Api, Fault};

impl ClusterState {
    /// Fires the oldest fault that matches this request.
    pub(super) fn take_fault(
        &mut self,
        broker: i32,
        api: Api,
        version: i16,
        body: &RequestBody,
    ) -> Option<Fault> {
        let mut fired = None;
        for index in 0..self.faults.len() {
            let fault = &self.faults[index];
            let anywhere = fault.topic.is_none() && fault.partition.is_none();
            if fault.api != api
                || fault.broker.is_some_and(|wanted| wanted != broker)
                || !(anywhere || self.targets(version, body, fault))
            {
                continue;
            }
            let fault = &mut self.faults[index];
            if fault.skip > 0 {
                fault.skip -= 1;
            } else if fired.is_none() {
                fault.times -= 1;
                fired = Some(fault.clone());
            }
        }
        self.faults.retain(|fault| fault.times > 0);
        self.history.counters.faults_fired += u64::from(fired.is_some());
        fired
    }

    /// Whether the request names the fault's topic and partition.
    fn targets(&self, version: i16, body: &RequestBody, fault: &Fault) -> bool {
        let hit = |topic: &str, partition: i32| fault.covers(topic, Some(partition));
        let hit_resolved = |name: &str, id, partition| {
            hit(self.topics.resolve(version, name, id).map_or(name, |topic| &topic.name), partition)
        };
        let hit_topic = |topic: &str| fault.topic.as_deref().is_none_or(|wanted| wanted == topic);
        match body {
            RequestBody::Produce(request) => request.topic_data.iter().any(|t| {
                t.partition_data.iter().any(|p| hit_resolved(&t.name, t.topic_id, p.index))
            }),
            RequestBody::Fetch(request) => request.topics.iter().any(|t| {
                t.partitions.iter().any(|p| hit_resolved(&t.topic, t.topic_id, p.partition))
            }),
            RequestBody::ListOffsets(request) => request
                .topics
                .iter()
                .any(|t| t.partitions.iter().any(|p| hit(&t.name, p.partition_index))),
            RequestBody::TxnOffsetCommit(request) => request
                .topics
                .iter()
                .any(|t| t.partitions.iter().any(|p| hit(&t.name, p.partition_index))),
            RequestBody::AddPartitionsToTxn(request) => request
                .v3_and_below_topics
                .iter()
                .any(|t| t.partitions.iter().any(|p| hit(&t.name, *p))),
            RequestBody::DescribeProducers(request) => {
                request.topics.iter().any(|t| t.partition_indexes.iter().any(|p| hit(&t.name, *p)))
            }
            RequestBody::Metadata(request) => request.topics.as_ref().is_none_or(|topics| {
                topics.iter().filter_map(|t| t.name.as_ref()).any(|name| hit_topic(name))
            }),
            RequestBody::CreateTopics(request) => {
                request.topics.iter().any(|t| fault.covers(&t.name, None))
            }
            _ => false,
        }
    }
}
