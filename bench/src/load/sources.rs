//! What a load's flags name outside themselves. It is read once, however many loads follow.

use std::path::Path;

use kring::Config;

use super::args::LoadArgs;
use super::client::names_brokers;
use super::driver::Driver;
use super::sample_topic;
use super::samples::{Sample, Samples};
use super::workload::{Workload, WorkloadRate};
use crate::exit::Failure;
use crate::output::{Input, note};

pub struct Sources {
    /// The driver's properties, and over them those of the client's flags.
    pub config: Config,
    pub driver: Driver,
    pub workload: Option<Workload>,
    pub samples: Option<Samples>,
    /// The files that were read.
    pub inputs: Vec<Input>,
}

impl Sources {
    pub fn read(args: &LoadArgs) -> Result<Self, Failure> {
        let (files, records, mut inputs) = (&args.files, &args.records, Vec::new());
        let workload = read("--workload", files.workload.as_deref(), &mut inputs, Workload::read)?;
        let driver = read("--driver", files.driver.as_deref(), &mut inputs, Driver::read)?;
        let (driver, config) = driver.unwrap_or_else(|| (Driver::default(), Config::new("")));
        let config = args.client.config_over(config)?;
        inputs.extend(args.client.inputs(&config));

        let generates = records.record_size.is_some()
            || records.payload.is_some()
            || records.compression_ratio.is_some()
            || !args.topics.topic_record_size.is_empty();
        let samples = if let Some(topic) = &records.sample_topic {
            let about = |failure: Failure| failure.about(format_args!("--sample-topic {topic}"));
            Some(sample(topic, &config).map_err(about)?)
        } else if let path @ Some(_) = records.payload_file.as_deref() {
            read("--payload-file", path, &mut inputs, Samples::of_lines)?
        } else if let path @ Some(_) = records.sample_file.as_deref() {
            read("--sample-file", path, &mut inputs, Samples::of_json_lines)?
        } else if let Some(workload) = workload.as_ref().filter(|_| !generates) {
            inputs.extend(workload.payload_file.iter().map(|it| Input::new("payloadFile", &it.0)));
            read("--workload", files.workload.as_deref(), &mut inputs, |_| workload.payload())?
                .flatten()
        } else {
            None
        };
        Ok(Self { config, driver, workload, samples, inputs })
    }

    pub fn has_rate(&self) -> bool {
        self.workload.as_ref().is_some_and(|it| matches!(it.rate, WorkloadRate::Steady(_)))
    }

    /// Whether the workload asks for a search, and no flag gives a rate in its place.
    pub fn asks_for_search(&self, args: &LoadArgs) -> bool {
        let pace = &args.pace;
        let has_rate = pace.rate.is_some() || pace.ramp.is_some() || !pace.steps.is_empty();
        self.workload.as_ref().is_some_and(|it| it.rate == WorkloadRate::Search)
            && !has_rate
            && args.topics.topic_rate.is_empty()
    }
}

fn read<T>(
    flag: &str,
    path: Option<&Path>,
    inputs: &mut Vec<Input>,
    read: impl FnOnce(&Path) -> Result<T, String>,
) -> Result<Option<T>, Failure> {
    let Some(path) = path else { return Ok(None) };
    inputs.push(Input::new(flag, path));
    let refuse = |why| Failure::usage(why).about(format_args!("{flag} {}", path.display()));
    read(path).map(Some).map_err(refuse)
}

fn sample(topic: &str, config: &Config) -> Result<Samples, Failure> {
    if !names_brokers(config) {
        return Err(Failure::usage("it needs --bootstrap-server"));
    }
    let settings = kring::internal::settings(config)?;
    let samples = sample_topic::take(&settings, topic, sample_topic::DEFAULT_RECORDS)?;
    note(format_args!("Records taken from {topic}: {}.", samples.len()));
    let largest = (samples.iter().map(Sample::size).max().unwrap_or(0), "a record".into());
    Samples::of(("sample-topic", topic.into()), samples, largest).map_err(Failure::usage)
}
