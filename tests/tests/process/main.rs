//! Tests that count or change something about a whole process, and so each get their own.

mod allocator;
mod certificates;
mod driver;
mod exit;
#[allow(dead_code, reason = "shared with the socket tests")]
#[path = "../sockets/fixture.rs"]
mod fixture;
mod fork;
#[allow(dead_code, reason = "shared with the socket tests")]
#[path = "../sockets/hosts.rs"]
mod hosts;
mod local;
#[allow(dead_code, reason = "shared with the socket tests")]
#[path = "../sockets/local_fixture.rs"]
mod local_fixture;
mod local_leaks;
mod memory;
#[cfg(feature = "optional")]
mod msk_iam;
mod own_process;
mod owners;
mod program;
mod quarantine;
mod restrictions;
#[allow(dead_code, reason = "shared with the socket tests")]
#[path = "../sockets/scripted.rs"]
mod scripted;
mod seccomp;
#[allow(dead_code, reason = "shared with the socket tests")]
#[path = "../sockets/support.rs"]
mod support;
mod threads;
