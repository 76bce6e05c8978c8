//! Configuration from code, from single properties and from files.

mod defaults;
mod environment;
mod limits;
mod logins;
mod mutations;
mod properties;
mod reference;
mod run_on;
mod support;
mod syntax;
mod vendors;
