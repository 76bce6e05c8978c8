//! `run`: one measured load. `capacity` and `sweep` are built from its parts.

mod assemble;
mod connecting;
mod context;
mod drive;
mod goals;
mod harness;
mod host;
mod interrupt;
mod latency_recorder;
mod local_producer;
pub mod pending_receipts;
mod progress;
mod publish;
mod readers;
mod reads;
mod record_bytes;
mod resource_usage;
mod send_target;
mod sender;
mod sender_handle;
mod sender_stats;
mod units;

pub use assemble::RunOutcome;
pub use goals::{Goals, exit_for};
pub use harness::{Harness, print_notices};
pub use interrupt::{interrupted, sleep_unless_interrupted};
pub use publish::{OutputArgs, Outputs};

use crate::capacity;
use crate::exit::{Exit, Failure};
use crate::load::{Load, LoadArgs, Sources};

#[derive(clap::Args)]
pub struct RunArgs {
    #[command(flatten)]
    load: LoadArgs,
    #[command(flatten)]
    goals: Goals,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn execute(args: &RunArgs) -> Result<Exit, Failure> {
    let sources = Sources::read(&args.load)?;
    let outputs = args.output.prepare(&sources.inputs)?;
    let mut outcome = if sources.asks_for_search(&args.load) {
        capacity::search_workload(&args.load, &sources, &args.goals)?
    } else {
        let mut load = Load::new(&args.load, &sources)?;
        args.goals.apply_to(&mut load)?;
        print_notices(&load);
        Harness::new(&mut load)?.drive(&load, true)?
    };
    let missed = args.goals.missed(&outcome.result);
    outcome.result.missed_goals.extend(missed.into_iter().chain(outcome.cut_short.take()));
    outputs.publish(&outcome)
}
