//! A producer's configuration: built in code, read from a properties file or the environment, or both.

mod address;
mod builder;
mod check;
mod dialect;
mod effective;
mod environment;
mod fields;
mod file;
mod implied;
mod jaas;
mod keys;
mod leftovers;
mod problem;
mod properties;
mod providers;
mod resolve;
mod run_on;
mod security;
mod set;
mod skipped;
mod tools;
mod typos;
mod values;

pub use fields::Config;
pub(crate) use keys::names as key_names;
