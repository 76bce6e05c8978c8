//! Whether a real producer starts, and can write.

use std::time::Duration;

use kring::{Config, Error, Producer, Record};

use super::findings::Findings;
use crate::exit::Failure;

const KEY_AND_VALUE: &str = "kring-bench doctor";
const MISSING_TOPIC_TIMEOUT: Duration = Duration::from_secs(2);

pub fn check(findings: &mut Findings, config: Config, topic: Option<&str>) -> Result<(), Failure> {
    if config.transactional_id().is_some() {
        findings.skip("transactional", "its id is not tried: that would fence whoever holds it")?;
    }
    let config = config
        .set("transactional.id", "")?
        .auto_create_topics(false)
        .missing_topic_timeout(MISSING_TOPIC_TIMEOUT);
    let producer = match Producer::connect(config).wait() {
        Ok(producer) => producer,
        Err(error) => return findings.fail("producer", error),
    };
    findings.ok("producer", "starts")?;
    match topic.map(|topic| write(&producer, topic)) {
        Some(Ok(place)) => findings.ok("write", place),
        Some(Err(error)) => findings.fail("write", error),
        None => findings.skip("write", "name a topic with --topic to have one record written"),
    }
}

/// Tells where the record went. It has a key, since a compacted topic needs one.
fn write(producer: &Producer, name: &str) -> Result<String, Error> {
    let topic = producer.topic(name)?;
    let receipt =
        producer.send(Record::to(&topic).key(KEY_AND_VALUE).value(KEY_AND_VALUE)).wait()?;
    let delivery = receipt.wait().map_err(|failure| failure.cause)?;
    let offset = delivery.offset.map_or("unknown".into(), |offset| offset.to_string());
    Ok(format!("one record to {name}, partition {}, offset {offset}", delivery.partition))
}
