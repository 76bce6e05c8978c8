//! A Kafka load generator and capacity planner.

mod exit;
mod output;
mod result;
mod units;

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
enum Command {}

impl Command {
    fn execute(self) -> Result<Exit, Failure> {
        match self {}
    }
}

fn main() -> ExitCode {
    let exit = Cli::parse().command.execute().unwrap_or_else(|failure| {
        output::note(format_args!("error: {}", failure.message));
        failure.exit
    });
    ExitCode::from(exit as u8)
}
