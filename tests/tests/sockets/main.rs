//! Tests over real loopback sockets and threads, each on both I/O back ends.

mod bad_input;
mod driver;
mod driver_tls;
mod encoded_values;
mod fixture;
mod hosts;
mod lifecycle;
mod local;
mod local_fixture;
mod network;
mod relay;
#[allow(dead_code, reason = "shared with the process tests")]
mod scripted;
#[allow(dead_code, reason = "shared with the process tests")]
#[path = "../process/seccomp.rs"]
mod seccomp;
mod sending;
mod services;
mod support;
mod transactions;
