//! Sends less than the whole of a batch that is in doubt.
//!
//! Such a batch cannot be split like any other: if it has been written, the broker knows only its whole
//! range. So it stays whole, and an attempt carries its first records, under its own first
//! sequence number. If that is accepted, no other attempt has been written or ever can be, and the rest is
//! no longer in doubt. If it is out of sequence, another has been written, and is repeated to find which.

use smallvec::SmallVec;

use crate::record::body::{Body, Boundary};

#[derive(Default)]
pub struct PartialResend {
    /// The records in the last attempt, and their size.
    pub count: u32,
    pub len: usize,
    /// The counts of the attempts that may have been written.
    unconfirmed: SmallVec<[u32; 2]>,
    next: NextAttempt,
}

#[derive(Clone, Copy, Default)]
enum NextAttempt {
    #[default]
    Any,
    Within(usize),
    Exactly(u32),
}

impl PartialResend {
    /// Gives the records for the next attempt, if they are not the whole batch.
    pub fn cut(&self, body: &Body, limit: usize) -> Option<Body> {
        let limit =
            if let NextAttempt::Within(bytes) = self.next { limit.min(bytes) } else { limit };
        let pieces = match self.next {
            NextAttempt::Exactly(count) if body.span.count <= count => return None,
            NextAttempt::Exactly(count) => body.split(Boundary::Before(&[count])),
            _ if body.span.len <= limit => return None,
            _ => body.split(Boundary::Every(limit)),
        };
        pieces.into_iter().next()
    }

    pub fn note_doubt(&mut self) {
        if !self.unconfirmed.contains(&self.count) {
            self.unconfirmed.push(self.count);
        }
    }

    /// The last attempt was too large. Tells whether a smaller one may do.
    pub fn shorten(&mut self) -> bool {
        if self.count == 1 || matches!(self.next, NextAttempt::Exactly(_)) {
            return false;
        }
        self.next = NextAttempt::Within(self.len / 2);
        true
    }

    /// The last attempt was out of sequence. Tells whether another may have been written.
    pub fn try_another(&mut self) -> bool {
        self.unconfirmed.retain(|count| *count != self.count);
        let another = self.unconfirmed.iter().min();
        another.inspect(|count| self.next = NextAttempt::Exactly(**count)).is_some()
    }
}
