//! `completions`: a shell's completion script for the subcommands and their flags.

use clap_complete::Shell;

use crate::exit::{Exit, Failure};
use crate::output::print;

pub fn execute(shell: Shell, mut cli: clap::Command) -> Result<Exit, Failure> {
    let (name, mut script) = (cli.get_name().to_owned(), Vec::new());
    clap_complete::generate(shell, &mut cli, name, &mut script);
    // For bash, clap_complete 4.6 spells the hyphen in our name in two ways, so nothing matches.
    print(String::from_utf8_lossy(&script).replace("kring__subcmd__bench", "kring__bench"))?;
    Ok(Exit::Success)
}
