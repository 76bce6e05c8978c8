//! What passes between a state machine and whatever does its I/O: a real thread or a simulation.

use std::any::Any;
use std::task::Waker;

use bytes::Bytes;

use crate::time::Time;
use crate::{Address, Error, Result};

/// One attempt to connect, and the connection that comes of it. A machine never reuses an id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConnectionId(pub u64);

/// Slow or foreign work, such as key derivation or a token provider. It may block.
pub type Job = Box<dyn FnOnce() -> JobResult + Send>;
pub type JobResult = Result<Box<dyn Any + Send>>;

/// What a machine asks for. It keeps every deadline itself, and gives up with `Close`.
pub enum Action {
    /// Resolve the name, try each of its addresses, and shake hands if TLS is configured.
    /// Answered by `Connected` or `Closed`.
    Connect { id: ConnectionId, address: Address },
    /// Write the parts, after all earlier ones. Answered by `Written` only if `confirm` is set.
    Write { id: ConnectionId, parts: Vec<Bytes>, confirm: bool },
    /// Run the job on another thread. Answered by `JobDone`.
    Run { id: ConnectionId, job: Job },
    /// Close the connection, or give up connecting. Later events for it are ignored.
    Close { id: ConnectionId },
}

/// What happened to a connection.
pub enum Event<'a> {
    Connected,
    /// Plain text, cut anywhere.
    Received(&'a [u8]),
    /// The kernel has taken the whole of the oldest write that asked for confirmation.
    Written,
    JobDone(JobResult),
    /// The connection is gone, and needs no `Close`.
    Closed(Error),
}

/// A state machine that does no I/O.
///
/// Its driver repeats: pass on events, `turn`, carry out the actions, and if `park` agrees, sleep
/// until an event, the waker or the deadline.
pub trait Machine {
    fn on_event(&mut self, now: Time, id: ConnectionId, event: Event<'_>);

    /// Does a bounded amount of the work that is due.
    fn turn(&mut self, now: Time);

    fn next_action(&mut self) -> Option<Action>;

    /// Gives the time until which the driver may sleep, or `None` if there is work already.
    /// The waker is woken, from any thread, if work arrives that cannot wait until then.
    fn park(&mut self, waker: &Waker) -> Option<Time>;

    /// Whether another thread has left work. Cheap enough to spin on.
    fn has_mail(&self) -> bool;

    /// Once this is true, the driver closes every connection and ends.
    fn is_finished(&self) -> bool;
}
