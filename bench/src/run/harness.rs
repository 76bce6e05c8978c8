//! What is set up before a load: its values, the mock, the topics and the producers.

use kring::{Config, Io, Topic};
use kring_mock::Cluster;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::connecting::{CLOSE_TIMEOUT, open_topics, unready_topic};
use super::resource_usage::ResourceUsage;
use super::send_target::LoadProducer;
use crate::admin::Admin;
use crate::exit::Failure;
use crate::load::{Load, Payloads};
use crate::output::note;
use crate::result::TopicDescription;

const MOCK_BROKERS: u32 = 3;
const MOCK_PARTITIONS: u32 = 12;
/// What the embedded mock may hold of one load, for `--verify`.
pub const MOCK_MEMORY: u64 = 1 << 30;

/// Can drive one load after another, if they differ only in pace and length.
pub struct Harness {
    pub(super) payloads: Payloads,
    pub(super) admin: Admin,
    pub(super) topics: Vec<TopicDescription>,
    pub(super) producers: Producers,
    pub(super) mock: Option<Cluster>,
}

/// The producers that last from one load to the next.
pub struct Producers {
    pub config: Config,
    /// None with `--local`. Nothing would poll those between loads, so each load connects its own.
    connected: Vec<(LoadProducer, Vec<Topic>)>,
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
        let producers = Producers { config, connected: Vec::new() };
        let mut harness = Self { payloads, admin, topics: Vec::new(), producers, mock };
        // With `--local`, one producer checks the login and has the topics made, and then closes.
        for index in 0..if load.local { 1 } else { load.producers } {
            let config = harness.producers.config.clone();
            let producer = LoadProducer::connect(config, load.transactional(index))?;
            // Before the producer asks for the topics, which may create them with the defaults.
            if index == 0 {
                harness.create_topics(load)?;
            }
            let topics = open_topics(load, |name| producer.topic(name))?;
            harness.producers.connected.push((producer, topics));
        }
        harness.producers.await_topics()?;
        if load.local {
            harness.producers.close();
        }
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
}

impl Producers {
    fn await_topics(&self) -> Result<(), Failure> {
        let topics = self.connected.iter().flat_map(|(_, topics)| topics);
        let pending = Vec::from_iter(topics.map(Topic::ready));
        pending.into_iter().try_for_each(|ready| ready.wait().map_err(unready_topic))
    }

    /// Threads divide the producers among them, or share them if there are too few.
    pub fn of_thread(
        &self,
        thread: u32,
        threads: u32,
    ) -> impl Iterator<Item = &(LoadProducer, Vec<Topic>)> {
        self.connected.iter().skip(thread as usize % self.connected.len()).step_by(threads as usize)
    }

    pub fn io(&self) -> Io {
        self.connected[0].0.io()
    }

    pub fn usage(&self) -> ResourceUsage {
        ResourceUsage::read(self.connected.iter().map(|(producer, _)| producer.stats()))
    }

    fn close(&mut self) {
        self.connected.drain(..).for_each(|(producer, _)| producer.close(CLOSE_TIMEOUT));
    }
}

impl Drop for Producers {
    fn drop(&mut self) {
        self.close();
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
