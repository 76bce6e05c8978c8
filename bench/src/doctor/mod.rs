//! `doctor`: can this host run io_uring, reach the cluster, log in and write?

mod cluster;
mod host;
mod write;

use std::fmt::Display;

use kring::{Error, ErrorKind};

use crate::exit::{Exit, Failure};
use crate::load::{ClientArgs, names_brokers};
use crate::output::print;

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

/// Prints each finding as it is made, since the next may take a timeout to come.
struct Findings {
    exit: Exit,
}

impl Findings {
    fn ok(&self, subject: &str, text: impl Display) -> Result<(), Failure> {
        self.line("ok", subject, text)
    }

    fn skip(&self, subject: &str, text: impl Display) -> Result<(), Failure> {
        self.line("skip", subject, text)
    }

    fn warn(&self, subject: &str, text: impl Display) -> Result<(), Failure> {
        self.line("warn", subject, text)
    }

    fn fail(&mut self, subject: &str, error: Error) -> Result<(), Failure> {
        self.line("FAIL", subject, &error)?;
        let advice = advice(error.last_cause().unwrap_or(&error).kind());
        self.exit = self.exit.max(Failure::from(error).exit);
        advice.map_or(Ok(()), |advice| self.advise(advice))
    }

    fn advise(&self, text: &str) -> Result<(), Failure> {
        self.line("", "", text)
    }

    fn line(&self, mark: &str, subject: &str, text: impl Display) -> Result<(), Failure> {
        print(format_args!("{mark:<5} {subject:<13} {text}\n"))
    }
}

/// What to do, beyond what the error says.
fn advice(kind: ErrorKind) -> Option<&'static str> {
    Some(match kind {
        ErrorKind::Connection | ErrorKind::TimedOut => {
            "Check the host and port, any firewall, and that security.protocol fits the listener."
        }
        ErrorKind::Protocol => "Check that this is a Kafka listener, and security.protocol.",
        ErrorKind::Tls => "Check security.protocol, the trust store and the client's certificate.",
        ErrorKind::Authentication => "Check security.protocol, sasl.mechanism and the credentials.",
        ErrorKind::Authorization => "Ask for an ACL that lets this principal write.",
        ErrorKind::UnknownTopic => "Name a topic that exists: doctor creates none.",
        _ => return None,
    })
}
