//! What is on its way over the network, in one direction of one connection.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;

/// Counted for each piece beside its bytes, so that a limit on size also bounds tiny pieces.
const PIECE_OVERHEAD: usize = 64;

/// Only the oldest piece can arrive, which keeps the order when the delay drops.
#[derive(Default)]
pub(super) struct Link {
    pieces: VecDeque<(Duration, Piece)>,
    size: usize,
}

pub(super) enum Piece {
    Bytes(Bytes),
    Close,
}

impl Link {
    pub fn push(&mut self, arrival: Duration, piece: Piece) {
        self.size += piece.size();
        self.pieces.push_back((arrival, piece));
    }

    /// The next piece, if it has arrived.
    pub fn pop(&mut self, now: Duration) -> Option<Piece> {
        self.next_arrival().filter(|arrival| *arrival <= now)?;
        let (_, piece) = self.pieces.pop_front()?;
        self.size -= piece.size();
        Some(piece)
    }

    pub fn next_arrival(&self) -> Option<Duration> {
        self.pieces.front().map(|(arrival, _)| *arrival)
    }

    pub fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    pub fn size(&self) -> usize {
        self.size
    }
}

impl Piece {
    fn size(&self) -> usize {
        match self {
            Piece::Bytes(bytes) => PIECE_OVERHEAD + bytes.len(),
            Piece::Close => PIECE_OVERHEAD,
        }
    }
}
