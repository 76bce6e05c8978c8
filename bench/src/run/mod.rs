//! `run`: one measured load. `capacity` and `sweep` are built from its parts.

mod assemble;
mod drive;
pub mod flight;
mod goals;
mod interrupt;
mod outlet;
mod progress;
mod publish;
mod rig;
mod sender;
mod tally;
mod usage;

pub use assemble::Outcome;
pub use goals::{Goals, exit_for};
pub use interrupt::{interrupted, rest};
pub use publish::OutputArgs;
pub use rig::{Rig, announce};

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
    announce(&load);
    let mut outcome = Rig::new(&load)?.drive(&load, true)?;
    let missed = args.goals.missed(&outcome.result);
    outcome.result.missed_goals.extend(missed.into_iter().chain(outcome.cut_short.take()));
    outputs.publish(&outcome)
}
