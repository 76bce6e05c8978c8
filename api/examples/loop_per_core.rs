//! Runs a pinned loop on each core, with a producer of its own that starts no thread.
//!
//! `cargo run --release --example loop_per_core [ADDRESS]`

mod cluster;

use std::collections::VecDeque;
use std::io::Write;
use std::thread;
use std::time::{Duration, Instant};

use kring::local::Polled;
use kring::{Config, Receipt, Record};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

const TICKS: u32 = 2_000;
const GAP: Duration = Duration::from_micros(500);
const PATIENCE: Duration = Duration::from_secs(30);

fn main() -> cluster::Result {
    let (config, _mock) = &cluster::config()?;
    let allowed = sched_getaffinity(None)?;
    let cores = (0..CpuSet::MAX_CPU).filter(|core| allowed.is_set(*core)).take(8);
    thread::scope(|scope| {
        let loops: Vec<_> = cores.map(|core| scope.spawn(move || run(config, core))).collect();
        loops.into_iter().try_for_each(|it| it.join().expect("a loop panicked"))
    })
}

fn run(config: &Config, core: usize) -> cluster::Result {
    let mut only = CpuSet::new();
    only.set(core);
    sched_setaffinity(None, &only)?;

    let mut producer = Polled::connect(config)?;
    let ticks = producer.topic("ticks")?;
    producer.wait(ticks.ready(), PATIENCE)??;

    let (start, key) = (Instant::now(), format!("core-{core}"));
    let (mut receipts, mut latencies) = (VecDeque::<(Instant, Receipt)>::new(), Vec::new());
    let mut sent = 0;
    while sent < TICKS || !receipts.is_empty() {
        if sent < TICKS && Instant::now() >= start + GAP * sent {
            let record = Record::to(&ticks).key(&key);
            let receipt =
                producer.send(record.value_with(16, &|it| Ok(write!(it, "{sent}")?)), PATIENCE)?;
            receipts.push_back((Instant::now(), receipt));
            sent += 1;
        }
        // The loop's only wait: it writes the record, and ends at a reply or the next tick.
        let next_tick = (start + GAP * sent).saturating_duration_since(Instant::now());
        producer.poll(if sent < TICKS { next_tick } else { GAP })?;
        while let Some(result) = receipts.front().and_then(|(_, receipt)| receipt.try_wait()) {
            result?;
            latencies.extend(receipts.pop_front().map(|(sent_at, _)| sent_at.elapsed()));
        }
    }
    latencies.sort();
    let (io, median) = (producer.io(), latencies[latencies.len() / 2]);
    println!("core {core} wrote {sent} records on {io:?}, with a median latency of {median:?}");
    Ok(producer.close(PATIENCE)?)
}
