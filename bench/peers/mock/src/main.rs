//! `mock-driver BROKERS SERVICE_MS TOPIC:PARTITIONS...` serves a mock cluster that keeps no
//! records. With a service time, a broker works on several requests of a connection at once.
//! It prints its address, and stops when its input closes.

use std::error::Error;
use std::io;
use std::time::Duration;

fn main() -> Result<(), Box<dyn Error>> {
    let args = Vec::from_iter(std::env::args().skip(1));
    let [brokers, service_ms, topics @ ..] = args.as_slice() else {
        return Err("usage: mock-driver BROKERS SERVICE_MS TOPIC:PARTITIONS...".into());
    };
    let service = Duration::from_millis(service_ms.parse()?);
    let builder = kring_mock::Cluster::builder().brokers(brokers.parse()?).retention_bytes(0);
    let cluster = builder.overlap_requests(!service.is_zero()).start()?;
    for broker in 0..brokers.parse()? {
        cluster.set_broker_delay(broker, service)?;
    }
    for topic in topics {
        let (name, partitions) = topic.split_once(':').ok_or("a topic is NAME:PARTITIONS")?;
        cluster.create_topic(name, partitions.parse()?)?;
    }
    println!("{}", cluster.bootstrap_servers());
    io::copy(&mut io::stdin(), &mut io::sink())?;
    Ok(())
}
