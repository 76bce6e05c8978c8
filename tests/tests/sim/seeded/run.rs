//! One seed's world, and the ledger of all that its callers were told.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::error::Error as StdError;
use std::io::Write;
use std::ops::Deref;
use std::rc::Rc;
use std::time::Duration;

use kring::{Delivery, DeliveryError, Error, Receipt, ValueWriter};
use kring_tests::sim::{Sim, Task};

use super::plan::Plan;
use super::random::Random;

#[derive(Clone)]
pub struct Run(Rc<Ledger>);

pub struct Ledger {
    pub sim: Sim,
    pub random: Random,
    pub plan: Plan,
    /// In the order of admission.
    pub admitted: RefCell<Vec<Admitted>>,
    /// Records are numbered when a send starts, whether it is admitted or not.
    pub records_offered: Cell<u32>,
    pub lanes_made: Cell<u32>,
    pub transactions: RefCell<Vec<TransactionEntry>>,
    /// What each partition held when its topic was deleted.
    pub deleted_logs: RefCell<Vec<PartitionLog>>,
    pub causes: RefCell<InjectedCauses>,
    /// How many admitted records some clone of the first producer has flushed.
    pub flushed_by_any: Cell<usize>,
    /// What `close` gave, for each transactional producer that was closed.
    pub closes: RefCell<BTreeMap<usize, Result<(), Error>>>,
    /// Successors that are still connecting.
    pub successors: Cell<u32>,
    /// Every producer before this one has seen a successor's `connect` return.
    pub fenced_before: Cell<usize>,
    pub reached: RefCell<BTreeSet<RareCase>>,
    /// Faults that have not been undone yet.
    pub active_faults: RefCell<Vec<Task<()>>>,
    pub is_healed: Cell<bool>,
    pub is_rebuilding: Cell<bool>,
    /// Something has happened that no producer can be expected to survive.
    pub may_be_fatal: Cell<bool>,
    /// How long shards have been held off their processors, in all.
    pub stalled: Cell<Duration>,
}

pub struct Admitted {
    pub spec: RecordSpec,
    pub lane: u32,
    pub producer: usize,
    pub transaction: Option<usize>,
    pub receipt: Receipt,
    /// From its admission to its result.
    pub took: Duration,
}

#[derive(Clone, Debug)]
pub struct RecordSpec {
    pub number: u32,
    pub topic: &'static str,
    pub partition: Option<u32>,
    pub key: Option<String>,
    pub len: usize,
    pub timestamp: Option<i64>,
    /// It breaks its topic's rules, or names a partition that never exists.
    pub is_bad: bool,
    pub source: ValueSource,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ValueSource {
    Bytes,
    /// `value_with`, whose bound is this much more than the value needs.
    Encoder(usize),
    /// It writes the value, and then gives an error.
    FailingEncoder,
    /// It writes a byte more than its bound.
    OverflowingEncoder,
}

/// What the ledger knows of one transaction.
#[derive(Debug, Default)]
pub struct TransactionEntry {
    pub producer: usize,
    /// A caller has read its result, or been given its rewind.
    pub is_seen: bool,
    /// Its commit was dropped, with no handle to its outcome.
    pub is_dropped: bool,
    /// Whether it committed, if its caller was told.
    pub committed: Option<bool>,
    /// A send failed in a way that rules out a commit.
    pub must_abort: bool,
    /// The offset that it commits, for a group of its own.
    pub position: Option<i64>,
}

/// What the faults have done that may fail a good record.
#[derive(Default)]
pub struct InjectedCauses {
    /// The codes with which Produce was made to fail, whatever it held.
    pub codes: BTreeSet<i16>,
    pub denied: BTreeSet<&'static str>,
    pub deleted: BTreeSet<&'static str>,
    pub smallest_limit: BTreeMap<&'static str, usize>,
    /// The coordinator has ended a transaction on its own.
    pub timed_out: bool,
}

pub struct PartitionLog {
    pub topic: &'static str,
    pub partition: u32,
    pub records: Vec<kring_mock::Record>,
}

macro_rules! rare_cases {
    ($($case:ident),*) => {
        /// What the seeds must reach, or passing them would prove little.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum RareCase { $($case),* }

        impl RareCase {
            pub const ALL: &[Self] = &[$(Self::$case),*];
        }
    };
}

rare_cases! {
    Split, LanesMerged, RepeatRecognised, SequenceWrapped, EpochRaised, EpochsExhausted,
    TransactionalEpochRaised, NotWritten, InDoubtAndWritten, InDoubtAndAbsent, Stopped, Full,
    SendWaited, SendTimedOut, SendCancelled, SendRacedTheEnd, FlushFailed, CloseCutShort,
    CommitAborted, CommitUnknown, UnknownCommitted, UnknownAborted, RewindOwed, Fatal,
    FatalInDoubt, SpreadOverShards, BadRecordFailedAlone, FlushKept, OutcomeKept,
    DroppedCommitReported, LeaderAsked, TooOldToRepeat, FencedWhileSuccessorWaits, Rebuilt,
    PolledLate, DroppedUnsent, DroppedInFlight, DroppedInCommit, Encoded, EncoderFailed
}

impl Run {
    pub fn new(seed: u64) -> Self {
        let random = Random::new(seed);
        let plan = Plan::new(&random);
        Self(Rc::new(Ledger {
            sim: plan.world(seed),
            random,
            plan,
            admitted: RefCell::default(),
            records_offered: Cell::default(),
            lanes_made: Cell::default(),
            transactions: RefCell::default(),
            deleted_logs: RefCell::default(),
            causes: RefCell::default(),
            flushed_by_any: Cell::default(),
            closes: RefCell::default(),
            successors: Cell::default(),
            fenced_before: Cell::default(),
            reached: RefCell::default(),
            active_faults: RefCell::default(),
            is_healed: Cell::default(),
            is_rebuilding: Cell::default(),
            may_be_fatal: Cell::default(),
            stalled: Cell::default(),
        }))
    }

    pub fn fingerprint(&self) -> (u32, u64, BTreeMap<u32, Result<Delivery, DeliveryError>>) {
        let result = |record: &Admitted| (record.spec.number, record.result());
        let results = self.admitted.borrow().iter().map(result).collect();
        (self.sim.fingerprint(), self.sim.turns(), results)
    }

    pub fn reach(&self, case: RareCase, is_reached: bool) {
        self.reached.borrow_mut().extend(is_reached.then_some(case));
    }

    /// Demands that a call which began at `since` has kept its timeout, scheduling delays apart.
    pub fn on_time(&self, what: &str, since: Duration, timeout: Duration) {
        let slack =
            Duration::from_millis(6) + self.plan.delays.scheduling * 10 + self.stalled.get();
        let took = self.sim.now() - since;
        assert!(took <= timeout + slack, "{what} took {took:?}, and its timeout is {timeout:?}");
    }

    /// Awaits a call that must keep its timeout.
    pub async fn timed<F: Future>(&self, what: &str, timeout: Duration, call: F) -> F::Output {
        let since = self.sim.now();
        let result = call.await;
        self.on_time(what, since, timeout);
        result
    }
}

impl Deref for Run {
    type Target = Ledger;

    fn deref(&self) -> &Ledger {
        &self.0
    }
}

impl Admitted {
    pub fn result(&self) -> Result<Delivery, DeliveryError> {
        let result = self.receipt.try_wait();
        result.unwrap_or_else(|| panic!("{:?} has no result", self.spec))
    }
}

impl RecordSpec {
    /// The record's number, and filler that depends on it.
    pub fn value(&self) -> Vec<u8> {
        let mut value = vec![self.number as u8; 4 + self.len];
        value[..4].copy_from_slice(&self.number.to_be_bytes());
        value
    }

    pub fn encoder(&self) -> impl Fn(&mut ValueWriter<'_>) -> Result<(), Box<dyn StdError>> {
        |writer| {
            let value = self.value();
            let (number, filler) = value.split_at(4);
            writer.write_all(number)?;
            writer.zeroed(filler.len())?.copy_from_slice(filler);
            match self.source {
                ValueSource::FailingEncoder => Err("it was told to".into()),
                _ => Ok(()),
            }
        }
    }
}
