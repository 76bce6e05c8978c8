//! A Kafka load generator and capacity planner.

mod admin;
mod capacity;
mod command_line;
mod completions;
mod doctor;
mod exit;
mod html;
mod load;
mod mock;
mod output;
mod perf_test;
mod report;
mod result;
mod run;
mod sample;
mod stamp;
mod summary;
mod sweep;
mod tables;
mod unique_id;
mod units;
mod verify;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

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
    /// Merge the results of workers, compare a result with a baseline, size it, or write it as HTML
    Report(report::ReportArgs),
    /// Save the latest records of a topic, for --sample-file
    Sample(sample::SampleArgs),
    /// Take the flags of kafka-producer-perf-test, and print its lines
    PerfTest(perf_test::PerfTestArgs),
    /// Serve a mock cluster on loopback, and print its address
    Mock(mock::MockArgs),
    /// Check that this host can use io_uring, reach the cluster, log in and write
    Doctor(doctor::DoctorArgs),
    /// Print a script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
}

impl Command {
    fn execute(self) -> Result<Exit, Failure> {
        match self {
            Self::Run(args) => run::execute(&args),
            Self::Capacity(args) => capacity::execute(&args),
            Self::Sweep(args) => sweep::execute(&args),
            Self::Report(args) => report::execute(&args),
            Self::Sample(args) => sample::execute(&args),
            Self::PerfTest(args) => perf_test::execute(&args),
            Self::Mock(args) => mock::execute(&args),
            Self::Doctor(args) => doctor::execute(&args),
            Self::Completions { shell } => completions::execute(shell, Cli::command()),
        }
    }
}

fn main() -> ExitCode {
    let exit = command_line::parse().and_then(|cli: Cli| cli.command.execute()).unwrap_or_else(
        |failure| {
            output::note(format_args!("error: {}", failure.message));
            failure.exit
        },
    );
    ExitCode::from(exit as u8)
}
