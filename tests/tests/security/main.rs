//! TLS, logins and denials, against the mock cluster.

mod denials;
mod encryption;
mod formats;
mod handshake;
#[allow(dead_code, reason = "shared with the socket tests")]
#[path = "../sockets/hosts.rs"]
mod hosts;
mod local;
mod logins;
#[cfg(feature = "optional")]
mod manual;
#[cfg(feature = "optional")]
mod oidc;
#[allow(dead_code, reason = "shared with the process tests")]
#[path = "../process/own_process.rs"]
mod own_process;
mod pki;
mod producing;
mod properties;
#[allow(dead_code, reason = "shared with the process tests")]
#[path = "../process/seccomp.rs"]
mod seccomp;
mod secrets;
mod sessions;
mod stores;
mod support;
