//! Flat out through clones of one `Producer`, with only the memory budget to hold the senders back.

use std::collections::VecDeque;
use std::thread;
use std::time::{Duration, Instant};

use harness::{Load, Mode, Result, Tally, Window, measure, together};
use kring::{Producer, Receipt, Topic};

use crate::sender::record;

/// `stats` copies histograms, so it is called too seldom to show in the cost.
const SAMPLE_EVERY: Duration = Duration::from_millis(50);

pub fn run(
    load: &Load,
    producer: &Producer,
    topics: usize,
    threads: usize,
    settings: &str,
) -> Result<()> {
    if load.mode != Mode::Flat {
        return Err("--shared has only the mode flat".into());
    }
    let mut handles = Vec::new();
    for name in load.topics(topics) {
        handles.push(producer.topic(&name)?);
    }
    for topic in &handles {
        topic.ready().wait()?;
    }
    // The queues of receipts grow to tens of megabytes, which is the warm-up's to pay for.
    let mut senders = Vec::from_iter((0..threads).map(|_| (producer.clone(), VecDeque::new())));
    measure(load, settings, |window| {
        thread::scope(|scope| {
            let sampler = scope.spawn(|| peak_budget(producer, window));
            let mut tally = together(&mut senders, |(clone, queue)| {
                flat(load, (clone, queue), &handles, window)
            })?;
            let peak = sampler.join().map_err(|_| "the sampler panicked")?;
            tally.extras.push(("peak_budget_bytes", peak as f64));
            Ok(tally)
        })
    })
}

fn flat(
    load: &Load,
    (producer, queue): (&Producer, &mut VecDeque<Receipt>),
    topics: &[Topic],
    window: Window,
) -> Result<Tally> {
    let mut records = 0;
    for (index, topic) in window.flat().zip(topics.iter().cycle()) {
        queue.push_back(producer.send(record(load, topic, index)).wait()?);
        records += 1;
        if index % 1024 == 0 {
            while let Some(result) = queue.front().and_then(Receipt::try_wait) {
                result?;
                queue.pop_front();
            }
        }
    }
    producer.flush().wait()?;
    for receipt in queue.drain(..) {
        receipt.wait()?;
    }
    Ok(Tally::counted(records))
}

fn peak_budget(producer: &Producer, window: Window) -> usize {
    let mut peak = 0;
    while Instant::now() + SAMPLE_EVERY < window.end {
        thread::sleep(SAMPLE_EVERY);
        peak = peak.max(producer.stats().budget_used);
    }
    peak
}
