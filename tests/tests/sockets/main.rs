//! Tests over real loopback sockets and threads, each on both I/O back ends.

mod driver;
mod driver_tls;
#[allow(dead_code, reason = "shared with the process tests")]
mod puppet;
mod support;
