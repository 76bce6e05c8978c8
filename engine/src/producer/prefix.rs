//! Sends less than the whole of a batch that is in doubt.
//!
//! Such a batch cannot be split like any other: if it has landed, the broker knows only its whole
//! range. So it stays whole, and an attempt carries its first records, under its own first
//! sequence number. If that is accepted, no other attempt has landed or ever can, and the rest is
//! no longer in doubt. If it is out of sequence, another has landed, and is repeated to find which.

use smallvec::SmallVec;

#[derive(Default)]
pub struct Prefix {
    /// The records in the last attempt, and their size.
    pub count: u32,
    pub len: usize,
    /// The counts of the attempts that may have landed.
    unconfirmed: SmallVec<[u32; 2]>,
    next: Next,
}

#[derive(Clone, Copy, Default)]
enum Next {
    #[default]
    Any,
    Within(usize),
    Exactly(u32),
}

impl Prefix {
    /// Where to cut the next attempt.
    pub fn choose(&self, limit: usize) -> Cut {
        match self.next {
            Next::Any => Cut::Bytes(limit),
            Next::Within(bytes) => Cut::Bytes(limit.min(bytes)),
            Next::Exactly(count) => Cut::Records(count),
        }
    }

    pub fn note_doubt(&mut self) {
        if !self.unconfirmed.contains(&self.count) {
            self.unconfirmed.push(self.count);
        }
    }

    /// The last attempt was too large. Tells whether a smaller one may do.
    pub fn shorten(&mut self) -> bool {
        if self.count == 1 || matches!(self.next, Next::Exactly(_)) {
            return false;
        }
        self.next = Next::Within(self.len / 2);
        true
    }

    /// The last attempt was out of sequence. Tells whether another may have landed.
    pub fn try_another(&mut self) -> bool {
        self.unconfirmed.retain(|count| *count != self.count);
        let another = self.unconfirmed.iter().min();
        another.inspect(|count| self.next = Next::Exactly(**count)).is_some()
    }
}

pub enum Cut {
    Bytes(usize),
    Records(u32),
}
