//! Describing and creating topics. Nothing here deletes or alters one.

use std::collections::{BTreeSet, HashMap};

use kring_engine::protocol::{Code, Metadata, Request};
use kring_engine::{Address, Error, ErrorKind};

use super::client::Admin;
use super::common::check_code;
use super::metadata::{ClusterMetadata, METADATA};
use super::request::RequestType;

pub const CREATE_TOPICS: RequestType =
    RequestType { name: "CreateTopics", key: 19, versions: 2..=5, flexible_from: 5 };
const DESCRIBE_CONFIGS: RequestType =
    RequestType { name: "DescribeConfigs", key: 32, versions: 1..=4, flexible_from: 4 };

const TOPIC_ALREADY_EXISTS: Code = Code(36);
const NOT_CONTROLLER: Code = Code(41);
const TOPIC_RESOURCE: i8 = 2;
/// A controller refuses a request that makes 10,000 topics, partitions and settings together.
const ENTRIES_PER_REQUEST: usize = 2000;

type TopicConfigs = HashMap<(String, String), String>;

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

    /// Makes the topics that are missing, and gives the others, which are left as they are.
    pub fn create(&mut self, topics: &[String], new: &NewTopics) -> Result<Vec<String>, Error> {
        let entries_each = 1 + new.partitions as usize + new.configs.len();
        let mut made = BTreeSet::new();
        for chunk in topics.chunks((ENTRIES_PER_REQUEST / entries_each).max(1)) {
            self.with_retries(|admin| {
                let (metadata, mut missing) = (admin.request_metadata(chunk)?, Vec::new());
                for topic in &metadata.topics {
                    match topic.code {
                        Code::UNKNOWN_TOPIC_OR_PARTITION => missing.push(topic.name.as_str()),
                        code => check_code(code, format_args!("cannot describe {}", topic.name))?,
                    }
                }
                if missing.is_empty() {
                    return Ok(());
                }
                let no_controller =
                    || Error::new(ErrorKind::Broker, "the cluster has no controller");
                let controller =
                    metadata.address(Some(metadata.controller)).ok_or_else(no_controller)?;
                admin.create_at(controller, (&missing, new), metadata.brokers.len(), &mut made)
            })?;
        }
        Ok(topics.iter().filter(|topic| !made.contains(*topic)).cloned().collect())
    }

    fn create_at(
        &mut self,
        to: &Address,
        (topics, new): (&[&str], &NewTopics),
        brokers: usize,
        made: &mut BTreeSet<String>,
    ) -> Result<(), Error> {
        let timeout = self.settings.request_timeout;
        let reply = self.call(to, CREATE_TOPICS, |version, w| {
            // An earlier version cannot ask for the cluster's default (KIP-464).
            let default_factor = if version >= 4 { -1 } else { brokers.min(3) as i16 };
            w.array(topics, |w, topic| {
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
            });
            w.millis(timeout);
            w.bool(false); // validate only
        })?;
        let r = &mut reply.reader();
        let _throttle = r.i32()?;
        for _ in 0..r.count()? {
            let (topic, code, message) = (r.string()?, r.code()?, r.text()?);
            let context = format!("cannot create {}", topic.escape_debug());
            match code {
                Code::NONE => drop(made.insert(topic.to_owned())),
                TOPIC_ALREADY_EXISTS => {}
                NOT_CONTROLLER | Code::REQUEST_TIMED_OUT => return Err(code.error(context)),
                _ => {
                    let why = message.unwrap_or_else(|| format!("{code:?}"));
                    return Err(Error::new(ErrorKind::Config, format!("{context}: {why}")));
                }
            }
            if reply.version >= 5 {
                let (_partitions, _replication_factor) = (r.i32()?, r.i16()?);
                r.array(|r| {
                    let (_name, _value, _flags) = (r.string()?, r.nullable_string()?, r.take(3)?);
                    r.skip_tags()
                })?;
            }
            r.skip_tags()?;
        }
        Ok(())
    }

    /// These settings, by topic and key. It lacks those that the cluster will not tell of, as it
    /// need not to a principal that only writes.
    pub fn topic_configs(&mut self, topics: &[String], keys: &[&str]) -> TopicConfigs {
        let chunks = topics.chunks(ENTRIES_PER_REQUEST);
        let told =
            chunks.map_while(|chunk| self.with_retries(|it| it.describe_configs(chunk, keys)).ok());
        told.flatten().collect()
    }

    fn describe_configs(
        &mut self,
        topics: &[String],
        keys: &[&str],
    ) -> Result<TopicConfigs, Error> {
        let reply = self.call_any(DESCRIBE_CONFIGS, |version, w| {
            w.array(topics, |w, topic| {
                w.i8(TOPIC_RESOURCE);
                w.string(topic);
                w.array(keys, |w, name| w.string(name));
                w.no_tags();
            });
            w.bool(false); // synonyms
            if version >= 3 {
                w.bool(false); // documentation
            }
        })?;
        let (r, mut found) = (&mut reply.reader(), TopicConfigs::new());
        let _throttle = r.i32()?;
        for _ in 0..r.count()? {
            let (code, _message, _kind, topic) = (r.code()?, r.text()?, r.i8()?, r.string()?);
            if code == Code::UNKNOWN_TOPIC_OR_PARTITION {
                return Err(code.error(topic.escape_debug()));
            }
            r.array(|r| {
                let (name, value, _flags) = (r.string()?, r.nullable_string()?, r.take(3)?);
                found.extend(value.map(|value| ((topic.into(), name.into()), value.into())));
                let _synonyms = r.array(|r| {
                    let (_name, _value, _source) = (r.string()?, r.nullable_string()?, r.i8()?);
                    r.skip_tags()
                })?;
                if reply.version >= 3 {
                    let (_type, _documentation) = (r.i8()?, r.nullable_string()?);
                }
                r.skip_tags()
            })?;
            r.skip_tags()?;
        }
        Ok(found)
    }

    fn request_metadata(&mut self, names: &[String]) -> Result<ClusterMetadata, Error> {
        let topics = &Vec::from_iter(names.iter().map(String::as_str));
        let request = Metadata { topics, auto_create: false };
        let reply = self.call_any(METADATA, |version, w| request.encode(version, w))?;
        ClusterMetadata::of(Metadata::decode(reply.version, &mut reply.reader())?, names)
    }
}
