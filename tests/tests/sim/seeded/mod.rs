//! One seed picks a cluster, limits, a workload and faults. Every guarantee is then checked.

mod atomic;
mod causes;
mod check;
mod fault_kinds;
mod faults;
mod flushes;
mod idle_topics;
mod isolation;
mod plain;
mod plan;
mod random;
mod run;
mod sender;
mod topics;
mod transactional;
mod workload;

use std::collections::BTreeMap;
use std::num::NonZero;
use std::ops::Range;
use std::panic::catch_unwind;
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use kring_tests::sim::log;

use self::plan::Mode;
use self::run::{RareCase, Run};

/// In how many seeds each rare thing happened.
type Tally = BTreeMap<RareCase, u64>;

#[test]
fn two_thousand_seeds_keep_every_guarantee_and_reach_every_rare_case() {
    let tally = play_all(0..2_000);
    let missed: Vec<_> = RareCase::ALL.iter().filter(|case| !tally.contains_key(case)).collect();
    assert!(missed.is_empty(), "no seed reached {missed:?}");
}

#[test]
fn a_seed_replays_identically() {
    for seed in 0..50 {
        assert_eq!(play(seed).fingerprint(), play(seed).fingerprint(), "seed {seed}");
    }
    assert_ne!(play(0).fingerprint(), play(1).fingerprint());
}

mod long {
    use super::*;

    /// `scripts/simulate` passes its range in `KRING_SEEDS`. One seed alone prints its log.
    #[test]
    #[ignore = "takes minutes: run scripts/simulate"]
    fn further_seeds_keep_every_guarantee() {
        let asked = std::env::var("KRING_SEEDS").unwrap_or("2000..100000".into());
        let number = |text: &str| text.parse::<u64>().expect("KRING_SEEDS is SEED or FROM..TO");
        match asked.split_once("..") {
            Some((from, to)) => drop(play_all(number(from)..number(to))),
            None => {
                let run = Run::new(number(&asked));
                println!("{:#?}", run.plan);
                let clock = run.sim.clock();
                let print = move |_, line| println!("{:12.6}{line}", clock.now().0 as f64 / 1e9);
                log::listen(print, || run.play());
            }
        }
    }
}

impl Run {
    fn play(&self) {
        // As a task, so that it is scheduled as randomly as every other caller.
        let run = self.clone();
        self.sim.wait(self.sim.spawn(async move {
            match run.plan.mode {
                Mode::Transactional => run.play_transactional().await,
                Mode::Plain(_) | Mode::Idempotent => run.play_plain().await,
            }
        }));
        // Whatever is still under way arrives, and markers are written.
        self.sim.run_for(Duration::from_secs(30));
        self.check();
    }
}

fn play(seed: u64) -> Run {
    let run = Run::new(seed);
    run.play();
    run
}

fn play_all(seeds: Range<u64>) -> Tally {
    const MOST_FAILURES: usize = 20;
    let left = Mutex::new(seeds.clone());
    let (tally, failures) = (Mutex::new(Tally::new()), Mutex::new(BTreeMap::new()));
    let next =
        || left.lock().unwrap().next().filter(|_| failures.lock().unwrap().len() < MOST_FAILURES);
    let work = || {
        while let Some(seed) = next() {
            match catch_unwind(|| play(seed).reached.take()) {
                Ok(reached) => {
                    let mut tally = tally.lock().unwrap();
                    reached.into_iter().for_each(|case| *tally.entry(case).or_default() += 1);
                }
                Err(panic) => {
                    let text = panic.downcast_ref::<String>().map(String::as_str);
                    let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default();
                    failures.lock().unwrap().insert(seed, format!("seed {seed}: {text}"));
                }
            }
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, NonZero::get) {
            scope.spawn(work);
        }
    });
    let failures = Vec::from_iter(failures.into_inner().unwrap().into_values()).join("\n");
    assert!(failures.is_empty(), "replay one with `scripts/simulate SEED`:\n{failures}");
    let tally = tally.into_inner().unwrap();
    println!("Seeds {seeds:?} passed. So many of them reached each rare case: {tally:#?}");
    tally
}
