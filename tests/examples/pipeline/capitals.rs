//! What this pipeline does with each record, and how it connects.

use kring::{Config, ErrorKind, Record, TransactionalProducer};
use rdkafka::{ClientConfig, Message};

use super::input::Input;
use super::pipeline::{Error, Outcome, Pipeline};

const GROUP: &str = "capitals";
pub const INPUT: &str = "input";
pub const OUTPUT: &str = "output";

/// Each instance needs a name of its own, which it keeps across restarts.
pub fn connect(address: &str, instance: &str) -> Result<Pipeline, Error> {
    let id = format!("{GROUP}-{instance}");
    let producer = TransactionalProducer::connect(Config::new(address), &id).wait()?;
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", address).set("group.id", GROUP).set("group.instance.id", id);
    Ok(Pipeline { input: Input::new(config)?, producer })
}

pub fn capitalise_batch(pipeline: &Pipeline) -> Result<(), Error> {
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
