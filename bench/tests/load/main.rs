//! Every subcommand, as its users call it.

mod long;
mod planning;
mod refusals;
mod run;
mod support;
mod tools;
mod verify;
