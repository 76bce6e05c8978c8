//! One topic's records that have no partition yet, in the order of their admission.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::time::Duration;

use super::open_batch::OpenBatch;
use super::partitioner::Route;
use crate::metadata::NO_LEADER;
use crate::record::body::Body;
use crate::record::buffer::{Buffer, Entry};
use crate::time::Time;

/// Records that are parked this close together share a batch, and so a deadline.
const SHARE_WITHIN: Duration = Duration::from_millis(1);

/// For each record of a batch that is divided: its piece, and its index there.
pub type NewPlaces = Vec<(u32, u32)>;

pub struct ParkedRecords<C>(VecDeque<ParkedBatch<C>>);

struct ParkedBatch<C> {
    /// It counts as opened at its newest record, so that none fails by a look-up sent before it.
    batch: OpenBatch<C>,
    /// One for each record.
    routes: Vec<Route>,
    takes_until: Time,
}

impl<C> Default for ParkedRecords<C> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<C> ParkedRecords<C> {
    pub fn oldest(&self) -> Option<Time> {
        self.0.front().map(|parked| parked.batch.opened)
    }

    /// The batch that the record may join. `route` is given if the batch must have no other.
    pub fn joinable(
        &self,
        entry: Entry<'_>,
        route: Option<Route>,
        now: Time,
    ) -> Option<&OpenBatch<C>> {
        let last = self.0.back().filter(|last| now < last.takes_until)?;
        let is_alike = route.is_none_or(|route| last.routes.last() == Some(&route));
        (is_alike && entry.referred_len() == 0).then_some(&last.batch)
    }

    /// A value that is referred to stays alone in its batch, so that it is never copied.
    pub fn open(&mut self, batch: OpenBatch<C>, entry: Entry<'_>) {
        let span = if entry.referred_len() == 0 { SHARE_WITHIN } else { Duration::ZERO };
        let takes_until = batch.opened + span;
        self.0.push_back(ParkedBatch { batch, routes: Vec::new(), takes_until });
    }

    /// Gives the newest batch, for a record with this route to be appended.
    pub fn add(&mut self, route: Route, now: Time) -> &mut OpenBatch<C> {
        let last = self.0.back_mut().expect("a batch was opened");
        last.routes.push(route);
        last.batch.opened = now;
        &mut last.batch
    }

    /// Divides each batch by partition, in one pass. Records for which `resolve` gives none stay.
    /// It is given a record's route and about its size.
    pub fn place(
        &mut self,
        mut resolve: impl FnMut(Route, usize) -> Option<u32>,
        mut divide: impl FnMut(C, &[Body], NewPlaces) -> Vec<C>,
    ) -> Vec<(u32, OpenBatch<C>)> {
        let mut placed = Vec::new();
        for ParkedBatch { batch, routes, .. } in mem::take(&mut self.0) {
            let len = batch.buffer.span().len / routes.len();
            let (mut targets, mut pieces) = (Vec::new(), BTreeMap::new());
            let places = NewPlaces::from_iter(routes.into_iter().map(|route| {
                let target = resolve(route, len).ok_or(route);
                let (piece, count) = pieces.entry(target).or_insert_with(|| {
                    targets.push(target);
                    (targets.len() as u32 - 1, 0)
                });
                (*piece, mem::replace(count, *count + 1))
            }));
            for (target, batch) in targets.iter().zip(split(batch, places, &mut divide)) {
                match *target {
                    Ok(partition) => placed.push((partition, batch)),
                    Err(route) => {
                        let routes = vec![route; batch.count() as usize];
                        self.0.push_back(ParkedBatch { batch, routes, takes_until: Time(0) });
                    }
                }
            }
        }
        placed
    }

    /// Takes the batches that were parked by this time, each with a route of its records.
    pub fn take(&mut self, by: Time) -> Vec<(Route, OpenBatch<C>)> {
        let old = self.0.drain(..self.0.partition_point(|parked| parked.batch.opened <= by));
        let taken = old.map(|parked| (parked.routes[0], parked.batch)).collect();
        self.0.shrink_to(self.0.len() * 4);
        taken
    }
}

fn split<C>(
    batch: OpenBatch<C>,
    places: NewPlaces,
    divide: impl FnOnce(C, &[Body], NewPlaces) -> Vec<C>,
) -> Vec<OpenBatch<C>> {
    if places.iter().all(|(piece, _)| *piece == 0) {
        return vec![batch];
    }
    let (opened, (body, pending)) = (batch.opened, batch.seal());
    let bodies = body.distribute(places.iter().map(|(piece, _)| *piece));
    let pendings = divide(pending, &bodies, places);
    let piece = |(body, pending)| OpenBatch {
        buffer: Buffer::holding(body),
        opened,
        broker: NO_LEADER,
        pending,
    };
    bodies.into_iter().zip(pendings).map(piece).collect()
}
