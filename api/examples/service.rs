//! A tokio service whose tasks share a producer, and which shuts down without losing a record.
//! It stops at Ctrl-C, or after two seconds.
//!
//! `cargo run --example service [ADDRESS]`

mod cluster;

use std::time::Duration;

use kring::{Producer, Record, Topic};
use tokio::{sync::watch, task::JoinSet, time};

#[tokio::main]
async fn main() -> cluster::Result {
    let (config, _mock) = cluster::config()?;
    let producer = Producer::connect(config).await?;
    let events = producer.topic("events")?;
    events.ready().await?;

    let (stop, stopping) = watch::channel(false);
    let mut workers = JoinSet::new();
    for worker in 0..8 {
        workers.spawn(serve(worker, producer.clone(), events.clone(), stopping.clone()));
    }
    tokio::select! {
        signal = tokio::signal::ctrl_c() => signal?,
        () = time::sleep(Duration::from_secs(2)) => {}
    }

    // Stop taking work first, and close last: a closed producer refuses records.
    stop.send_replace(true);
    let results = workers.join_all().await;
    producer.close(Duration::from_secs(60)).await?;
    println!("{} requests were served", results.into_iter().sum::<cluster::Result<u64>>()?);
    Ok(())
}

/// Answers each request only once its event is in the log.
async fn serve(
    worker: u32,
    producer: Producer,
    events: Topic,
    stopping: watch::Receiver<bool>,
) -> cluster::Result<u64> {
    let (key, mut served) = (format!("worker-{worker}"), 0);
    while !*stopping.borrow() {
        time::sleep(Duration::from_millis(10)).await;
        let event = format!("request {served}");
        producer.send(Record::to(&events).key(&key).value(&event)).await?.await?;
        served += 1;
    }
    Ok(served)
}
