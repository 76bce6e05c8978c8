//! Describing and creating topics. Nothing here deletes or alters one.

use kring_engine::protocol::{Code, Reader, TopicId, printable};
use kring_engine::{Address, Error, ErrorKind};

use super::{Admin, RequestType, check_code, expect_one, malformed};

const METADATA: RequestType = RequestType { name: "Metadata", key: 3, version: 11 };
const CREATE_TOPICS: RequestType = RequestType { name: "CreateTopics", key: 19, version: 5 };
const DESCRIBE_CONFIGS: RequestType = RequestType { name: "DescribeConfigs", key: 32, version: 4 };

const TOPIC_ALREADY_EXISTS: Code = Code(36);
const NOT_CONTROLLER: Code = Code(41);
const TOPIC_RESOURCE: i8 = 2;

/// How to make the topics that are missing.
#[derive(Clone, Debug)]
pub struct NewTopics {
    pub partitions: u32,
    /// `None` is the cluster's default.
    pub replication_factor: Option<u16>,
    pub configs: Vec<(String, String)>,
}

#[derive(Clone, Debug)]
pub struct ClusterMetadata {
    pub brokers: Vec<(i32, Address)>,
    controller: i32,
    /// In the order in which they were asked for.
    pub topics: Vec<TopicMetadata>,
}

#[derive(Clone, Debug)]
pub struct TopicMetadata {
    pub name: String,
    code: Code,
    /// Of each partition.
    pub leaders: Vec<Option<i32>>,
    pub replication_factor: u32,
}

impl ClusterMetadata {
    pub(super) fn address(&self, broker: Option<i32>) -> Option<Address> {
        self.brokers.iter().find(|(id, _)| Some(*id) == broker).map(|(_, address)| address.clone())
    }
}

impl Admin {
    /// Waits for topics that are still being created.
    pub fn describe(&mut self, topics: &[String]) -> Result<ClusterMetadata, Error> {
        self.with_retries(|admin| admin.describe_once(topics))
    }

    pub fn describe_once(&mut self, topics: &[String]) -> Result<ClusterMetadata, Error> {
        let metadata = self.request_metadata(topics)?;
        for topic in &metadata.topics {
            check_code(topic.code, format_args!("cannot describe {}", topic.name))?;
        }
        Ok(metadata)
    }

    /// Tells whether the topic was made. One that exists is left as it is.
    pub fn create(&mut self, topic: &str, new: &NewTopics) -> Result<bool, Error> {
        self.with_retries(|admin| {
            let metadata = admin.request_metadata(&[topic.to_owned()])?;
            match metadata.topics[0].code {
                Code::UNKNOWN_TOPIC_OR_PARTITION => {}
                code => {
                    return check_code(code, format_args!("cannot describe {topic}"))
                        .map(|()| false);
                }
            }
            let no_controller = || Error::new(ErrorKind::Broker, "the cluster has no controller");
            let controller =
                metadata.address(Some(metadata.controller)).ok_or_else(no_controller)?;
            admin.create_at(&controller, topic, new)
        })
    }

    fn create_at(&mut self, to: &Address, topic: &str, new: &NewTopics) -> Result<bool, Error> {
        let timeout = self.settings.request_timeout;
        let reply = self.call(to, CREATE_TOPICS, |w| {
            w.count(1);
            w.string(topic);
            w.i32(new.partitions as i32);
            w.i16(new.replication_factor.map_or(-1, |factor| factor as i16));
            w.count(0); // assignments
            w.array(&new.configs, |w, (name, value)| {
                w.string(name);
                w.string(value);
                w.no_tags();
            });
            w.no_tags();
            w.millis(timeout);
            w.bool(false); // validate only
        })?;
        let r = &mut Reader::new(&reply, true);
        let _throttle = r.i32()?;
        expect_one(r)?;
        let (_name, code, message) = (r.string()?, r.code()?, r.text()?);
        let context = format!("cannot create {topic}");
        match (code, message) {
            (Code::NONE, _) => Ok(true),
            (TOPIC_ALREADY_EXISTS, _) => Ok(false),
            (NOT_CONTROLLER | Code::REQUEST_TIMED_OUT, _) => Err(code.error(context)),
            (_, message) => {
                let why = message.unwrap_or_else(|| format!("{code:?}"));
                Err(Error::new(ErrorKind::Config, format!("{context}: {why}")))
            }
        }
    }

    /// `None` if the cluster will not tell, as it need not to a principal that only writes.
    pub fn min_insync_replicas(&mut self, topic: &str) -> Option<u32> {
        const NAME: &str = "min.insync.replicas";
        let value = self.with_retries(|admin| {
            let reply = admin.call_any(DESCRIBE_CONFIGS, |w| {
                w.count(1);
                w.i8(TOPIC_RESOURCE);
                w.string(topic);
                w.array(&[NAME], |w, name| w.string(name));
                w.no_tags();
                w.bool(false); // synonyms
                w.bool(false); // documentation
            })?;
            let r = &mut Reader::new(&reply, true);
            let _throttle = r.i32()?;
            expect_one(r)?;
            match r.code()? {
                code @ Code::UNKNOWN_TOPIC_OR_PARTITION => return Err(code.error(topic)),
                Code::NONE => {}
                _ => return Ok(None),
            }
            let (_message, _kind, _topic) = (r.text()?, r.i8()?, r.string()?);
            expect_one(r)?;
            let (_name, value) = (r.string()?, r.nullable_string()?);
            Ok(value.and_then(|value| value.parse().ok()))
        });
        value.ok().flatten()
    }

    fn request_metadata(&mut self, names: &[String]) -> Result<ClusterMetadata, Error> {
        let reply = self.call_any(METADATA, |w| {
            w.array(names, |w, name| {
                w.topic_id(TopicId::default());
                w.string(name);
                w.no_tags();
            });
            w.bool(false); // create missing topics
            w.bool(false); // authorized operations
        })?;
        let r = &mut Reader::new(&reply, true);
        let _throttle = r.i32()?;
        let mut brokers = r.array(broker)?;
        brokers.sort();
        let (_cluster, controller) = (r.text()?, r.i32()?);
        let listed = r.array(topic)?;
        let find = |name: &String| {
            let found = listed.iter().find(|topic| topic.name == *name).cloned();
            found.ok_or_else(|| malformed(format_args!("it leaves out {name}")))
        };
        Ok(ClusterMetadata {
            brokers,
            controller,
            topics: names.iter().map(find).collect::<Result<_, _>>()?,
        })
    }
}

fn broker(r: &mut Reader<'_>) -> Result<(i32, Address), Error> {
    let (id, host, port, _rack) = (r.i32()?, r.bytes()?, r.i32()?, r.text()?);
    r.skip_tags()?;
    let port = port.try_into().map_err(|_| malformed("a port is out of range"))?;
    Ok((id, Address { host: printable(host), port }))
}

fn topic(r: &mut Reader<'_>) -> Result<TopicMetadata, Error> {
    let (code, name, _id, _internal) = (r.code()?, r.string()?, r.topic_id()?, r.bool()?);
    let mut partitions = r.array(|r| {
        let (_code, index, leader, _epoch) = (r.code()?, r.i32()?, r.i32()?, r.i32()?);
        let replicas = r.array(Reader::i32)?.len() as u32;
        r.skip_i32_array()?; // in sync
        r.skip_i32_array()?; // offline
        r.skip_tags()?;
        Ok((index, (leader >= 0).then_some(leader), replicas))
    })?;
    let _operations = r.i32()?;
    r.skip_tags()?;
    partitions.sort_unstable();
    Ok(TopicMetadata {
        name: name.to_owned(),
        code,
        leaders: partitions.iter().map(|partition| partition.1).collect(),
        replication_factor: partitions.iter().map(|partition| partition.2).min().unwrap_or(0),
    })
}
