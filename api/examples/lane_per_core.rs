//! Gives each sending thread a lane of its own, so that they never wait for each other.
//!
//! `cargo run --release --example lane_per_core [ADDRESS]`

mod cluster;

use std::thread;

use kring::{Compression, Lane, Producer, Record, Topic};

fn main() -> cluster::Result {
    let (config, _mock) = cluster::config()?;
    let cores = thread::available_parallelism()?.get().min(8);
    // `cores([...])` in place of `shards` would also pin each shard.
    let config = config.shards(cores.div_ceil(2)).compression(Compression::Lz4);
    let producer = Producer::connect(config).wait()?;
    let ticks = producer.topic("ticks")?;
    ticks.ready().wait()?;

    thread::scope(|scope| {
        let spawn = |_| scope.spawn(|| send_ticks(&producer.lane(), &ticks));
        let senders: Vec<_> = (0..cores).map(spawn).collect();
        senders.into_iter().try_for_each(|sender| sender.join().expect("a sender panicked"))
    })?;
    println!("{cores} lanes wrote {} records", producer.stats().total().acknowledged);
    Ok(())
}

fn send_ticks(lane: &Lane, ticks: &Topic) -> cluster::Result {
    for tick in 0..50_000_u64 {
        lane.send(Record::to(ticks).key(&(tick % 64).to_be_bytes()).value("tick")).wait()?;
    }
    Ok(lane.flush().wait()?)
}
