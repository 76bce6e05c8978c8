//! Describing and creating topics. Nothing here deletes or alters one.

use kring_engine::protocol::{Code, Metadata, Request};
use kring_engine::{Address, Error, ErrorKind};

use super::client::{Admin, RequestType};
use super::metadata::ClusterMetadata;
use super::reply::{check_code, expect_one};

const METADATA: RequestType =
    RequestType { name: "Metadata", key: 3, versions: Metadata::VERSIONS, flexible_from: 9 };
pub const CREATE_TOPICS: RequestType =
    RequestType { name: "CreateTopics", key: 19, versions: 2..=5, flexible_from: 5 };
const DESCRIBE_CONFIGS: RequestType =
    RequestType { name: "DescribeConfigs", key: 32, versions: 1..=4, flexible_from: 4 };

const TOPIC_ALREADY_EXISTS: Code = Code(36);
const NOT_CONTROLLER: Code = Code(41);
const TOPIC_RESOURCE: i8 = 2;

/// How to make the topics that are missing.
#[derive(Clone, Debug)]
pub struct NewTopics {
    pub partitions: u32,
    /// `None` is the cluster's default, or up to three where the cluster cannot be asked for that.
    pub replication_factor: Option<u16>,
    pub configs: Vec<(String, String)>,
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
            admin.create_at(&controller, (topic, new), metadata.brokers.len())
        })
    }

    fn create_at(
        &mut self,
        to: &Address,
        (topic, new): (&str, &NewTopics),
        brokers: usize,
    ) -> Result<bool, Error> {
        let timeout = self.settings.request_timeout;
        let reply = self.call(to, CREATE_TOPICS, |version, w| {
            // An earlier version cannot ask for the cluster's default (KIP-464).
            let default_factor = if version >= 4 { -1 } else { brokers.min(3) as i16 };
            w.count(1);
            w.string(topic);
            w.i32(new.partitions as i32);
            w.i16(new.replication_factor.map_or(default_factor, |factor| factor as i16));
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
        let r = &mut reply.reader();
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
            let reply = admin.call_any(DESCRIBE_CONFIGS, |version, w| {
                w.count(1);
                w.i8(TOPIC_RESOURCE);
                w.string(topic);
                w.array(&[NAME], |w, name| w.string(name));
                w.no_tags();
                w.bool(false); // synonyms
                if version >= 3 {
                    w.bool(false); // documentation
                }
            })?;
            let r = &mut reply.reader();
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
        let topics = &Vec::from_iter(names.iter().map(String::as_str));
        let request = Metadata { topics, auto_create: false };
        let reply = self.call_any(METADATA, |version, w| request.encode(version, w))?;
        ClusterMetadata::of(Metadata::decode(reply.version, &mut reply.reader())?, names)
    }
}
