//! Finding the ends of partitions, and reading one at a time.

use std::collections::{BTreeMap, HashMap};

use kring_engine::protocol::Code;
use kring_engine::{Address, Error};

use super::client::Admin;
use super::common::{check_code, malformed, read_by_topic, write_by_topic};
use super::fetch::{FETCH, FetchRequest, FetchSettings, Fetched, Session, decode_fetch};
use super::metadata::ClusterMetadata;
use super::request::RequestType;

const LIST_OFFSETS: RequestType =
    RequestType { name: "ListOffsets", key: 2, versions: 2..=6, flexible_from: 6 };

#[derive(Clone, Copy)]
pub enum LogEnd {
    Start = -2,
    HighWatermark = -1,
}

impl Admin {
    /// An offset for each of `known.partitions()`, whoever leads them by now.
    pub fn offsets(&mut self, known: &ClusterMetadata, end: LogEnd) -> Result<Vec<i64>, Error> {
        let names = known.names();
        self.with_retries(|admin| {
            let metadata = admin.describe_once(&names)?;
            let mut by_leader = BTreeMap::<_, Vec<_>>::new();
            for (topic, partition) in known.partitions() {
                let leader = leader_of(&metadata, topic, partition)?;
                by_leader.entry(leader).or_default().push((names[topic].as_str(), partition));
            }
            let mut found = HashMap::new();
            for (leader, partitions) in &by_leader {
                found.extend(admin.list_offsets(leader, partitions, end)?);
            }
            let offset = |(topic, partition): (usize, u32)| {
                let name = &names[topic];
                let offset = found.get(&(name.clone(), partition)).copied();
                offset.ok_or_else(|| malformed(format_args!("it leaves out {name}-{partition}")))
            };
            known.partitions().map(offset).collect()
        })
    }

    fn list_offsets(
        &mut self,
        leader: &Address,
        partitions: &[(&str, u32)],
        end: LogEnd,
    ) -> Result<HashMap<(String, u32), i64>, Error> {
        let reply = self.call(leader, LIST_OFFSETS, |version, w| {
            w.i32(-1); // not a replica
            w.i8(0); // read_uncommitted
            write_by_topic(w, partitions, |w, &partition| {
                w.i32(partition as i32);
                if version >= 4 {
                    w.i32(-1); // any leader epoch
                }
                w.i64(end as i64);
            });
        })?;
        let (r, mut found) = (&mut reply.reader(), HashMap::new());
        let _throttle = r.i32()?;
        read_by_topic(r, |r, topic, partition| {
            check_code(r.code()?, format_args!("cannot find the end of {topic}-{partition}"))?;
            let (_timestamp, offset) = (r.i64()?, r.i64()?);
            if reply.version >= 4 {
                let _leader_epoch = r.i32()?;
            }
            found.insert((topic.to_owned(), partition), offset);
            Ok(())
        })?;
        Ok(found)
    }

    /// Reads committed records. Gives no batches while an open transaction blocks the offset.
    pub fn fetch(&mut self, topic: &str, partition: u32, offset: i64) -> Result<Fetched, Error> {
        let request = FetchRequest {
            settings: &FetchSettings { max_wait_ms: 100, ..FetchSettings::default() },
            session: Session::default().closed(),
            partitions: &[(topic, (partition, offset))],
        };
        self.with_retries(|admin| {
            let leader = admin.leader(topic, partition)?;
            let reply = admin.call(&leader, FETCH, |version, w| request.encode(version, w))?;
            let mut reply = decode_fetch(reply.version, &reply.body, &mut reply.reader())?;
            check_code(reply.code, format_args!("cannot read {topic}-{partition}"))?;
            let (.., fetched) = (reply.partitions.pop())
                .ok_or_else(|| malformed(format_args!("it leaves out {topic}-{partition}")))?;
            fetched.check(topic, partition, offset).map(|()| fetched)
        })
    }

    fn leader(&mut self, topic: &str, partition: u32) -> Result<Address, Error> {
        let metadata =
            match self.metadata.take().filter(|metadata| metadata.topics[0].name == topic) {
                Some(metadata) => metadata,
                None => self.describe_once(&[topic.to_owned()])?,
            };
        leader_of(self.metadata.insert(metadata), 0, partition).cloned()
    }
}

fn leader_of(metadata: &ClusterMetadata, topic: usize, partition: u32) -> Result<&Address, Error> {
    let name = &metadata.topics[topic].name;
    let leader = metadata.leader(topic, partition);
    leader.ok_or_else(|| Code::LEADER_NOT_AVAILABLE.error(format_args!("{name}-{partition}")))
}
