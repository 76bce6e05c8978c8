//! The flags that say where the cluster is, and how to talk to it.

use std::path::{Path, PathBuf};

use kring::{Config, Error};

use crate::exit::Failure;
use crate::output::Input;

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Cluster")]
pub struct ClientArgs {
    /// Brokers, with commas between
    #[arg(long, short, value_name = "HOST:PORT")]
    pub bootstrap_server: Option<String>,
    /// A client's properties file, for Java or librdkafka: TLS, SASL and any other setting
    #[arg(long, value_name = "FILE")]
    pub command_config: Option<PathBuf>,
    /// A producer property, by its Kafka name. Repeatable. It overrides the file
    #[arg(short = 'X', value_name = "KEY=VALUE")]
    pub properties: Vec<String>,
}

impl ClientArgs {
    /// The file, then `-X`, then `--bootstrap-server`. The brokers may still be missing.
    pub fn config(&self) -> Result<Config, Failure> {
        self.config_over(Config::new(""))
    }

    /// The same, with the rest from `base`.
    pub fn config_over(&self, base: Config) -> Result<Config, Failure> {
        let read = |path: Option<&Path>| match path {
            Some(path) => base.and_properties(path),
            None => Ok(base),
        };
        self.config_from("-X", read, |config, _, key, value| config.set(key, value))
    }

    /// The properties file, and the stores that `config` names.
    pub fn inputs(&self, config: &Config) -> Vec<Input> {
        let file = self.command_config.as_deref().map(|path| ("--command-config", path));
        let files = file.into_iter().chain(config.store_paths());
        files.map(|(name, path)| Input::new(name, path)).collect()
    }

    /// For a command whose properties come from another flag. `set` gets the number of each too.
    pub fn config_from(
        &self,
        flag: &str,
        read: impl FnOnce(Option<&Path>) -> Result<Config, Error>,
        set: fn(Config, usize, &str, &str) -> Result<Config, Error>,
    ) -> Result<Config, Failure> {
        let mut config = read(self.command_config.as_deref())
            .map_err(|error| Failure::from(error).about("--command-config"))?;
        for (number, property) in (1..).zip(&self.properties) {
            // The text is not quoted, since it may be a password.
            let malformed = || Failure::usage(format!("{flag} number {number} is not KEY=VALUE"));
            let (key, value) = property.split_once('=').ok_or_else(malformed)?;
            config = set(config, number, key, value)
                .map_err(|error| Failure::from(error).about(flag))?;
        }
        // A load has no earlier records whose partitions it must keep to.
        config = config.or_default_partitioner();
        match self.bootstrap_server.as_deref().map(str::trim) {
            None => Ok(config),
            Some("") => Err(Failure::usage("--bootstrap-server is empty")),
            Some(brokers) => Ok(config.bootstrap(brokers)),
        }
    }
}

pub fn names_brokers(config: &Config) -> bool {
    config.effective().iter().any(|(key, value)| key == "bootstrap.servers" && !value.is_empty())
}
