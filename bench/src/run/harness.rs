//! What is set up before a load: its values, the mock, the topics and the producers.

use kring::{Config, Io};
use kring_engine::Settings;
use kring_mock::Cluster;

use super::connecting::{CLOSE_TIMEOUT, OpenTopics, open_topics, unready_topic};
use super::host::{HostLimits, raise_descriptor_limit};
use super::resource_usage::ResourceUsage;
use super::send_target::LoadProducer;
use crate::admin::Admin;
use crate::exit::Failure;
use crate::load::{Contents, Load, Pace};
use crate::output::note;
use crate::result::TopicDescription;

const MIN_IN_SYNC: &str = "min.insync.replicas";
const CODEC: &str = "compression.type";
const MOCK_BROKERS: u32 = 3;
const MOCK_PARTITIONS: u32 = 12;
/// What the embedded mock may hold of one load, for `--verify` or `--backlog`.
pub const MOCK_MEMORY: u64 = 1 << 30;
/// About what a batch adds to each record.
const RECORD_OVERHEAD: f64 = 25.0;
/// What it keeps for readers.
const MOCK_RETENTION: u64 = 256 << 20;

/// Can drive one load after another, if they differ only in pace and length.
pub struct Harness {
    pub(super) contents: Contents,
    /// With the embedded mock's real address.
    pub(super) settings: Settings,
    pub(super) workload_changes: Vec<String>,
    pub limits: HostLimits,
    pub(super) admin: Admin,
    pub topics: Vec<TopicDescription>,
    pub(super) producers: Producers,
    pub(super) mock: Option<Cluster>,
}

/// The producers that last from one load to the next.
pub struct Producers {
    pub config: Config,
    /// None with `--local`. Nothing would poll those between loads, so each load connects its own.
    connected: Vec<(LoadProducer, OpenTopics)>,
}

impl Harness {
    /// It may give a workload fewer clients than that asks for.
    pub fn new(load: &mut Load) -> Result<Self, Failure> {
        raise_descriptor_limit();
        let mock = load.embedded_mock.then(|| start_mock(load)).transpose()?;
        let mut config = load.config.clone();
        if let Some(mock) = &mock {
            config = config.bootstrap(mock.bootstrap_servers());
        }
        let settings = kring::internal::settings(&config)?;
        let mut admin = Admin::new(settings.clone());
        // It checks the login, and says best what is wrong with it.
        let first = LoadProducer::connect(config.clone(), load.transactional(0))?;
        let mut producers = Producers { config, connected: vec![(first, Vec::new())] };
        // Before a producer asks for the topics, which may create them with the defaults.
        if let Some(new) = &load.new_topics {
            note_existing(&admin.create(&load.topics, new)?);
        }
        let limits = limits_for(&mut admin, load)?;
        let workload_changes = limits.fit(load)?;
        workload_changes.iter().for_each(|change| note(format_args!("Warning: {change}.")));
        producers.connect(load)?;

        let configs = admin.topic_configs(&load.topics, &[MIN_IN_SYNC, CODEC]);
        let config = |topic: &str, key: &str| configs.get(&(topic.into(), key.into()));
        let topics =
            admin.describe(&load.topics)?.topics.into_iter().map(|topic| TopicDescription {
                min_insync_replicas: config(&topic.name, MIN_IN_SYNC)
                    .and_then(|it| it.parse().ok()),
                compression_type: config(&topic.name, CODEC)
                    .filter(|it| *it != "producer")
                    .cloned(),
                partitions: topic.leaders.len() as u32,
                replication_factor: topic.replication_factor,
                name: topic.name,
            });
        let (topics, contents) = (topics.collect(), load.contents());
        Ok(Self { contents, settings, workload_changes, limits, admin, topics, producers, mock })
    }

    /// Makes the topics of a later load on this cluster, and refuses one that could not run.
    pub fn check(&mut self, load: &Load, needs_its_partitions: bool) -> Result<(), Failure> {
        if let Some(new) = &load.new_topics {
            let existing = self.admin.create(&load.topics, new)?;
            let mut topics = self.admin.describe(&existing)?.topics.into_iter();
            let other = topics
                .find(|it| needs_its_partitions && it.leaders.len() != new.partitions as usize);
            if let Some(topic) = other {
                let (name, count) = (topic.name, topic.leaders.len());
                return Err(Failure::usage(format!(
                    "{name} exists with {count} partitions: give another --topic"
                )));
            }
        }
        limits_for(&mut self.admin, load)?.fit(&mut load.clone()).map(drop)
    }

    /// Closes the producers, and connects as many new ones as this load has.
    pub fn reconnect(&mut self, load: &Load) -> Result<(), Failure> {
        self.producers.close();
        if load.local { Ok(()) } else { self.producers.connect(load) }
    }
}

fn limits_for(admin: &mut Admin, load: &Load) -> Result<HostLimits, Failure> {
    let found = match load.new_topics {
        Some(_) => Some(admin.describe(&load.topics)?),
        None => admin.describe_once(&load.topics).ok(),
    };
    if let Some(found) = found {
        return Ok(HostLimits::new(found.brokers.len(), found.partitions().count()));
    }
    // The producers are yet to have them made.
    let brokers = admin.describe(&[])?.brokers.len();
    Ok(HostLimits::new(brokers, brokers * load.topics.len()))
}

fn note_existing(topics: &[String]) {
    match topics {
        [] => {}
        [topic] => note(format_args!("Topic {topic} exists, and is used as it is.")),
        [topic, others @ ..] => note(format_args!(
            "Topic {topic} and {} more exist, and are used as they are.",
            others.len()
        )),
    }
}

impl Producers {
    /// Connects those that are missing, and waits until all can write to their topics.
    fn connect(&mut self, load: &Load) -> Result<(), Failure> {
        // With `--local`, one producer checks the login and has the topics made, and then closes.
        for index in 0..if load.local { 1 } else { load.producers } {
            if self.connected.len() == index as usize {
                let producer =
                    LoadProducer::connect(self.config.clone(), load.transactional(index))?;
                self.connected.push((producer, Vec::new()));
            }
            let (producer, topics) = &mut self.connected[index as usize];
            *topics = open_topics(load, index, |name| producer.topic(name))?;
        }
        let topics = self.connected.iter().flat_map(|(_, topics)| topics);
        let pending = Vec::from_iter(topics.map(|(_, topic)| topic.ready()));
        pending.into_iter().try_for_each(|ready| ready.wait().map_err(unready_topic))?;
        if load.local {
            self.close();
        }
        Ok(())
    }

    /// Threads divide the producers among them, or share them if there are too few.
    pub fn of_thread(
        &self,
        thread: u32,
        threads: u32,
    ) -> impl Iterator<Item = &(LoadProducer, OpenTopics)> {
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
    if let (Some(build), Pace::Steady(rate)) = (load.backlog_build(), &load.pace)
        && build.as_secs_f64() * rate * (load.mean_size() + RECORD_OVERHEAD) > MOCK_MEMORY as f64
    {
        return Err(Failure::usage(
            "the embedded mock keeps at most 1 GiB: give a smaller --backlog, or --bootstrap-server",
        ));
    }
    let retention = match &load.reading {
        _ if load.verify || load.backlog_build().is_some() => 2 * MOCK_MEMORY,
        Some(_) => MOCK_RETENTION,
        None => 0,
    };
    let mock = Cluster::builder()
        .brokers(MOCK_BROKERS)
        .default_partitions(MOCK_PARTITIONS)
        .retention_bytes(retention)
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
