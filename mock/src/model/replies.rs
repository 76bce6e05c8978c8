//! The replies to a connection's requests in service. They leave in the order of the requests.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;

use super::wait::Wait;

#[derive(Default)]
pub(super) struct Replies {
    queue: VecDeque<Reply>,
    size: usize,
}

pub(super) struct Reply {
    pub wait: Wait,
    pub bytes: Option<Bytes>,
    /// The connection closes after it.
    pub close: bool,
    /// For how long after it the connection is not read.
    pub throttle: Duration,
}

impl Replies {
    pub fn push(&mut self, reply: Reply) {
        self.size += reply.size();
        self.queue.push_back(reply);
    }

    /// Closes the connection as soon as the replies so far have left.
    pub fn push_close(&mut self) {
        self.push(Reply { wait: Wait::NONE, bytes: None, close: true, throttle: Duration::ZERO });
    }

    /// The next reply, if it is due.
    pub fn pop(&mut self, now: Duration) -> Option<Reply> {
        self.next_due().filter(|due| *due <= now)?;
        self.queue.pop_front().inspect(|reply| self.size -= reply.size())
    }

    pub fn next_due(&self) -> Option<Duration> {
        self.queue.front().map(|reply| reply.wait.until)
    }

    pub fn count(&self) -> usize {
        self.queue.len()
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn ends_with_close(&self) -> bool {
        self.queue.back().is_some_and(|reply| reply.close)
    }

    pub fn waits(&self) -> impl Iterator<Item = &Wait> {
        self.queue.iter().map(|reply| &reply.wait)
    }

    pub fn release(&mut self) {
        self.queue.iter_mut().for_each(|reply| reply.wait.release());
    }
}

impl Reply {
    fn size(&self) -> usize {
        self.bytes.as_ref().map_or(0, Bytes::len)
    }
}
