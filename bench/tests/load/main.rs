//! `run`, `capacity` and `sweep`, as their users call them.

mod long;
mod planning;
mod refusals;
mod run;
mod support;
mod verify;
