//! Reads the command line, and keeps a misplaced password out of errors and results.

use std::env;

use clap::Parser;
use clap::error::{ContextKind, ErrorKind};
use kring::Config;
use kring_engine::security::{HIDDEN, holds_secret, shown_id};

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

/// The command line for a result: quoted for a shell, and with no secret.
pub fn shown_command(config: &Config) -> String {
    let words = env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    show(words, &config.effective())
}

fn show(words: impl Iterator<Item = String>, effective: &[(String, String)]) -> String {
    let hide = |pair: &str| format!("{}={HIDDEN}", pair.split('=').next().unwrap_or_default());
    // A value that looks harmless may still be one that the configuration hides.
    let property = |pair: &str| {
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        let shown = effective.iter().find(|(name, _)| name == key.trim()).map(|(_, shown)| shown);
        let is_plain = |c: char| c.is_ascii_digit() || ".-".contains(c);
        let is_number =
            value.chars().all(is_plain) && !key.contains("sasl") && !key.contains("ssl");
        let is_safe =
            shown.is_some_and(|shown| shown.eq_ignore_ascii_case(value.trim())) || is_number;
        if is_safe && !holds_secret(pair) { pair.into() } else { hide(pair) }
    };
    let (mut line, mut last) = (String::from("kring-bench"), String::new());
    for word in words {
        let shown = match (last.as_str(), word.split_at_checked(2), word.split_once('=')) {
            ("-X", ..) => property(&word),
            ("--header", ..) => hide(&word),
            (_, Some(("-X", pair)), _) if !pair.is_empty() => {
                format!("-X{}", property(pair.trim_start_matches('=')))
            }
            (.., Some(("--header", pair))) => format!("--header={}", hide(pair)),
            _ if word.contains('@') || shown_id(&word) == HIDDEN => HIDDEN.into(),
            _ => word.clone(),
        };
        line += &format!(" {}", shlex::try_quote(&shown).expect("an argument has no NUL"));
        last = word;
    }
    line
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shown_command_has_no_secret_and_a_shell_reads_it_back() {
        let given = "run -t a;b -X acks=ALL -X linger.ms=5.0 -X sasl.password=1234 -Xapi.key=hunter2 \
                     -X=client.id=hunter2 --header auth=hunter2 --header=b=hunter2 -b me:hunter2@host";
        let effective = [("acks".into(), "all".into()), ("client.id".into(), HIDDEN.into())];
        let shown = show(given.split_whitespace().map(String::from), &effective);
        let expected = "kring-bench run -t a;b -X acks=ALL -X linger.ms=5.0 -X sasl.password=[hidden] \
                        -Xapi.key=[hidden] -Xclient.id=[hidden] --header auth=[hidden] \
                        --header=b=[hidden] -b [hidden]";
        assert_eq!(shlex::split(&shown).unwrap(), Vec::from_iter(expected.split_whitespace()));
        assert!(shown.contains("'a;b'"), "{shown}");
    }
}
