//! Sends one record, and prints where it landed.
//!
//! `cargo run --example first_record [ADDRESS]`

mod cluster;

use kring::{Producer, Record};

#[tokio::main]
async fn main() -> cluster::Result {
    let (config, _mock) = cluster::config()?;
    let producer = Producer::connect(config).await?;
    let greetings = producer.topic("greetings")?;

    let receipt = producer.send(Record::to(&greetings).key("en").value("hello")).await?;
    println!("{:?}", receipt.await?);
    Ok(())
}
