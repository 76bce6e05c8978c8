//! Compares the logs with the ledger, once every producer has ended.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kring::{Acks, ErrorKind, Fate};
use kring_mock::Api;

use super::plan::{INPUT, LAST_EPOCH, Mode, TOPICS};
use super::run::{Admitted, PartitionLog, RareCase, Run};
use super::transactional::group_of;

/// Where a record was found.
#[derive(Clone, Copy, Debug)]
struct Location {
    /// Among the logs, those of deleted topics included.
    log: usize,
    partition: u32,
    offset: i64,
    timestamp: i64,
}

type Found = BTreeMap<u32, Vec<Location>>;

impl Run {
    pub fn check(&self) {
        let mut logs = self.deleted_logs.take();
        let deleted = logs.len();
        logs.extend(TOPICS.iter().flat_map(|topic| self.logs(topic, false)));
        let found = self.find(&logs);
        for record in self.admitted.borrow().iter() {
            self.check_result(record, found.get(&record.spec.number).map_or(&[], Vec::as_slice));
        }
        self.check_order(&found);
        if self.plan.stop_on_failure {
            self.check_no_gap(&found);
        }
        if self.plan.mode == Mode::Transactional {
            self.check_transactions(&found, deleted);
        }
        (0..self.sim.producers()).for_each(|producer| self.check_leftovers(producer));
        assert_eq!(self.sim.counters().open_connections, 0, "connections are left open");
        self.note_batches(&logs[deleted..]);
        self.reach(RareCase::LeaderAsked, self.sim.request_count(Api::ListOffsets) > 0);
    }

    /// Every stored record must be one that was admitted, intact and where it was meant to go.
    fn find(&self, logs: &[PartitionLog]) -> Found {
        let admitted = self.admitted.borrow();
        let by_number = BTreeMap::from_iter(admitted.iter().map(|it| (it.spec.number, it)));
        let mut found = Found::new();
        for (log, PartitionLog { topic, partition, records }) in logs.iter().enumerate() {
            for stored in records {
                let number = number_of(stored);
                let sent = by_number.get(&number).map(|record| &record.spec);
                let sent = sent.unwrap_or_else(|| panic!("{number} was refused, yet it is stored"));
                assert!(stored.value.as_deref() == Some(&sent.value()), "{sent:?} is damaged");
                assert_eq!(stored.key.as_deref(), sent.key.as_ref().map(String::as_bytes));
                assert_eq!(
                    (sent.topic, sent.partition.unwrap_or(*partition)),
                    (*topic, *partition)
                );
                let (offset, timestamp) = (stored.offset, stored.timestamp);
                let place = Location { log, partition: *partition, offset, timestamp };
                found.entry(number).or_default().push(place);
            }
        }
        found
    }

    fn check_result(&self, record: &Admitted, places: &[Location]) {
        let (result, mode) = (record.result(), self.plan.mode);
        let describe = || format!("{:?} ended as {result:?}, and is at {places:?}", record.spec);
        if !matches!(mode, Mode::Plain(_)) {
            assert!(places.is_sorted_by(|a, b| a.log < b.log), "duplicated: {}", describe());
        }
        match &result {
            Ok(_) if mode == Mode::Plain(Acks::None) && !self.plan.is_fault_free() => {}
            Ok(delivery) => {
                let is_there = |place: &Location| {
                    (place.partition, place.timestamp) == (delivery.partition, delivery.timestamp)
                        && delivery.offset.is_none_or(|offset| offset == place.offset)
                };
                assert!(places.iter().any(is_there), "lost or misplaced: {}", describe());
                // A leader that is asked about a backdated batch does not say where it lies.
                let may_be_asked = mode == Mode::Idempotent && self.plan.backdates;
                let is_unanswered = mode == Mode::Plain(Acks::None);
                assert!(
                    delivery.offset.is_none() == is_unanswered || may_be_asked,
                    "{}",
                    describe()
                );
            }
            Err(error) => {
                let is_certain = error.fate == Fate::NotWritten;
                assert!(!is_certain || places.is_empty(), "written after all: {}", describe());
                assert_ne!(error.cause.kind(), ErrorKind::Internal, "{}", describe());
                self.check_cause(record, error);
                self.reach(RareCase::NotWritten, is_certain);
                self.reach(RareCase::InDoubtAndWritten, !places.is_empty());
                self.reach(RareCase::InDoubtAndAbsent, !is_certain && places.is_empty());
            }
        }
    }

    /// A lane's records are in the order of admission, even those that ended in doubt, and so are
    /// transactions.
    fn check_order(&self, found: &Found) {
        let mut last = BTreeMap::new();
        let has_epochs = self.plan.mode == Mode::Idempotent && self.plan.first_epoch == 0;
        for record in self.admitted.borrow().iter().filter(|_| self.plan.keeps_order()) {
            // A topic that was made again gets a new producer id, which fences nothing.
            let shuts_out_late =
                has_epochs && !self.causes.borrow().deleted.contains(record.spec.topic);
            let offset = match record.result() {
                Ok(delivery) => delivery.offset,
                Err(_) if shuts_out_late && found.contains_key(&record.spec.number) => None,
                Err(_) => continue,
            };
            let places = found[&record.spec.number].iter();
            let reported = |place: &&Location| offset.is_none_or(|it| it == place.offset);
            let place = places.rev().find(reported).unwrap();
            let earlier = last.insert((record.lane, place.log), place.offset);
            assert!(earlier < Some(place.offset), "{:?} is out of order", record.spec);
        }
    }

    /// With `stop_on_failure`, nothing follows a record that is missing from its partition.
    fn check_no_gap(&self, found: &Found) {
        // An unanswered write says nothing, and a new topic takes whichever batch comes first.
        if self.plan.mode == Mode::Plain(Acks::None) || !self.causes.borrow().deleted.is_empty() {
            return;
        }
        let mut broken = BTreeSet::new();
        for Admitted { spec, lane, .. } in self.admitted.borrow().iter() {
            match (found.get(&spec.number), spec.partition) {
                (Some(places), _) => {
                    let stream = (*lane, spec.topic, places[0].partition);
                    assert!(!broken.contains(&stream), "{spec:?} follows a failed record");
                }
                (None, partition) => broken.extend(partition.map(|it| (*lane, spec.topic, it))),
            }
        }
    }

    fn check_transactions(&self, found: &Found, deleted_logs: usize) {
        let logs = TOPICS.iter().flat_map(|topic| self.logs(topic, true));
        let visible: BTreeSet<_> =
            logs.flat_map(|log| log.records).map(|record| number_of(&record)).collect();
        let admitted = self.admitted.borrow();
        // For each producer, whether a dropped commit has certainly failed, and whether one may have.
        let mut dropped = BTreeMap::<usize, [bool; 2]>::new();
        for (index, attempt) in self.transactions.borrow().iter().enumerate() {
            let records = || admitted.iter().filter(|record| record.transaction == Some(index));
            let is_deleted = |number: &u32| {
                found.get(number).is_some_and(|all| all.iter().all(|it| it.log < deleted_logs))
            };
            let numbers = records().map(|it| it.spec.number).filter(|it| !is_deleted(it));
            let position = self.sim.committed_offset(&group_of(index), INPUT, 0);
            assert!(position.is_none() || position == attempt.position, "a wrong offset");
            let verdicts: BTreeSet<_> = numbers
                .map(|number| visible.contains(&number))
                .chain(attempt.position.map(|_| position.is_some()))
                .chain(attempt.committed)
                .collect();
            assert!(verdicts.len() <= 1, "transaction {index} is torn: {attempt:?}");
            if verdicts.contains(&true) {
                let is_whole = !attempt.must_abort && records().all(|it| it.result().is_ok());
                assert!(is_whole, "transaction {index} committed despite a failure");
            }
            if attempt.is_dropped {
                let [has_failed, may_have] = dropped.entry(attempt.producer).or_default();
                *has_failed |= verdicts.contains(&false);
                *may_have |= !verdicts.contains(&true);
            }
        }
        for (producer, closed) in self.closes.borrow().iter() {
            let [has_failed, may_have] = dropped.get(producer).copied().unwrap_or_default();
            let is_reported =
                closed.as_ref().is_err_and(|error| error.kind() == ErrorKind::Aborted);
            assert!(!has_failed || closed.is_err(), "close hid a dropped commit that failed");
            assert!(!is_reported || may_have || self.may_be_fatal.get(), "close gave {closed:?}");
            self.reach(RareCase::DroppedCommitReported, is_reported);
        }
        for log in TOPICS.iter().flat_map(|topic| self.logs(topic, false)) {
            let offsets = self.sim.offsets(log.topic, log.partition).unwrap();
            assert_eq!(offsets.stable, offsets.end, "a transaction hangs in {}", log.topic);
        }
    }

    fn check_leftovers(&self, producer: usize) {
        let runtime = self.sim.runtime(producer);
        let stats = runtime.stats();
        assert_eq!(stats.budget_used, 0, "memory was not returned");
        assert_eq!(Arc::strong_count(&runtime), 2, "more than the simulation holds the producer");
        // Every lane and batch refers to this.
        assert_eq!(
            Arc::strong_count(runtime.lanes.failures()),
            1,
            "a lane or a flush is left over"
        );

        let admitted = self.admitted.borrow();
        let count = |fate| {
            let own = admitted.iter().filter(|record| record.producer == producer);
            own.filter(|record| record.result().err().map(|it| it.fate) == fate).count() as u64
        };
        let total = stats.total();
        let counted = [total.acknowledged, total.not_written, total.maybe_written];
        assert_eq!(counted, [None, Some(Fate::NotWritten), Some(Fate::MaybeWritten)].map(count));

        let mut topics =
            TOPICS.iter().map(|name| runtime.admission.topics.get_or_add(name).unwrap());
        let was_split = topics.any(|topic| topic.snapshot().batch_limit < self.plan.batch_size);
        self.reach(RareCase::Split, was_split);
        self.reach(RareCase::EpochRaised, stats.shards.iter().any(|shard| shard.epoch_bumps > 0));
        self.reach(RareCase::TransactionalEpochRaised, stats.transactions.epoch_bumps > 0);
        let is_spread = stats.shards.iter().skip(1).any(|shard| !shard.brokers.is_empty());
        self.reach(RareCase::SpreadOverShards, is_spread && self.plan.mode == Mode::Transactional);
    }

    fn note_batches(&self, logs: &[PartitionLog]) {
        let admitted = self.admitted.borrow();
        let lanes = BTreeMap::from_iter(admitted.iter().map(|it| (it.spec.number, it.lane)));
        for log in logs {
            let batches = self.sim.batches(log.topic, log.partition).unwrap();
            let mut records = log.records.iter();
            for batch in &batches {
                let own = records.by_ref().take(batch.records as usize);
                let lanes: BTreeSet<_> = own.map(|record| lanes[&number_of(record)]).collect();
                self.reach(RareCase::LanesMerged, lanes.len() > 1);
                let wraps = batch.base_sequence.checked_add(batch.records).is_none();
                self.reach(RareCase::SequenceWrapped, wraps);
                let has_new_id = batch.producer_id != batches[0].producer_id;
                let was_last = batches.iter().any(|it| it.producer_epoch == LAST_EPOCH);
                let is_alone = self.sim.producers() == 1 && self.causes.borrow().deleted.is_empty();
                self.reach(RareCase::EpochsExhausted, has_new_id && was_last && is_alone);
            }
        }
        self.reach(RareCase::RepeatRecognised, self.sim.counters().duplicate_batches > 0);
    }
}

fn number_of(record: &kring_mock::Record) -> u32 {
    u32::from_be_bytes(*record.value.as_ref().and_then(|value| value.first_chunk()).unwrap())
}
