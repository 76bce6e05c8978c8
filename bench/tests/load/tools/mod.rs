//! The subcommands that are not loads of their own kind.

mod doctor;
mod mock;
mod perf_test;
mod report;

use std::process::{Child, Command, Stdio};

use crate::support::{Finished, finish};

/// Starts the binary with these words and no others.
fn spawn(words: &str) -> Child {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kring-bench"));
    command.args(words.split_whitespace());
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn tool(words: &str) -> Finished {
    finish(spawn(words))
}

#[track_caller]
fn stdout(finished: Finished, code: i32) -> String {
    assert_eq!(finished.code, Some(code), "{finished:?}");
    finished.stdout
}

#[track_caller]
fn assert_refused(words: &str, cause: &str) {
    let finished = tool(words);
    assert!(finished.stderr.contains(cause), "{words}: {finished:?}");
    assert_eq!(stdout(finished, 2), "");
}

#[test]
fn bash_completes_a_flag_of_a_subcommand() {
    let script = stdout(tool("completions bash"), 0);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, script).unwrap();
    let press_tab = r#"source "$0"; COMP_WORDS=(kring-bench report --bas); COMP_CWORD=2
        [[ $(complete -p kring-bench) =~ -F\ ([^ ]+) ]]
        "${BASH_REMATCH[1]}" kring-bench --bas report; echo "${COMPREPLY[@]}""#;
    let output = Command::new("bash").args(["-c", press_tab]).arg(file.path()).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "--baseline\n", "{output:?}");
    assert_refused("completions cmd", "zsh");
}
