//! `doctor`: can this host run io_uring, reach the cluster, log in and write?

mod cluster;
mod findings;
mod host;
mod versions;
mod write;

use crate::exit::{Exit, Failure};
use crate::load::{ClientArgs, names_brokers};
use findings::Findings;

#[derive(clap::Args)]
pub struct DoctorArgs {
    #[command(flatten)]
    client: ClientArgs,
    /// Write one record to this topic, which must exist. Without this flag, nothing is written
    #[arg(long, value_name = "NAME")]
    topic: Option<String>,
}

pub fn execute(args: &DoctorArgs) -> Result<Exit, Failure> {
    let config = args.client.config()?;
    let mut findings = Findings { exit: Exit::Success };
    if !names_brokers(&config) {
        if args.topic.is_some() {
            return Err(Failure::usage("--topic needs --bootstrap-server"));
        }
        host::check(&mut findings, &config)?;
        findings.skip("cluster", "name one with --bootstrap-server or --command-config")?;
        return Ok(findings.exit);
    }
    let settings = kring::internal::settings(&config)?;
    host::check(&mut findings, &config)?;
    config.notices().iter().try_for_each(|notice| findings.line("note", "settings", notice))?;
    if cluster::check(&mut findings, &settings)? {
        write::check(&mut findings, config, args.topic.as_deref())?;
    }
    Ok(findings.exit)
}
