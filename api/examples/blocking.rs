//! Sends many records with no async runtime, and learns of any failure from `close`.
//!
//! `cargo run --example blocking [ADDRESS]`

mod cluster;

use std::time::Duration;

use kring::{Producer, Record};

fn main() -> cluster::Result {
    let (config, _mock) = cluster::config()?;
    let producer = Producer::connect(config).wait()?;
    let readings = producer.topic("readings")?;
    readings.ready().wait()?;

    for number in 0..100_000 {
        let (sensor, reading) = (format!("sensor-{}", number % 100), number.to_string());
        // Waiting for each receipt here would cost a round trip per record.
        producer.send(Record::to(&readings).key(&sensor).value(&reading)).wait()?;
    }
    producer.close(Duration::from_secs(60)).wait()?;
    println!("{} records were written", producer.stats().total().acknowledged);
    Ok(())
}
