//! A ring for one thread, on which one system call submits, waits and reaps.

use std::io;

use io_uring::squeue::{Entry, Flags};
use io_uring::types::SubmitArgs;
use io_uring::{EnterFlags, IoUring, cqueue, opcode};

use super::buffers::ProvidedBuffers;
use super::ring_timeout::{self, RingTimeout};
use crate::time::Time;

/// A full queue only costs a system call.
const ENTRIES: u32 = 128;

/// The data of an entry whose completion matters only in that it ends a wait. Lower ones are free.
pub const UNHEEDED: u64 = ring_timeout::LOWEST_DATA - 1;

pub struct Ring {
    ring: IoUring,
    /// Only a deferred ring has these.
    pub buffers: Option<ProvidedBuffers>,
    /// Each with whether it is a send.
    queued: Vec<(Entry, bool)>,
    timeout: RingTimeout,
}

impl Ring {
    pub fn new() -> io::Result<Self> {
        // An older kernel refuses the flags, and a seccomp filter may refuse the buffers.
        let ring = Self::deferred().or_else(|_| Self::plain())?;
        // A filter may also allow the setup, and refuse this.
        ring.ring.submit()?;
        Ok(ring)
    }

    /// From Linux 6.1. The kernel finishes operations only when it is asked to, so it does not
    /// interrupt the caller's other system calls.
    fn deferred() -> io::Result<Self> {
        let mut builder = IoUring::builder();
        builder.setup_single_issuer().setup_defer_taskrun().setup_taskrun_flag();
        let ring = builder.build(ENTRIES)?;
        let buffers = Some(ProvidedBuffers::register(&ring)?);
        Ok(Self::with(ring, buffers))
    }

    /// From Linux 5.11, where a timeout can be changed.
    fn plain() -> io::Result<Self> {
        let ring = IoUring::new(ENTRIES)?;
        if !ring.params().is_feature_ext_arg() {
            return Err(io::Error::from_raw_os_error(libc::ENOSYS));
        }
        Ok(Self::with(ring, None))
    }

    fn with(ring: IoUring, buffers: Option<ProvidedBuffers>) -> Self {
        Self { ring, buffers, queued: Vec::new(), timeout: RingTimeout::new() }
    }

    pub fn is_deferred(&self) -> bool {
        self.buffers.is_some()
    }

    /// # Safety
    /// All that the entry points to must stay valid until its last completion is reaped.
    pub unsafe fn queue(&mut self, entry: Entry) {
        self.queued.push((entry, false));
    }

    /// The flags for a send. It never waits, so it ends within the call that submits it. With
    /// `MSG_WAITALL`, the kernel counts a short one as failed, and still reports its length.
    pub fn send_flags(&self) -> u32 {
        let counts_short = if self.is_deferred() { libc::MSG_WAITALL } else { 0 };
        (libc::MSG_NOSIGNAL | libc::MSG_DONTWAIT | counts_short) as u32
    }

    /// # Safety
    /// As for `queue`.
    pub unsafe fn queue_send(&mut self, entry: Entry) {
        self.queued.push((entry, true));
    }

    pub fn has_queued(&mut self) -> bool {
        !self.queued.is_empty() || !self.ring.submission().is_empty()
    }

    /// Whether the kernel has completions that it will post only when it is entered.
    pub fn has_unfinished(&mut self) -> bool {
        let queue = self.ring.submission();
        queue.taskrun() || queue.cq_overflow()
    }

    /// Submits what is queued, and waits for a completion until then, or not at all. With
    /// `skips_sends`, that of a whole send does not end the wait. With nothing to do, it makes no
    /// system call.
    pub fn enter(&mut self, until: Option<Time>, skips_sends: bool) -> io::Result<()> {
        until.inspect(|until| self.arm_by(*until));
        let skipped = self.push_queued(skips_sends && until.is_some() && self.is_deferred());
        let entered = match until {
            Some(_) => self.submit_and_wait(skipped + 1),
            None if self.has_queued() || self.has_unfinished() => self.ring.submit(),
            None => Ok(0),
        };
        match entered.as_ref().map_err(io::Error::raw_os_error) {
            // The last two are for want of memory or of room for completions, which reaping frees.
            Ok(_) | Err(Some(libc::EINTR | libc::EAGAIN | libc::EBUSY)) => Ok(()),
            Err(_) => entered.map(drop),
        }
    }

    pub fn next_completion(&mut self) -> Option<cqueue::Entry> {
        let mut completions = self.ring.completion().inspect(|it| self.timeout.on_completion(it));
        completions.find(|completion| completion.user_data() < UNHEEDED)
    }

    fn arm_by(&mut self, deadline: Time) {
        if let Some(entry) = self.timeout.arm_by(deadline, self.is_deferred()) {
            // SAFETY: the timeout is kept for as long as the ring can be entered.
            unsafe { self.queue(entry) };
        }
    }

    /// Gives the count of sends whose completions are not to end the wait.
    fn push_queued(&mut self, skips_sends: bool) -> usize {
        let (mut pushed, mut skipped) = (0, 0);
        while let Some((entry, is_send)) = self.queued.get(pushed) {
            let is_skipped = skips_sends && *is_send;
            let mut queue = self.ring.submission();
            // SAFETY: whoever queued the entry keeps its memory, and a NOP has none.
            let fits = unsafe {
                match is_skipped {
                    true => queue.push_multiple(&with_failure_notice(entry.clone())),
                    false => queue.push(entry),
                }
            };
            drop(queue);
            if fits.is_ok() {
                (pushed, skipped) = (pushed + 1, skipped + usize::from(is_skipped));
            } else if !self.ring.submit().is_ok_and(|taken| taken > 0) {
                // `enter` meets the same refusal, and judges it.
                break;
            }
        }
        self.queued.drain(..pushed);
        skipped
    }

    fn submit_and_wait(&self, completions: usize) -> io::Result<usize> {
        // Or the wait for a reply would show as iowait in `top`.
        let has_flag = self.ring.params().is_feature_no_iowait();
        let flags = if has_flag { EnterFlags::NO_IOWAIT } else { EnterFlags::empty() };
        self.ring.submitter().submit_with_args_and_flags(completions, &SubmitArgs::new(), flags)
    }
}

/// The NOP has a completion only if the send fails or is short. So a wait for one completion more
/// than there are sends ends at the first thing that needs attention.
fn with_failure_notice(send: Entry) -> [Entry; 2] {
    let notice = opcode::Nop::new().build().flags(Flags::SKIP_SUCCESS).user_data(UNHEEDED);
    [send.flags(Flags::IO_LINK), notice]
}
