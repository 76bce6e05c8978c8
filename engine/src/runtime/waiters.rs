//! Senders that wait for memory, first come first served.
//!
//! There is a line for each broker, so that those who wait for a stalled one hold up nobody else.
//! A sender joins the line in which its key already waits, if there is one: the key's broker may
//! have changed meanwhile, and its records must stay in order.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::task::Waker;

use super::sync::Wakeups;
use crate::producer::partitioner::Route;

/// A topic's index and a route: records that share both must not pass each other.
pub type Stream = (u32, Route);

#[derive(Clone, Copy)]
pub struct Place {
    line: i32,
    number: u64,
    stream: Stream,
}

#[derive(Default)]
pub struct Waiters {
    lines: BTreeMap<i32, BTreeMap<u64, Option<Waker>>>,
    /// Each stream's line, and how many of it wait there.
    streams: BTreeMap<Stream, (i32, usize)>,
    next_number: u64,
}

impl Waiters {
    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    pub fn is_turn_of(&self, place: Option<Place>, broker: i32, stream: Stream) -> bool {
        match place {
            Some(place) => self.lines[&place.line].keys().next() == Some(&place.number),
            None => !self.lines.contains_key(&broker) && !self.streams.contains_key(&stream),
        }
    }

    pub fn join(&mut self, broker: i32, stream: Stream, waker: &Waker) -> Place {
        let (line, waiting) = self.streams.entry(stream).or_insert((broker, 0));
        *waiting += 1;
        self.next_number += 1;
        let place = Place { line: *line, number: self.next_number, stream };
        self.watch(place, waker);
        place
    }

    pub fn watch(&mut self, place: Place, waker: &Waker) {
        self.lines.entry(place.line).or_default().insert(place.number, Some(waker.clone()));
    }

    pub fn leave(&mut self, place: Place, wakeups: &mut Wakeups) {
        if let Entry::Occupied(mut stream) = self.streams.entry(place.stream) {
            stream.get_mut().1 -= 1;
            if stream.get().1 == 0 {
                stream.remove();
            }
        }
        if let Entry::Occupied(mut line) = self.lines.entry(place.line) {
            line.get_mut().remove(&place.number);
            match line.get_mut().values_mut().next() {
                Some(first) => wakeups.add(first.take()),
                None => drop(line.remove()),
            }
        }
    }

    pub fn wake_first(&mut self, wakeups: &mut Wakeups) {
        wakeups.add(self.lines.values_mut().filter_map(|line| line.values_mut().next()?.take()));
    }

    pub fn wake_all(&mut self, wakeups: &mut Wakeups) {
        wakeups
            .add(self.lines.values_mut().flat_map(BTreeMap::values_mut).filter_map(Option::take));
    }
}
