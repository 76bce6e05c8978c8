//! Tests that count or change something about a whole process, and so each get their own.

mod allocator;
mod certificates;
mod driver;
mod exit;
#[allow(dead_code, reason = "shared with the socket tests")]
#[path = "../sockets/fixture.rs"]
mod fixture;
mod fork;
mod memory;
mod own_process;
mod owners;
mod program;
#[allow(dead_code, reason = "shared with the socket tests")]
#[path = "../sockets/puppet.rs"]
mod puppet;
mod restrictions;
mod seccomp;
#[allow(dead_code, reason = "shared with the socket tests")]
#[path = "../sockets/support.rs"]
mod support;
mod threads;
