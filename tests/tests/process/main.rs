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
mod restrictions;
#[allow(dead_code, reason = "shared with the socket tests")]
#[path = "../sockets/scripted.rs"]
mod scripted;
mod seccomp;
#[allow(dead_code, reason = "shared with the socket tests")]
#[path = "../sockets/support.rs"]
mod support;
mod threads;
