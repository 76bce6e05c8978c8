//! What a batch needs from the allocator, made ahead of time so that a local producer's send need not.

use std::sync::Arc;

use super::receipt::Completion;
use crate::record::buffer::EarlierParts;

const AT_FIRST: usize = 16;
/// Of each kind. They are outside the budget, and take about 600 bytes together.
const AT_MOST: usize = 1024;

#[derive(Default)]
pub struct Spares {
    pub completions: Stock<Arc<Completion>>,
    pub parts: Stock<Box<EarlierParts>>,
}

/// It comes to hold as many as were ever needed between two refills.
pub struct Stock<T> {
    items: Vec<T>,
    wanted: usize,
}

impl<T> Default for Stock<T> {
    fn default() -> Self {
        Self { items: Vec::new(), wanted: AT_FIRST }
    }
}

impl<T> Stock<T> {
    #[inline]
    pub fn take(&mut self) -> Option<T> {
        if self.items.is_empty() {
            self.wanted = AT_MOST.min(self.wanted + 1);
        }
        self.items.pop()
    }

    #[inline]
    pub fn refill(&mut self, make: impl FnMut() -> T) {
        self.items.resize_with(self.wanted, make);
    }
}
