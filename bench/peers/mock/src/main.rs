//! `mock-driver BROKERS TOPIC:PARTITIONS...` serves a mock cluster that keeps no records.
//! It prints its address, and stops when its input closes.

use std::error::Error;
use std::io;

fn main() -> Result<(), Box<dyn Error>> {
    let mut args = std::env::args().skip(1);
    let brokers = args.next().ok_or("usage: mock-driver BROKERS TOPIC:PARTITIONS...")?.parse()?;
    let cluster = kring_mock::Cluster::builder().brokers(brokers).retention_bytes(0).start()?;
    for topic in args {
        let (name, partitions) = topic.split_once(':').ok_or("a topic is NAME:PARTITIONS")?;
        cluster.create_topic(name, partitions.parse()?)?;
    }
    println!("{}", cluster.bootstrap_servers());
    io::copy(&mut io::stdin(), &mut io::sink())?;
    Ok(())
}
