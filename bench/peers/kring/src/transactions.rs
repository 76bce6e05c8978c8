//! Transactions, back to back: small ones, or large ones that are sent flat out.

use std::time::Instant;

use harness::{Latencies, Load, Result, TXN_PARTITIONS, TXN_RECORDS, Tally, Window, measure};
use kring::local::PolledTransactional;
use kring::{Config, GroupMetadata, Io, Receipt, Topic, Transaction, TransactionalProducer};

use crate::polled::PATIENCE;
use crate::sender::{Sender, record};

pub fn run(
    load: &Load,
    config: Config,
    large: Option<usize>,
    group: Option<String>,
    describe: impl Fn(Io) -> String,
) -> Result<()> {
    let producer = TransactionalProducer::connect(config, &load.transactional_id()).wait()?;
    let topic = producer.topic(&load.topic)?;
    topic.ready().wait()?;
    let group = group.map(GroupMetadata::new);
    measure(load, &describe(producer.io()), |window| match large {
        Some(records) => commit_large(load, &producer, &topic, window, records),
        None => commit_small(load, &producer, &topic, window, group.as_ref()),
    })
}

pub fn run_polled(
    load: &Load,
    config: Config,
    group: Option<String>,
    describe: impl Fn(Io) -> String,
) -> Result<()> {
    let mut producer = PolledTransactional::connect(config, &load.transactional_id())?;
    let topic = producer.topic(&load.topic)?;
    producer.wait(topic.ready(), PATIENCE)??;
    let group = group.map(GroupMetadata::new);
    measure(load, &describe(producer.io()), |window| {
        let (mut latencies, mut receipts) = (Latencies::default(), Vec::new());
        for number in window.timed(&mut latencies) {
            let txn = producer.wait(producer.begin(), PATIENCE)??;
            fill_small(load, &txn, &topic, number, group.as_ref(), &mut receipts)?;
            producer.wait(txn.commit(), PATIENCE)??;
            for receipt in receipts.drain(..) {
                receipt.try_wait().ok_or("a committed record has no result")??;
            }
        }
        Ok(Tally::timed(latencies, TXN_RECORDS))
    })
}

fn commit_small(
    load: &Load,
    producer: &TransactionalProducer,
    topic: &Topic,
    window: Window,
    group: Option<&GroupMetadata>,
) -> Result<Tally> {
    let refused_before = refusals(producer);
    let (mut latencies, mut receipts) = (Latencies::default(), Vec::new());
    for number in window.timed(&mut latencies) {
        let txn = producer.begin().wait()?;
        fill_small(load, &txn, topic, number, group, &mut receipts)?;
        txn.commit().wait()?;
        for receipt in receipts.drain(..) {
            receipt.wait()?;
        }
    }
    let mut tally = Tally::timed(latencies, TXN_RECORDS);
    tally.extras.push(("refusals", (refusals(producer) - refused_before) as f64));
    Ok(tally)
}

fn fill_small(
    load: &Load,
    txn: &Transaction,
    topic: &Topic,
    number: usize,
    group: Option<&GroupMetadata>,
    receipts: &mut Vec<Receipt>,
) -> Result<()> {
    for place in 0..TXN_RECORDS {
        let record = record(load, topic, number * TXN_RECORDS + place);
        receipts.push(txn.try_send(record.partition((place % TXN_PARTITIONS) as u32))?);
    }
    if let Some(group) = group {
        txn.send_offsets([(&load.topic, 0, number as i64)], group);
    }
    Ok(())
}

fn commit_large(
    load: &Load,
    producer: &TransactionalProducer,
    topic: &Topic,
    window: Window,
    size: usize,
) -> Result<Tally> {
    let mut records = 0;
    while Instant::now() < window.end {
        let txn = producer.begin().wait()?;
        let mut sender = Sender::new(load, topic, vec![txn.lane()], load.outstanding, false);
        records += sender.flat(records..records + size)?.records;
        txn.commit().wait()?;
    }
    Ok(Tally::counted(records))
}

fn refusals(producer: &TransactionalProducer) -> u64 {
    producer.stats().transactions.refused
}
