//! Where a result goes.

use std::path::PathBuf;

use super::assemble::Outcome;
use super::goals::exit_for;
use crate::exit::{Exit, Failure};
use crate::output::{Output, note, print};
use crate::summary::Summary;

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// Write the result as JSON. With -, it goes to stdout and the summary to stderr
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
}

pub struct Outputs {
    json: Option<Output>,
}

impl OutputArgs {
    pub fn prepare(&self) -> Result<Outputs, Failure> {
        let prepare = |flag, path: &Option<PathBuf>| {
            path.as_deref().map(|path| Output::prepare(flag, path)).transpose()
        };
        Ok(Outputs { json: prepare("--json", &self.json)? })
    }
}

impl Outputs {
    pub fn publish(&self, outcome: &Outcome) -> Result<Exit, Failure> {
        let result = &outcome.result;
        outcome.examples.values().for_each(|error| note(format_args!("error: {error}")));
        if self.json.iter().any(Output::is_stdout) {
            note(Summary(result).to_string().trim_end());
        } else {
            print(Summary(result))?;
        }
        if let Some(json) = &self.json {
            json.write(&result.to_json())?;
        }
        Ok(exit_for(result))
    }
}
