//! What is set up before a load: its values, the mock, the topics and the producers.

use std::time::Duration;

use kring::{ErrorKind, Topic};
use kring_mock::Cluster;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::resource_usage::ResourceUsage;
use super::send_target::{LoadProducer, SendTarget};
use crate::admin::Admin;
use crate::exit::Failure;
use crate::load::{Load, Payloads};
use crate::output::note;
use crate::result::TopicDescription;

const MOCK_BROKERS: u32 = 3;
const MOCK_PARTITIONS: u32 = 12;
/// What the embedded mock may hold of one load, for `--verify`.
pub const MOCK_MEMORY: u64 = 1 << 30;
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

/// Can drive one load after another, if they differ only in pace and length.
pub struct Harness {
    pub(super) payloads: Payloads,
    pub(super) admin: Admin,
    pub(super) topics: Vec<TopicDescription>,
    pub(super) producers: Vec<(LoadProducer, Vec<Topic>)>,
    pub(super) mock: Option<Cluster>,
}

impl Harness {
    pub fn new(load: &Load) -> Result<Self, Failure> {
        let payloads = load.payloads()?;
        // Many producers exceed the usual soft limit on sockets. If this fails, connecting says so.
        let files = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });

        let mock = load.embedded_mock.then(|| start_mock(load)).transpose()?;
        let mut config = load.config.clone();
        if let Some(mock) = &mock {
            config = config.bootstrap(mock.bootstrap_servers());
        }
        let admin = Admin::new(kring::internal::settings(&config)?);
        let mut harness = Self { payloads, admin, topics: Vec::new(), producers: Vec::new(), mock };
        for index in 0..load.producers {
            let producer = LoadProducer::connect(config.clone(), load.transactional(index))?;
            // Before the producer asks for the topics, which may create them with the defaults.
            if index == 0 {
                harness.create_topics(load)?;
            }
            let topics: Result<_, _> =
                load.topics.iter().map(|name| producer.topic(name)).collect();
            harness
                .producers
                .push((producer, topics.map_err(|e| Failure::from(e).about("--topic"))?));
        }
        harness.await_topics()?;
        for topic in harness.admin.describe(&load.topics)?.topics {
            harness.topics.push(TopicDescription {
                min_insync_replicas: harness.admin.min_insync_replicas(&topic.name),
                partitions: topic.leaders.len() as u32,
                replication_factor: topic.replication_factor,
                name: topic.name,
            });
        }
        Ok(harness)
    }

    fn create_topics(&mut self, load: &Load) -> Result<(), Failure> {
        let Some(new) = &load.new_topics else { return Ok(()) };
        for topic in &load.topics {
            if !self.admin.create(topic, new)? {
                note(format_args!("Topic {topic} exists, and is used as it is."));
            }
        }
        Ok(())
    }

    fn await_topics(&self) -> Result<(), Failure> {
        let topics = self.producers.iter().flat_map(|(_, topics)| topics);
        for pending in Vec::from_iter(topics.map(Topic::ready)) {
            pending.wait().map_err(|error| {
                let missing =
                    error.last_cause().unwrap_or(&error).kind() == ErrorKind::UnknownTopic;
                let failure = Failure::from(error);
                if missing { failure.about("--topic (--partitions N creates it)") } else { failure }
            })?;
        }
        Ok(())
    }

    /// Threads divide the producers among them, or share them if there are too few.
    pub(super) fn targets(&self, thread: u32, threads: u32) -> Vec<SendTarget> {
        let producers = self.producers.iter().skip(thread as usize % self.producers.len());
        let own = producers.step_by(threads as usize);
        own.map(|(producer, topics)| producer.target(topics.clone())).collect()
    }

    pub(super) fn usage(&self) -> ResourceUsage {
        ResourceUsage::read(self.producers.iter().map(|(producer, _)| producer.stats()))
    }
}

impl Drop for Harness {
    fn drop(&mut self) {
        self.producers.iter().for_each(|(producer, _)| producer.close(CLOSE_TIMEOUT));
    }
}

fn start_mock(load: &Load) -> Result<Cluster, Failure> {
    let mock = Cluster::builder()
        .brokers(MOCK_BROKERS)
        .default_partitions(MOCK_PARTITIONS)
        .retention_bytes(if load.verify { 2 * MOCK_MEMORY } else { 0 })
        .start();
    mock.map_err(|error| Failure::failed(format!("cannot start the mock cluster: {error}")))
}

/// Prints the settings' notices, and says if the load goes to the embedded mock.
pub fn print_notices(load: &Load) {
    load.config.notices().iter().for_each(|notice| note(format_args!("Note: {notice}.")));
    if load.embedded_mock {
        note(format_args!(
            "No --bootstrap-server, so the load goes to a mock cluster of {MOCK_BROKERS} brokers \
             in this process."
        ));
    }
}
