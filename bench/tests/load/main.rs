//! Every subcommand, as its users call it.

mod atomic;
mod consumers;
mod files;
mod local;
mod long;
mod planning;
mod refusals;
mod run;
mod samples;
mod secrets;
mod support;
mod tools;
mod verdicts;
mod verify;
mod workloads;
