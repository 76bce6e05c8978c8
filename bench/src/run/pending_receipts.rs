//! The records that wait for their results, arranged so that few receipts are polled.
//!
//! Results come in order within a partition, and in any order between partitions. So records
//! wait in queues that share a partition, and only a queue's ends are watched. A keyed record's
//! partition is known. Keyless records stay on one for a while, so those of one short burst make
//! a queue, and its two ends cover a change of partition in the middle.

use std::collections::VecDeque;
use std::ops::Range;
use std::pin::Pin;
use std::task::{Context, Waker};

use kring_engine::Partitioner;
use kring_engine::producer::partitioner::{Route, route};

/// A record that awaits its result. `R` is its receipt.
pub struct PendingRecord<R> {
    pub receipt: R,
    pub info: RecordInfo,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct RecordInfo {
    pub due: u64,
    pub sent: u64,
    pub serial: u64,
    pub bytes: u32,
    pub target: u16,
    pub topic: u16,
    pub phase: u16,
}

/// Which records may share a queue.
#[derive(Clone, Copy)]
pub struct QueueKey {
    /// A small number for the target, topic and partition.
    pub id: usize,
    /// False if the partition is not known, so that the queue ends with the burst.
    pub partition_known: bool,
}

impl QueueKey {
    /// The queue of a record with this key. `ids` has one for each partition of its topic.
    #[inline]
    pub fn of(key: Option<&[u8]>, partitioner: &Partitioner, ids: Range<usize>) -> Self {
        match route(partitioner, None, key) {
            Route::Hash(hash) => {
                Self { id: ids.start + (hash % ids.len() as u32) as usize, partition_known: true }
            }
            _ => Self { id: ids.start, partition_known: false },
        }
    }
}

pub trait PendingResult: Future + Unpin {
    /// The result if there is one, cheaply.
    fn result(&self) -> Option<Self::Output>;
}

impl PendingResult for kring::Receipt {
    fn result(&self) -> Option<Self::Output> {
        self.try_wait()
    }
}

struct ReceiptQueue<R> {
    records: VecDeque<PendingRecord<R>>,
    queue_key: QueueKey,
}

const CLOSED: u32 = u32::MAX;

pub struct PendingReceipts<R> {
    queues: Vec<ReceiptQueue<R>>,
    /// For each queue key, the queue that takes its next record.
    open: Vec<u32>,
    /// Each queue is in one of these: begun in this burst, watched, or empty and kept for reuse.
    fresh: Vec<u32>,
    watched: Vec<u32>,
    spare: Vec<u32>,
    records: usize,
}

impl<R: PendingResult> PendingReceipts<R> {
    pub fn new() -> Self {
        let [open, fresh, watched, spare] = Default::default();
        Self { queues: Vec::new(), open, fresh, watched, spare, records: 0 }
    }

    pub fn records(&self) -> usize {
        self.records
    }

    pub fn queues(&self) -> usize {
        self.watched.len()
    }

    #[inline]
    pub fn push(&mut self, queue_key: QueueKey, record: PendingRecord<R>) {
        let index = match self.open.get(queue_key.id) {
            None | Some(&CLOSED) => self.begin(queue_key),
            Some(&index) => index,
        };
        self.queues[index as usize].records.push_back(record);
        self.records += 1;
    }

    fn begin(&mut self, queue_key: QueueKey) -> u32 {
        let index = self.spare.pop().unwrap_or_else(|| {
            self.queues.push(ReceiptQueue { records: VecDeque::new(), queue_key });
            self.queues.len() as u32 - 1
        });
        self.queues[index as usize].queue_key = queue_key;
        self.open.resize(self.open.len().max(queue_key.id + 1), CLOSED);
        self.open[queue_key.id] = index;
        self.fresh.push(index);
        index
    }

    /// From here on, `waker` is woken when `take_finished` has something to find.
    pub fn end_burst(&mut self, waker: &Waker) {
        for index in self.fresh.drain(..) {
            let queue = &mut self.queues[index as usize];
            if !queue.queue_key.partition_known {
                self.open[queue.queue_key.id] = CLOSED;
            }
            queue.watch(waker);
            self.watched.push(index);
        }
    }

    /// Hands over the finished records, each with the time at which it was seen to be.
    pub fn take_finished(
        &mut self,
        waker: &Waker,
        clock: impl Fn() -> u64,
        mut finished: impl FnMut(RecordInfo, R::Output, u64),
    ) {
        self.watched.retain(|&index| {
            let queue = &mut self.queues[index as usize];
            let (before, mut now) = (queue.records.len(), None);
            while let Some((info, result)) = queue.pop_finished() {
                finished(info, result, *now.get_or_insert_with(&clock));
            }
            self.records -= before - queue.records.len();
            if queue.records.is_empty() {
                if self.open[queue.queue_key.id] == index {
                    self.open[queue.queue_key.id] = CLOSED;
                }
                self.spare.push(index);
            } else if now.is_some() {
                queue.watch(waker);
            }
            !queue.records.is_empty()
        });
    }
}

impl<R: PendingResult> ReceiptQueue<R> {
    #[inline]
    fn pop_finished(&mut self) -> Option<(RecordInfo, R::Output)> {
        if let Some(result) = self.records.front()?.receipt.result() {
            return Some((self.records.pop_front()?.info, result));
        }
        let result = self.records.back()?.receipt.result()?;
        Some((self.records.pop_back()?.info, result))
    }

    fn watch(&mut self, waker: &Waker) {
        let mut records = self.records.iter_mut();
        for end in [records.next(), records.next_back()].into_iter().flatten() {
            if Pin::new(&mut end.receipt).poll(&mut Context::from_waker(waker)).is_ready() {
                waker.wake_by_ref();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::task::Poll;

    use super::*;

    /// A receipt whose batch is done when the flag is set.
    struct Flag<'a>(&'a Cell<bool>);

    impl Future for Flag<'_> {
        type Output = ();

        fn poll(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<()> {
            self.result().map_or(Poll::Pending, Poll::Ready)
        }
    }

    impl PendingResult for Flag<'_> {
        fn result(&self) -> Option<()> {
            self.0.get().then_some(())
        }
    }

    /// Sends bursts to partitions 0 and 1, of which only 1 answers at first.
    fn finished_in_turn(partition_known: bool, bursts: &[&[usize]]) -> [Vec<u64>; 2] {
        let done = [Cell::new(false), Cell::new(false)];
        let (mut pending, mut serials) = (PendingReceipts::new(), 0..);
        for burst in bursts {
            for (&partition, serial) in burst.iter().zip(&mut serials) {
                let queue_key =
                    QueueKey { id: if partition_known { partition } else { 0 }, partition_known };
                let info = RecordInfo { serial, ..RecordInfo::default() };
                pending.push(queue_key, PendingRecord { receipt: Flag(&done[partition]), info });
            }
            pending.end_burst(Waker::noop());
        }
        let finished = [1, 0].map(|partition| {
            done[partition].set(true);
            let mut serials = Vec::new();
            pending.take_finished(Waker::noop(), || 0, |info, (), _| serials.push(info.serial));
            serials.sort_unstable();
            serials
        });
        assert_eq!((pending.records(), pending.queues()), (0, 0));
        finished
    }

    #[test]
    fn a_slow_partition_holds_back_no_other_keyed_record() {
        let finished = finished_in_turn(true, &[&[0, 1, 0, 1, 0], &[1, 0]]);
        assert_eq!(finished, [vec![1, 3, 5], vec![0, 2, 4, 6]]);
    }

    #[test]
    fn a_slow_partition_holds_back_no_other_keyless_record() {
        let finished = finished_in_turn(false, &[&[0, 0, 1, 1], &[1], &[1, 0], &[0]]);
        assert_eq!(finished, [vec![2, 3, 4, 5], vec![0, 1, 6, 7]]);
    }
}
