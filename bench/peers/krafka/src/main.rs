//! krafka, on one tokio thread.

use std::collections::VecDeque;
use std::time::Instant;

use bytes::Bytes;
use harness::{
    Arguments, Latencies, Load, Mode, Result, TXN_PARTITIONS, TXN_RECORDS, Tally, Window, measure,
    sleep_until,
};
use krafka::auth::{AuthConfig, TlsConfig};
use krafka::producer::{Acks, DeliveryHandle, Producer, ProducerBuilder, TransactionalProducer};
use krafka::{Compression, Kafka, Record};
use tokio::runtime::Builder;
use tokio::sync::mpsc;

fn main() -> Result<()> {
    let load = &Load::parse(Arguments::from_env())?;
    // Tokio's timer ticks in milliseconds, so a paced load comes from a thread outside the runtime.
    let runtime = match load.mode {
        Mode::Paced => Builder::new_multi_thread().worker_threads(1).enable_all().build()?,
        _ => Builder::new_current_thread().enable_all().build()?,
    };
    let settings = &format!(
        "krafka 0.28.1 idempotent acks=all linger={:?} batch_size={} buffer_memory=64MiB \
         compression={} metrics_push=false",
        load.linger, load.batch, load.compression
    );
    let builder = runtime.block_on(configure(load))?;
    if load.mode == Mode::Txn {
        let producer = runtime.block_on(builder.build_transactional(load.transactional_id()))?;
        return measure(load, settings, |window| {
            runtime.block_on(transact(load, &producer, window))
        });
    }
    let producer = &runtime.block_on(builder.build())?;
    measure(load, settings, |window| match load.mode {
        Mode::Single => runtime.block_on(single(load, producer, window)),
        Mode::Paced => runtime.block_on(paced(load, producer, window)),
        _ => runtime.block_on(flat(load, producer, window)),
    })
}

async fn configure(load: &Load) -> Result<ProducerBuilder> {
    let mut kafka = Kafka::builder(&load.bootstrap);
    if let Some(ca) = &load.ca {
        kafka = kafka.security(AuthConfig::ssl(TlsConfig::new().with_ca_cert(ca)));
    }
    let (compression, level) = match load.compression.as_str() {
        "none" => (Compression::None, None),
        "lz4" => (Compression::Lz4, None),
        "zstd" => (Compression::Zstd, Some(1)),
        other => return Err(format!("unknown compression {other}").into()),
    };
    Ok((kafka.connect().await?.producer())
        .idempotent(true)
        .acks(Acks::All)
        .linger(load.linger)
        .batch_size(load.batch)
        .buffer_memory(64 << 20)
        .compression(compression)
        .compression_level(level)
        .metrics_push(false))
}

fn record(load: &Load, index: usize) -> Record {
    Record::new(&load.topic, Bytes::from_static(load.value(index)))
        .key(Bytes::from_static(load.key(index)))
}

async fn flat(load: &Load, producer: &Producer, window: Window) -> Result<Tally> {
    let (mut queue, mut records) = (VecDeque::with_capacity(load.outstanding), 0);
    for index in window.flat() {
        if queue.len() == load.outstanding {
            let _ = queue.pop_front().ok_or("--outstanding is 0")?.await?;
        }
        queue.push_back(producer.enqueue(record(load, index)).await?);
        records += 1;
    }
    for delivery in queue {
        let _ = delivery.await?;
    }
    Ok(Tally::counted(records))
}

async fn single(load: &Load, producer: &Producer, window: Window) -> Result<Tally> {
    let mut latencies = Latencies::default();
    for index in window.timed(&mut latencies) {
        let _ = producer.send(record(load, index)).await?;
    }
    Ok(Tally::timed(latencies, 1))
}

async fn paced(load: &Load, producer: &Producer, window: Window) -> Result<Tally> {
    let (sender, mut receiver) = mpsc::unbounded_channel::<(Instant, DeliveryHandle)>();
    let collector = tokio::spawn(async move {
        let mut latencies = Latencies::default();
        while let Some((planned, delivery)) = receiver.recv().await {
            let _ = delivery.await?;
            latencies.since(planned);
        }
        Ok(Tally::timed(latencies, 1))
    });
    for (index, planned) in window.paced() {
        sleep_until(planned);
        if sender.send((planned, producer.enqueue(record(load, index)).await?)).is_err() {
            break; // The collector has the error.
        }
    }
    drop(sender);
    collector.await?
}

async fn transact(load: &Load, producer: &TransactionalProducer, window: Window) -> Result<Tally> {
    let (mut latencies, mut deliveries) = (Latencies::default(), Vec::new());
    for number in window.timed(&mut latencies) {
        producer.begin()?;
        for place in 0..TXN_RECORDS {
            let record = record(load, number * TXN_RECORDS + place);
            let partition = (place % TXN_PARTITIONS) as i32;
            deliveries.push(producer.enqueue(record.partition(partition)).await?);
        }
        producer.commit().await?;
        for delivery in deliveries.drain(..) {
            let _ = delivery.await?;
        }
    }
    Ok(Tally::timed(latencies, TXN_RECORDS))
}
