//! Reads the command line, and keeps a misplaced password out of errors and results.

use std::env;

use clap::Parser;
use clap::error::{ContextKind, ErrorKind};
use kring_engine::security::holds_secret;

use crate::exit::Failure;

/// The arguments that take properties. `Config::set` checks those.
const PROPERTIES: [&str; 2] = ["properties", "command_property"];

pub fn parse<T: Parser>() -> Result<T, Failure> {
    let mut command = T::command();
    let matches = command.try_get_matches_from_mut(env::args_os()).map_err(refuse)?;
    // The mock takes no secrets, and its `--topic user.password:3` would look like one.
    if let Some((name, given)) = matches.subcommand().filter(|(name, _)| *name != "mock") {
        let arguments = command.find_subcommand(name).into_iter().flat_map(|it| it.get_arguments());
        for argument in arguments.filter(|it| !PROPERTIES.contains(&it.get_id().as_str())) {
            let mut values = given.get_raw(argument.get_id().as_str()).into_iter().flatten();
            if values.any(|value| holds_secret(&value.to_string_lossy())) {
                return Err(misplaced(&format!("the value of {argument}")));
            }
        }
    }
    T::from_arg_matches(&matches).map_err(refuse)
}

/// Leaves it to clap to explain and exit, unless it would quote a secret.
fn refuse(error: clap::Error) -> Failure {
    let words = Vec::from_iter(env::args_os().map(|word| word.to_string_lossy().into_owned()));
    // An unquoted blank leaves the rest of a password as a word of its own.
    let is_stray_word = error.kind() == ErrorKind::UnknownArgument
        && error.get(ContextKind::SuggestedArg).is_none();
    let may_quote_secret = is_stray_word || holds_secret(&error.to_string());
    if error.use_stderr() && may_quote_secret && holds_secret(&words.join(" ")) {
        return misplaced("an argument that is not understood");
    }
    error.exit()
}

fn misplaced(subject: &str) -> Failure {
    Failure::usage(format!(
        "{subject} may hold a password, so it is not shown: give each property as one argument \
         of its own, as in -X 'KEY=VALUE'"
    ))
}
