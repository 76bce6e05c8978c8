//! `run`: one measured load. `capacity` and `sweep` are built from its parts.

mod assemble;
mod connecting;
mod context;
mod drive;
mod goals;
mod harness;
mod interrupt;
mod local_producer;
pub mod pending_receipts;
mod progress;
mod publish;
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
pub use publish::OutputArgs;

use crate::exit::{Exit, Failure};
use crate::load::{Load, LoadArgs};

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
    let load = Load::new(&args.load)?;
    let outputs = args.output.prepare(&load.inputs)?;
    print_notices(&load);
    let mut outcome = Harness::new(&load)?.drive(&load, true)?;
    let missed = args.goals.missed(&outcome.result);
    outcome.result.missed_goals.extend(missed.into_iter().chain(outcome.cut_short.take()));
    outputs.publish(&outcome)
}
