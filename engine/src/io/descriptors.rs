//! Finds out whether descriptors are left, before a step that fails badly without them.

use std::fmt::Display;
use std::io;
use std::os::fd::OwnedFd;

use rustix::time::{TimerfdClockId, TimerfdFlags, timerfd_create};

use crate::{Error, ErrorKind};

pub const ADVICE: &str = "raise `ulimit -n`";

/// Checks that `count` more can be open at once.
pub fn check_spare(count: usize) -> io::Result<()> {
    // Every shard needs a timerfd, so no sandbox that kring works in forbids one.
    let open = |_| timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC);
    Ok((0..count).map(open).collect::<Result<Vec<OwnedFd>, _>>().map(drop)?)
}

pub fn is_shortage(cause: &io::Error) -> bool {
    matches!(cause.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
}

/// The error for a step that could not open a descriptor.
pub fn failure(step: impl Display, cause: &io::Error) -> Error {
    let advice = if is_shortage(cause) { format!("; {ADVICE}") } else { String::new() };
    Error::new(ErrorKind::System, format!("{step}: {cause}{advice}"))
}
