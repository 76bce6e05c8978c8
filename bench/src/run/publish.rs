//! Where a result goes.

use std::path::PathBuf;

use super::assemble::Outcome;
use super::goals::exit_for;
use crate::exit::{Exit, Failure};
use crate::output::{Output, note, print};
use crate::result::RunResult;
use crate::summary::Summary;

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// Write the result as JSON. With -, it goes to stdout and the summary to stderr
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write the result as one HTML file, with charts
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

pub struct Outputs {
    json: Option<Output>,
    html: Option<Output>,
}

impl OutputArgs {
    pub fn prepare(&self) -> Result<Outputs, Failure> {
        let prepare = |flag, path: &Option<PathBuf>| {
            path.as_deref().map(|path| Output::prepare(flag, path)).transpose()
        };
        let (json, html) = (prepare("--json", &self.json)?, prepare("--html", &self.html)?);
        if json.as_ref().zip(html.as_ref()).is_some_and(|(json, html)| json.is_same_as(html)) {
            return Err(Failure::usage("--json and --html name the same file"));
        }
        Ok(Outputs { json, html })
    }
}

impl Outputs {
    pub fn publish(&self, outcome: &Outcome) -> Result<Exit, Failure> {
        outcome.examples.values().for_each(|error| note(format_args!("error: {error}")));
        self.write(&outcome.result, "")
    }

    /// The appendix follows the summary.
    pub fn write(&self, result: &RunResult, appendix: &str) -> Result<Exit, Failure> {
        let text = format!("{}{appendix}", Summary(result));
        if self.json.iter().chain(&self.html).any(Output::is_stdout) {
            note(text.trim_end());
        } else {
            print(text)?;
        }
        if let Some(json) = &self.json {
            json.write(&result.to_json())?;
        }
        if let Some(html) = &self.html {
            html.write(&crate::html::render(result))?;
        }
        Ok(exit_for(result))
    }
}
