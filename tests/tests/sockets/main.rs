//! Tests over real loopback sockets and threads, each on both I/O back ends.

mod bad_input;
mod driver;
mod driver_tls;
mod fixture;
mod lifecycle;
mod network;
mod relay;
#[allow(dead_code, reason = "shared with the process tests")]
mod scripted;
mod sending;
mod support;
mod transactions;
