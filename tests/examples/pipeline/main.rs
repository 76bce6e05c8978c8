//! Copies the topic `input` to `output` in capitals, exactly once, however many instances run and
//! however they die. To build on it, copy this file, `pipeline.rs` and `input.rs`.
//!
//! `cargo run -p kring-tests --features rdkafka --example pipeline [ADDRESS INSTANCE]`

mod demo;
mod input;
mod pipeline;

use kring::{Config, ErrorKind, Record, TransactionalProducer};
use rdkafka::consumer::Consumer;
use rdkafka::{ClientConfig, Message};

use input::Input;
use pipeline::{Error, Outcome, Pipeline};

const GROUP: &str = "capitals";
const INPUT: &str = "input";
const OUTPUT: &str = "output";

fn main() -> Result<(), Error> {
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [] => demo::run(),
        [address, instance] => {
            let pipeline = connect(address, instance)?;
            pipeline.input.consumer.subscribe(&[INPUT])?;
            loop {
                capitalise_batch(&pipeline)?;
            }
        }
        _ => Err("give no arguments, or a broker's address and a name for this instance".into()),
    }
}

/// Each instance needs a name of its own, which it keeps across restarts.
fn connect(address: &str, instance: &str) -> Result<Pipeline, Error> {
    let id = format!("{GROUP}-{instance}");
    let producer = TransactionalProducer::connect(Config::new(address), &id).wait()?;
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", address).set("group.id", GROUP).set("group.instance.id", id);
    Ok(Pipeline { input: Input::new(config)?, producer })
}

fn capitalise_batch(pipeline: &Pipeline) -> Result<(), Error> {
    let output = pipeline.producer.topic(OUTPUT)?;
    let outcome = pipeline.step(|transaction, batch| {
        for consumed in batch {
            let capitals = str::from_utf8(consumed.payload().unwrap_or_default())?.to_uppercase();
            let mut record = Record::to(&output).value(&capitals);
            if let Some(key) = consumed.key() {
                record = record.key(key);
            }
            // A failure rules out the commit, which reports it.
            let _ = transaction.send(record).wait();
        }
        Ok(())
    })?;
    match outcome {
        Outcome::Idle | Outcome::Committed => {}
        // These would fail again. A real pipeline might send such input to a topic of rejects.
        Outcome::Dropped(error) => return Err(error),
        Outcome::Aborted(cause) => match cause.kind() {
            ErrorKind::TooLarge | ErrorKind::InvalidRecord => return Err(cause.into()),
            _ => eprintln!("a batch will be read again after: {cause}"),
        },
    }
    Ok(())
}
