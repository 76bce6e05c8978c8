//! Finds out whether a ring can be made, before tokio-uring is asked for one: when it cannot make
//! its ring, it leaks the tokio runtime that it made first, with three descriptors.

use std::io;
use std::panic::resume_unwind;
use std::sync::Once;

use io_uring::IoUring;
use rustix::process::{Resource, getrlimit};

use super::descriptors;
use super::epoll::Epoll;
use super::offload::spawn;
use crate::{Error, ErrorKind, Io, Result};

/// The most that fit two pages of locked memory. A full queue only costs a system call.
pub const RING_ENTRIES: u32 = 64;

/// Checks that this process may use io_uring. The error names what forbids it, and the remedy.
pub fn probe_uring() -> Result<()> {
    Probe::new().map(drop)
}

/// Starts on the back end that is asked for. `Auto` is epoll only if io_uring fails.
pub fn on_chosen<T>(
    io: Io,
    on_uring: impl FnOnce() -> Result<T>,
    on_epoll: impl FnOnce() -> Result<T>,
) -> Result<T> {
    match io {
        Io::Uring => on_uring(),
        Io::Epoll => on_epoll(),
        Io::Auto => on_uring().or_else(|cause| {
            static NOTICE: Once = Once::new();
            on_epoll().inspect(|_| NOTICE.call_once(|| tracing::warn!("using epoll: {cause}")))
        }),
    }
}

/// A ring that carries no I/O.
pub struct Probe(IoUring);

impl Probe {
    pub fn new() -> Result<Self> {
        // Closing a ring interrupts the threads that used it, so the caller's must not be one.
        let thread = spawn("kring-probe".into(), try_ring)?;
        thread.join().unwrap_or_else(|panic| resume_unwind(panic)).map(Self).map_err(explain)
    }

    /// Checks that there is room for one more runtime and its ring. Call it right before.
    pub fn check_room(&self) -> Result<()> {
        self.check_locked_memory().map_err(explain)?;
        // How many descriptors tokio takes depends on the features that the program turns on.
        let _same_runtime = Epoll::new()?;
        // The ring takes one. The shard needs the others next, and until then they leave room
        // for what other threads open.
        descriptors::check_spare(4).map_err(explain)
    }

    /// A trial ring would not do: its memory stays counted for a while after it is closed.
    fn check_locked_memory(&self) -> io::Result<()> {
        for _ in 0..4 {
            match self.lock_and_unlock_pages() {
                // Some kernels count buffers and not rings. Elsewhere rings soon fail too, unless
                // memory is freed in between, which the next round shows.
                Err(cause) if cause.raw_os_error() == Some(libc::ENOMEM) => {
                    IoUring::new(RING_ENTRIES)?;
                }
                // A filter may forbid the check, and still allow rings.
                _ => break,
            }
        }
        Ok(())
    }

    fn lock_and_unlock_pages(&self) -> io::Result<()> {
        let mut byte = 0_u8;
        // Each counts as a page. The ring needs two, and two are left for another process's.
        let buffers = [libc::iovec { iov_base: (&raw mut byte).cast(), iov_len: 1 }; 4];
        // SAFETY: the byte outlives its registration. Nothing is ever submitted to this ring, so
        // the kernel would not touch the byte even if unregistering failed.
        unsafe { self.0.submitter().register_buffers(&buffers) }?;
        self.0.submitter().unregister_buffers()
    }
}

fn try_ring() -> io::Result<IoUring> {
    let ring = IoUring::new(RING_ENTRIES)?;
    // A filter may allow the one system call and refuse the other.
    ring.submit()?;
    if ring.params().is_feature_fast_poll() {
        Ok(ring)
    } else {
        Err(io::Error::from_raw_os_error(libc::ENOSYS))
    }
}

pub fn explain(cause: io::Error) -> Error {
    const SECCOMP: &str = "a seccomp filter forbids it, as Docker's and containerd's do by \
        default: use a profile that allows io_uring_setup and io_uring_enter";
    let sysctl = std::fs::read_to_string("/proc/sys/kernel/io_uring_disabled").unwrap_or_default();
    let reason = match (cause.raw_os_error(), sysctl.trim()) {
        (Some(libc::EPERM), level @ ("1" | "2")) => {
            format!("the sysctl kernel.io_uring_disabled is {level}: set it to 0")
        }
        (Some(libc::EPERM), _) => SECCOMP.into(),
        (Some(libc::EACCES), _) => "a security module, such as SELinux, forbids it".into(),
        (Some(libc::ENOSYS), _) => {
            let oldest = "5.7 or later is needed, and 5.11 for a local producer";
            format!("either the kernel lacks it ({oldest}), or {SECCOMP}")
        }
        (Some(libc::ENOMEM), _) => match getrlimit(Resource::Memlock).current {
            Some(limit) => format!(
                "rings count against the memlock limit of {} KiB, which all of this user's \
                 processes share: raise `ulimit -l`, or use fewer shards",
                limit >> 10
            ),
            None => "the kernel is out of memory".into(),
        },
        (Some(libc::EMFILE | libc::ENFILE), _) => descriptors::ADVICE.into(),
        _ => "use epoll instead".into(),
    };
    Error::new(ErrorKind::System, format!("cannot use io_uring: {cause}; {reason}"))
}
