//! Configuration from code, from single properties and from files.

mod defaults;
mod environment;
mod leftovers;
mod limits;
mod logins;
mod mutations;
mod properties;
mod providers;
mod reference;
mod run_on;
mod support;
mod syntax;
mod vendors;
