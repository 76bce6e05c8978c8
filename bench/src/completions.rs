//! `completions`: a script that teaches a shell the subcommands and their flags.

use clap_complete::Shell;

use crate::exit::{Exit, Failure};
use crate::output::print;

pub fn execute(shell: Shell, mut cli: clap::Command) -> Result<Exit, Failure> {
    let (name, mut script) = (cli.get_name().to_owned(), Vec::new());
    clap_complete::generate(shell, &mut cli, name, &mut script);
    print(String::from_utf8_lossy(&script))?;
    Ok(Exit::Success)
}
