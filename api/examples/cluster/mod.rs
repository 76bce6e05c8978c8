//! Where the examples send their records.

use kring::Config;
use kring_mock::Cluster;

pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The address on the command line, or else a mock cluster that runs until it is dropped.
pub fn config() -> Result<(Config, Option<Cluster>)> {
    if let Some(address) = std::env::args().nth(1) {
        return Ok((Config::new(address), None));
    }
    eprintln!("No address was given, so this runs on a mock cluster.");
    let mock = Cluster::builder().brokers(3).default_partitions(6).start()?;
    Ok((Config::new(mock.bootstrap_servers()), Some(mock)))
}
