//! Every subcommand, as its users call it.

mod atomic;
mod files;
mod local;
mod long;
mod planning;
mod refusals;
mod run;
mod secrets;
mod support;
mod tools;
mod verify;
