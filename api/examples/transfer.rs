//! Writes each transfer to two topics, both or neither, and deals with every way that can end.
//!
//! `cargo run --example transfer [ADDRESS]`

mod cluster;

use std::time::Duration;

use kring::{CommitError, Record, TransactionalProducer};

const ATTEMPTS: u32 = 5;

#[tokio::main]
async fn main() -> cluster::Result {
    let (config, _mock) = cluster::config()?;
    let producer = TransactionalProducer::connect(config, "transfers-0").await?;
    for amount in 1..=10 {
        transfer(&producer, ("account-1", "account-2"), amount).await?;
    }
    producer.close(Duration::from_secs(60)).await?;
    println!("{} transfers were committed", producer.stats().transactions.committed);
    Ok(())
}

async fn transfer(
    producer: &TransactionalProducer,
    (from, to): (&str, &str),
    amount: u32,
) -> cluster::Result {
    let (debits, credits) = (producer.topic("debits")?, producer.topic("credits")?);
    let amount = amount.to_string();
    for _ in 0..ATTEMPTS {
        let transaction = producer.begin().await?;
        // Leaving by `?` drops the transaction, which aborts it.
        transaction.send(Record::to(&debits).key(from).value(&amount)).await?;
        transaction.send(Record::to(&credits).key(to).value(&amount)).await?;

        let result = match transaction.commit().await {
            // Beginning again now could pay twice.
            Err(CommitError::Unknown { outcome, .. }) => outcome.await,
            known => known,
        };
        match result {
            Err(CommitError::Aborted { cause, .. }) => eprintln!("trying again after: {cause}"),
            committed_or_fatal => return Ok(committed_or_fatal?),
        }
    }
    Err(format!("the transfer was aborted {ATTEMPTS} times").into())
}
