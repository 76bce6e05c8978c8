//! `sample`: saves the latest records of a topic, for a load on another cluster.

use std::path::PathBuf;

use crate::exit::{Exit, Failure};
use crate::load::{ClientArgs, MAX_SAMPLES, names_brokers, sample_topic, to_json_lines};
use crate::output::{Output, publish};
use crate::units::{self, show_count};

#[derive(clap::Args)]
pub struct SampleArgs {
    /// The topic to read. Nothing is written to it, and no offset is committed
    #[arg(long, short, value_name = "NAME")]
    topic: String,
    /// At most this many, up to 1M
    #[arg(long, value_name = "N", value_parser = units::count)]
    #[arg(default_value_t = sample_topic::DEFAULT_RECORDS)]
    records: u64,
    /// The file to write, for --sample-file. With -, it goes to stdout
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    client: ClientArgs,
}

pub fn execute(args: &SampleArgs) -> Result<Exit, Failure> {
    let config = args.client.config()?;
    if !names_brokers(&config) {
        return Err(Failure::usage("sample needs --bootstrap-server"));
    } else if args.records > MAX_SAMPLES as u64 {
        return Err(Failure::usage(format!("--records: at most {MAX_SAMPLES}")));
    }
    let output = Output::prepare("--output", &args.output, &args.client.inputs(&config))?.private();
    let samples =
        sample_topic::take(&kring::internal::settings(&config)?, &args.topic, args.records)?;
    if samples.is_empty() {
        return Err(Failure::usage(format!("--topic {}: it has no committed records", args.topic)));
    }
    let summary = format!("{} records of {}\n", show_count(samples.len() as u64), args.topic);
    publish(&[(&output, to_json_lines(&samples))], &[], &summary).map(|()| Exit::Success)
}
