//! Runs the pipeline on a mock cluster, on input that it writes first.

use std::time::{Duration, Instant};

use kring::{Config, Producer, Record};
use kring_mock::Cluster;
use rdkafka::TopicPartitionList;
use rdkafka::consumer::Consumer;

use super::capitals::{INPUT, OUTPUT, capitalise_batch, connect};
use super::pipeline::Error;

const PARTITIONS: u32 = 3;
const RECORDS: usize = 3_000;
const PATIENCE: Duration = Duration::from_secs(120);

pub fn run() -> Result<(), Error> {
    eprintln!("No address was given, so this runs on a mock cluster.");
    let mock = Cluster::builder().topic(INPUT, PARTITIONS).topic(OUTPUT, 1).start()?;
    let address = mock.bootstrap_servers();
    write_input(&address)?;

    let pipeline = connect(&address, "0")?;
    // A consumer cannot join a group on the mock.
    let mut partitions = TopicPartitionList::new();
    partitions.add_partition_range(INPUT, 0, PARTITIONS.cast_signed() - 1);
    pipeline.input.consumer.assign(&partitions)?;

    let deadline = Instant::now() + PATIENCE;
    while mock.committed_records(OUTPUT, 0)?.len() < RECORDS && Instant::now() < deadline {
        capitalise_batch(&pipeline)?;
    }
    pipeline.producer.close(PATIENCE).wait()?;

    let output = mock.committed_records(OUTPUT, 0)?;
    let mut values: Vec<_> = output.into_iter().filter_map(|record| record.value).collect();
    values.sort();
    if !values.into_iter().eq((0..RECORDS).map(|number| format!("RECORD {number:04}"))) {
        return Err("the output is not the input in capitals".into());
    }
    println!("each of {RECORDS} inputs gave exactly one output");
    Ok(())
}

fn write_input(address: &str) -> Result<(), Error> {
    let producer = Producer::connect(Config::new(address)).wait()?;
    let input = producer.topic(INPUT)?;
    for number in 0..RECORDS {
        let text = format!("record {number:04}");
        producer.send(Record::to(&input).key(&text).value(&text)).wait()?;
    }
    Ok(producer.close(PATIENCE).wait()?)
}

#[test]
fn each_input_gives_one_output() {
    run().unwrap();
}
