//! Where a result goes.

use std::path::PathBuf;

use super::assemble::RunOutcome;
use super::goals::exit_for;
use crate::exit::{Exit, Failure};
use crate::output::{Input, Output, prepare_all, publish};
use crate::result::RunResult;
use crate::summary::Summary;

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// Write the result as JSON. With -, it goes to stdout and the summary to stderr
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    /// Write the result as one HTML file, with charts
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
}

pub struct Outputs {
    pub json: Option<Output>,
    pub html: Option<Output>,
}

impl OutputArgs {
    pub fn prepare(&self, inputs: &[Input]) -> Result<Outputs, Failure> {
        let [json, html] = prepare_all([("--json", &self.json), ("--html", &self.html)], inputs)?;
        Ok(Outputs { json, html })
    }
}

impl Outputs {
    pub fn publish(&self, outcome: &RunOutcome) -> Result<Exit, Failure> {
        let errors = outcome.first_errors.values().map(ToString::to_string);
        self.write(&outcome.result, errors, "")
    }

    /// The errors go to stderr, and the appendix follows the summary.
    pub fn write(
        &self,
        result: &RunResult,
        errors: impl IntoIterator<Item = String>,
        appendix: &str,
    ) -> Result<Exit, Failure> {
        let json = self.json.iter().map(|json| (json, result.to_json()));
        let html = self.html.iter().map(|html| (html, crate::html::render(result)));
        let shortfalls = Vec::from_iter(
            [result.shortfall(), result.unread(), result.overread()].into_iter().flatten(),
        );
        let errors =
            errors.into_iter().chain(shortfalls.clone()).map(|why| format!("error: {why}"));
        let summary = format!("{}{appendix}", Summary(result));
        publish(&Vec::from_iter(json.chain(html)), &Vec::from_iter(errors), &summary)?;
        Ok(if shortfalls.is_empty() { exit_for(result) } else { Exit::Failed })
    }
}
