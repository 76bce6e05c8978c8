//! A Kafka load generator and capacity planner.

mod admin;
mod capacity;
mod exit;
mod html;
mod load;
mod output;
mod result;
mod run;
mod summary;
mod sweep;
mod units;
mod verify;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use exit::{Exit, Failure};

/// A Kafka load generator and capacity planner.
#[derive(Parser)]
#[command(name = "kring-bench", version, after_help = exit::HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Measure one load. With no brokers named, it goes to a mock cluster in this process
    Run(run::RunArgs),
    /// Find the highest rate that meets a latency goal, what limits it, and what a target needs
    Capacity(capacity::CapacityArgs),
    /// Run a load for each combination of some settings
    Sweep(sweep::SweepArgs),
}

impl Command {
    fn execute(self) -> Result<Exit, Failure> {
        match self {
            Self::Run(args) => run::execute(&args),
            Self::Capacity(args) => capacity::execute(&args),
            Self::Sweep(args) => sweep::execute(&args),
        }
    }
}

fn main() -> ExitCode {
    let exit = Cli::parse().command.execute().unwrap_or_else(|failure| {
        output::note(format_args!("error: {}", failure.message));
        failure.exit
    });
    ExitCode::from(exit as u8)
}
