//! Many callers of one atomic writer.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Poll;

use kring::{AtomicWriter, Bytes, Compression, OwnedRecord, Partitioner, WriteError, Writing};
use kring_mock::Builder;
use kring_tests::sim::Delays;

use super::story::*;

const LEDGER: &str = "ledger";

type Writer = Story<AtomicWriter>;

fn both_protocols() -> impl Iterator<Item = Writer> {
    (1..=2).map(|version| Writer::atomic(cluster().transaction_version(version), |config| config))
}

impl Writer {
    /// The ledger is compacted, so it refuses a record with no key.
    fn atomic(cluster: Builder, configure: impl FnOnce(Config) -> Config) -> Self {
        let sim = Sim::new(cluster.topic(LEDGER, 1));
        sim.set_topic_config(LEDGER, "cleanup.policy", "compact").unwrap();
        let writer = sim.wait(sim.connect_atomic(configure(sim.config()), ID)).unwrap();
        sim.wait(writer.topic(LEDGER).unwrap().ready()).unwrap();
        let orders = writer.topic(ORDERS).unwrap();
        Self::open(sim, writer, orders)
    }

    fn order(&self, value: impl ToString) -> OwnedRecord {
        OwnedRecord::to(&self.orders).partition(0).value(value.to_string())
    }

    fn keyless(&self, topic: &str, value: impl ToString) -> OwnedRecord {
        OwnedRecord::to(&self.producer.topic(topic).unwrap()).value(value.to_string())
    }

    fn unit(&self, value: impl ToString + Copy) -> [OwnedRecord; 2] {
        [self.order(value), self.keyless(LEDGER, value).key("account")]
    }

    fn admit(&self, unit: impl IntoIterator<Item = OwnedRecord>) -> Writing {
        self.producer.try_write(unit).unwrap()
    }

    /// A unit whose commit has reached the coordinator, and runs at `release`.
    fn hold_commit(&self) -> Writing {
        self.inject_once(Fault::new(Api::EndTxn, Effect::HoldRequest));
        let writing = self.admit(self.unit("held"));
        self.run_until_faults_fire();
        writing
    }

    /// Writes units 0 to 19 together, and this one among them. Gives its error.
    #[track_caller]
    fn fails_alone(&self, bad: Vec<OwnedRecord>) -> Error {
        let before = self.visible().len();
        let mut good = Vec::from_iter((0..13).map(|number| self.admit(self.unit(number))));
        let mut bad = self.producer.write(bad);
        let early = self.wait_for(secs(0), &mut bad);
        good.extend((13..20).map(|number| self.admit(self.unit(number))));
        good.into_iter().for_each(|good| drop(self.wait_for(secs(2), good).unwrap().unwrap()));
        assert_eq!(self.visible()[before..], numbered(0..20));
        not_written(early.unwrap_or_else(|| self.wait(bad)))
    }

    /// The orders, which must be what the ledger has too.
    #[track_caller]
    fn visible(&self) -> Vec<String> {
        let orders = self.committed_values(ORDERS, 0);
        assert_eq!(orders, self.committed_values(LEDGER, 0));
        orders
    }

    fn aborts(&self) -> u64 {
        self.producer.stats().transactions.aborted
    }
}

#[track_caller]
fn not_written<T: std::fmt::Debug>(result: Result<T, WriteError>) -> Error {
    match result {
        Err(WriteError::NotWritten { cause, .. }) => cause,
        other => panic!("it is not known to be unwritten: {other:?}"),
    }
}

#[track_caller]
fn finished(result: Result<Vec<Delivery>, WriteError>) -> (ErrorKind, bool) {
    match result {
        Err(WriteError::Fatal { cause, maybe_committed, .. }) => (cause.kind(), maybe_committed),
        other => panic!("it was not fatal: {other:?}"),
    }
}

#[test]
fn units_that_wait_share_one_transaction_in_order_and_each_gets_its_own_offsets() {
    for it in both_protocols() {
        let writes = Vec::from_iter((0..100).map(|number| it.admit(it.unit(number))));
        for (offset, writing) in (0..).zip(writes) {
            let places = it.wait(writing).unwrap();
            assert_eq!(Vec::from_iter(places.iter().map(|it| it.offset)), [Some(offset); 2]);
        }
        assert_eq!(it.visible(), numbered(0..100));
        let stats = it.producer.stats();
        assert_eq!((stats.transactions.committed, stats.units.committed), (1, 100));
        assert_eq!((stats.units.write_time.count, stats.units.queue_used), (100, 0));
    }
}

#[test]
fn a_unit_joins_a_transaction_that_has_sent_no_batch_yet() {
    for it in both_protocols() {
        it.inject_once(Fault::new(Api::AddPartitionsToTxn, Effect::HoldReply));
        let first = it.admit(it.unit(0));
        it.run_until_faults_fire();
        let second = it.admit(it.unit(1));
        it.release();
        assert!(it.wait(first).and(it.wait(second)).is_ok());
        assert_eq!(it.request_count(Api::EndTxn), 1);
    }
}

#[test]
fn one_caller_waits_no_longer_than_for_a_transaction_of_its_own() {
    let (it, plain) = (both_protocols().last().unwrap(), Story::protocol(2, cluster(), |it| it));
    let (start, plain_start) = (it.now(), plain.now());
    for _ in 0..200 {
        it.wait(it.producer.write([it.order("a")])).unwrap();
        let transaction = plain.begin();
        drop(plain.add(&transaction, 0, "a"));
        plain.wait(transaction.commit()).unwrap();
    }
    assert!(it.now() - start < (plain.now() - plain_start).mul_f64(1.05));
}

#[test]
fn a_unit_that_a_broker_refuses_fails_alone_for_one_abort() {
    for (version, names_records) in [(1, true), (2, true), (2, false)] {
        let cluster = cluster().transaction_version(version).record_errors(names_records);
        let it = Writer::atomic(cluster, |config| config);
        let cause = it.fails_alone(vec![it.order("bad"), it.keyless(LEDGER, "bad")]);
        assert_eq!((cause.broker_code(), it.aborts()), (Some(Code::INVALID_RECORD.0), 1));
        assert_eq!(it.producer.stats().units.replayed, 20);

        it.set_topic_config(ORDERS, "max.message.bytes", "1000").unwrap();
        let cause = it.fails_alone(it.unit(&"x".repeat(2000)).into());
        assert_eq!((cause.kind(), it.aborts()), (ErrorKind::TooLarge, 2));
    }
}

#[test]
fn a_refusal_that_names_no_record_is_found_by_halving() {
    for it in both_protocols() {
        it.wait(it.producer.topic(INPUT).unwrap().ready()).unwrap();
        it.inject_always(refuse(Api::Produce, Code::UNSUPPORTED_COMPRESSION_TYPE).topic(INPUT));
        let cause = it.fails_alone(vec![it.order("bad"), it.keyless(INPUT, "bad")]);
        assert_eq!(cause.kind(), ErrorKind::Config);
        assert!((2..=6).contains(&it.aborts()), "{}", it.aborts());
    }
}

#[test]
fn a_steady_share_of_bad_units_makes_no_good_one_late() {
    use ErrorKind::*;
    for (kind, explicit_add) in [Authorization, TooLarge, InvalidRecord, UnknownTopic]
        .map(|kind| [(kind, true), (kind, false)])
        .concat()
    {
        let it = Writer::atomic(cluster().auto_create_topics(false), |config| {
            config.explicit_add(explicit_add).missing_topic_timeout(secs(1))
        });
        it.set_delays(Delays { network: millis(5), ..Delays::default() });
        it.wait(it.producer.topic(INPUT).unwrap().ready()).unwrap();
        match kind {
            Authorization => it.deny(Resource::Topic(INPUT)),
            TooLarge => it.set_topic_config(INPUT, "max.message.bytes", "2000").unwrap(),
            InvalidRecord => it.set_topic_config(INPUT, "cleanup.policy", "compact").unwrap(),
            _ => it.delete_topic(INPUT).unwrap(),
        }
        let write = |number: usize| {
            let bad = [it.order("bad"), it.keyless(INPUT, "x".repeat(2100 + number * 37 % 900))];
            let unit = if number.is_multiple_of(10) { bad } else { it.unit(number) };
            let result = it.spawn(it.producer.write(unit).timeout(secs(3)));
            it.run_for(millis(5));
            (number, result)
        };
        for (number, result) in Vec::from_iter((0..2400).map(write)) {
            let result = it.wait(result).map(drop).map_err(|error| error.cause().kind());
            assert_eq!(result, if number % 10 == 0 { Err(kind) } else { Ok(()) }, "unit {number}");
        }
        assert_eq!(it.visible().len(), 2160);
    }
}

#[test]
fn a_refusal_is_remembered_only_briefly_and_never_for_a_smaller_or_compressed_record() {
    for codec in [Compression::None, Compression::Lz4] {
        let it = Writer::atomic(cluster(), |config| config.compression(codec));
        let write = |value: Vec<u8>| it.wait(it.producer.write([it.order("").value(value)]));
        let mut random = fastrand::Rng::with_seed(1);
        let mut noise = |len| Vec::from_iter(std::iter::repeat_with(|| random.u8(..)).take(len));
        it.set_topic_config(ORDERS, "max.message.bytes", "2000").unwrap();
        assert_eq!(not_written(write(noise(3000))).kind(), ErrorKind::TooLarge);
        write(noise(1800)).unwrap();
        assert_eq!(write(vec![0; 4000]).is_ok(), codec == Compression::Lz4);
        assert_eq!(it.aborts(), 1);

        it.set_topic_config(ORDERS, "max.message.bytes", "9000").unwrap();
        it.run_for(secs(5));
        write(noise(3000)).unwrap();
    }
}

#[test]
fn one_broker_that_lacks_a_topic_for_a_moment_fails_no_unit() {
    let it = Writer::atomic(cluster(), |config| config);
    let (held, queued) = (it.hold_commit(), it.admit(it.unit(0)));
    it.inject_once(refuse(Api::Metadata, Code::UNKNOWN_TOPIC_OR_PARTITION).topic(ORDERS));
    it.disconnect_broker(0).unwrap();
    it.run_until(|| it.orders.leader(0).is_none());
    it.release();
    assert!(it.wait(held).and(it.wait(queued)).is_ok());
}

#[test]
fn a_wake_up_that_comes_late_in_a_turn_is_not_lost() {
    let it = Story::new();
    let (is_done, mut polls) = (Arc::<AtomicBool>::default(), 0);
    let flag = is_done.clone();
    it.runtime(0).spawn(Box::pin(std::future::poll_fn(move |cx| {
        polls += 1;
        flag.store(polls == 10, Relaxed);
        cx.waker().wake_by_ref();
        if polls == 10 { Poll::Ready(()) } else { Poll::Pending }
    })));
    it.run_for(millis(1));
    assert!(is_done.load(Relaxed));
}

#[test]
fn a_batch_that_is_refused_whole_does_not_fail_its_good_units() {
    let it = both_protocols().last().unwrap();
    // After a lost request the batch cannot be divided, so all of it gets the one record's error.
    it.inject_once(Fault::new(Api::Produce, Effect::Close).topic(LEDGER));
    let cause = it.fails_alone(vec![it.order("bad"), it.keyless(LEDGER, "bad")]);
    assert_eq!((cause.kind(), it.aborts()), (ErrorKind::InvalidRecord, 2));
}

#[test]
fn what_can_be_found_beforehand_costs_no_abort_and_holds_nobody_up() {
    let choose = Partitioner::custom(|_, key, _| u32::from(key == b"far") * 99);
    let it = Writer::atomic(cluster().auto_create_topics(false), |config| {
        config.partitioner(choose).memory_budget(8 << 20)
    });
    let stranger = it.producer(it.config()).topic(ORDERS).unwrap();
    let large = || it.order("").value(vec![0; 1_000_000]);
    for (bad, kind) in [
        (vec![it.order("").value(vec![0; 2 << 20])], ErrorKind::TooLarge),
        (vec![large(), large(), large(), large(), large()], ErrorKind::TooLarge),
        (vec![it.order("bad"), it.order("bad").timestamp(-1)], ErrorKind::InvalidRecord),
        (vec![it.order("bad"), OwnedRecord::to(&stranger)], ErrorKind::Misuse),
        (vec![it.order("bad"), it.order("bad").partition(3)], ErrorKind::UnknownPartition),
        (vec![it.order("bad"), it.keyless(LEDGER, "").key("far")], ErrorKind::UnknownPartition),
        (vec![it.order("bad"), it.keyless("missing", "bad")], ErrorKind::UnknownTopic),
    ] {
        assert_eq!(it.fails_alone(bad).kind(), kind);
    }
    let endless = it.producer.try_write(std::iter::repeat(it.order("bad")));
    assert_eq!((not_written(endless).kind(), it.aborts()), (ErrorKind::TooLarge, 0));
}

#[test]
fn a_topic_that_is_deleted_fails_only_its_own_units() {
    for it in both_protocols() {
        let input = it.producer.topic(INPUT).unwrap();
        it.wait(input.ready()).unwrap();
        it.delete_topic(INPUT).unwrap();
        // Its look-ups must not make it again.
        it.inject_always(refuse(Api::Metadata, Code::UNKNOWN_TOPIC_OR_PARTITION).topic(INPUT));
        let cause = it.fails_alone(vec![it.order("bad"), it.keyless(INPUT, "bad")]);
        assert_eq!((cause.kind(), it.aborts()), (ErrorKind::UnknownTopic, 1));
    }
}

#[test]
fn a_new_topic_is_waited_for_by_write_and_refused_for_now_by_try_write() {
    let it = Writer::atomic(cluster(), |config| config);
    it.wait(it.producer.write([it.keyless("made-by-write", "a")])).unwrap();
    let unit = || it.producer.try_write([it.keyless("made-by-try", "a")]);
    // Each refusal has the topic looked up: it is found missing, then made, and then found.
    for _ in 0..3 {
        assert_eq!(not_written(unit()).kind(), ErrorKind::Full);
        it.run_for(secs(2));
    }
    it.wait(unit().unwrap()).unwrap();
}

#[test]
fn an_abort_that_is_nobodys_fault_fails_nobody() {
    for it in both_protocols() {
        it.inject_times(2, refuse(Api::Produce, Code::TRANSACTION_ABORTABLE).topic(LEDGER));
        it.wait(it.admit(it.unit(0))).unwrap();
        assert_eq!((it.visible(), it.aborts()), (numbered(0..1), 2));

        it.inject_always(refuse(Api::Produce, Code::TRANSACTION_ABORTABLE));
        assert_eq!(not_written(it.wait(it.admit(it.unit(1)))).kind(), ErrorKind::Aborted);
        it.run_for(secs(1));
        assert_eq!(it.aborts(), 5);
    }
}

#[test]
fn the_queue_is_bounded_and_a_full_one_can_still_be_replayed() {
    let it = Writer::atomic(cluster(), |it| it.memory_budget(64 << 10).admission_timeout(secs(1)));
    let mut writes = vec![it.hold_commit()];
    let value = "x".repeat(1000);
    let full = loop {
        match it.producer.try_write(it.unit(&value)) {
            Ok(writing) => writes.push(writing),
            refused => break not_written(refused),
        }
    };
    let units = it.producer.stats().units;
    assert_eq!((full.kind(), units.queue_size), (ErrorKind::Full, 32 << 10));
    assert!((29 << 10..=32 << 10).contains(&units.queue_used), "{units:?}");
    let late = it.after(secs(1), it.producer.write(it.unit(&value)));
    assert_eq!(not_written(late).kind(), ErrorKind::TimedOut);

    let mut waiting = it.producer.write(it.unit(&value));
    assert!(it.wait_for(millis(100), &mut waiting).is_none());
    assert_eq!(
        not_written(it.producer.try_write([])).kind(),
        ErrorKind::Full,
        "it must not overtake"
    );
    it.inject_once(refuse(Api::Produce, Code::TRANSACTION_ABORTABLE));
    it.release();
    let count = writes.len() + 1;
    writes.into_iter().chain([waiting]).for_each(|writing| drop(it.wait(writing).unwrap()));
    assert_eq!((it.visible().len(), it.aborts()), (count, 1));
}

#[test]
fn a_unit_that_is_late_or_dropped_before_it_joins_is_never_sent() {
    for it in both_protocols() {
        let held = it.hold_commit();
        let late = it.after(secs(2), it.producer.write(it.unit("late")).timeout(secs(2)));
        assert_eq!(not_written(late).kind(), ErrorKind::TimedOut);
        let not_polled = it.admit(it.unit("late")).timeout(secs(1));
        let dropped = it.admit(it.unit("dropped")).outcome();
        let never_polled = it.producer.write(it.unit("dropped")).outcome();
        it.run_for(secs(2));
        it.release();
        it.wait(held).unwrap();
        it.wait(it.admit(it.unit("next"))).unwrap();
        assert_eq!(not_written(it.wait(not_polled)).kind(), ErrorKind::TimedOut);
        [dropped, never_polled].into_iter().for_each(|outcome| drop(not_written(it.wait(outcome))));
        assert_eq!(it.log(0), ["held", "next"]);
        assert_eq!(it.producer.stats().units.not_written, 4);
    }
}

#[test]
fn a_deadline_in_a_transaction_gives_a_handle_and_rules_out_a_replay() {
    for (code, commits) in [(Code::REQUEST_TIMED_OUT, true), (Code::TRANSACTION_ABORTABLE, false)] {
        let it = Writer::atomic(cluster(), |config| config);
        it.inject_once(refuse(Api::Produce, code).topic(LEDGER));
        it.pause(secs(3));
        let (hurried, patient) = (it.admit(it.unit("hurried")), it.admit(it.unit("patient")));
        let Err(WriteError::Unknown { outcome, .. }) = it.after(secs(1), hurried.timeout(secs(1)))
        else {
            panic!("its transaction is under way");
        };
        it.wait(patient).unwrap();
        assert_eq!(it.wait(outcome).is_ok(), commits);
        assert_eq!(it.visible(), ["hurried", "patient"][usize::from(!commits)..]);
    }
}

#[test]
fn a_commit_with_no_answer_gives_each_caller_a_handle_to_its_own_offsets() {
    for it in both_protocols() {
        it.inject_always(run_then_refuse(Api::EndTxn, Code::REQUEST_TIMED_OUT));
        let outcomes = [0, 1].map(|number| it.admit(it.unit(number))).map(|writing| {
            let Err(WriteError::Unknown { outcome, .. }) = it.wait(writing) else { panic!() };
            outcome
        });
        let queued = it.after(secs(60), it.producer.write(it.unit(2)));
        assert_eq!(not_written(queued).kind(), ErrorKind::TimedOut);
        it.clear_faults();
        assert_eq!(outcomes.map(|outcome| it.wait(outcome).unwrap()[0].offset), [Some(0), Some(1)]);
        assert_eq!(it.visible(), numbered(0..2));
    }
}

#[test]
fn while_the_cluster_is_away_units_fail_as_not_written_and_the_writer_goes_on() {
    for it in both_protocols() {
        it.cut_off(true);
        for _ in 0..2 {
            let cause = not_written(it.after(secs(60), it.producer.write(it.unit("lost"))));
            assert!(cause.to_string().contains("refused"), "{cause}");
        }
        it.cut_off(false);
        it.wait(it.producer.write(it.unit("next"))).unwrap();
        assert_eq!(it.visible(), ["next"]);
    }
}

#[test]
fn a_successor_finishes_the_writer_and_every_caller_is_told() {
    for it in both_protocols() {
        it.inject_once(Fault::new(Api::Produce, Effect::HoldReply));
        let joined = it.admit(it.unit(0));
        it.run_until_faults_fire();
        let queued = it.admit(it.unit(1));
        let _successor = it.transactional(it.config(), ID);
        it.release();
        for writing in [joined, queued, it.producer.write(it.unit(2))] {
            assert_eq!(finished(it.wait(writing)), (ErrorKind::Fenced, false));
        }
        assert_eq!(it.wait(it.producer.close(secs(1))).unwrap_err().kind(), ErrorKind::Fenced);
        assert_eq!(it.visible(), NOTHING);
    }
}

#[test]
fn close_commits_what_was_admitted_and_refuses_the_rest() {
    for it in both_protocols() {
        let (held, queued) = (it.hold_commit(), it.admit(it.unit("queued")));
        let closing = it.producer.close(secs(10));
        assert_eq!(it.producer.state().name(), "finished");
        assert_eq!(finished(it.wait(it.producer.write(it.unit(0)))), (ErrorKind::Closed, false));
        it.release();
        it.promptly(closing).unwrap();
        assert!([held, queued].iter().all(|it| it.outcome().try_wait().unwrap().is_ok()));
        assert_eq!(it.visible(), ["held", "queued"]);
    }
}

#[test]
fn a_close_that_runs_out_of_time_tells_each_caller_what_is_known() {
    for it in both_protocols() {
        let (held, queued) = (it.hold_commit(), it.admit(it.unit("queued")));
        let error = it.after(secs(2), it.producer.close(secs(2))).unwrap_err();
        assert!(error.to_string().contains("2 units"), "{error}");
        assert_eq!(finished(it.wait(held)), (ErrorKind::Closed, true));
        assert_eq!(finished(it.wait(queued)), (ErrorKind::Closed, false));
        let units = it.producer.stats().units;
        assert_eq!((units.maybe_committed, units.not_written, units.queue_used), (1, 1, 0));
    }
}

#[test]
fn the_writer_ends_with_its_last_handle_or_future() {
    let sim = Sim::new(cluster());
    let writer = sim.wait(sim.connect_atomic(sim.config(), ID)).unwrap();
    let writing = writer.write([OwnedRecord::to(&writer.topic(ORDERS).unwrap()).partition(0)]);
    let (finished, runtime) = (writer.finished(), sim.runtime(0));
    drop(writer);
    sim.wait(writing).unwrap();
    assert_eq!(sim.wait(finished).kind(), ErrorKind::Closed);
    sim.run_until(|| runtime.lifecycle.poll_terminated(None).is_ready());
    assert_eq!(Arc::strong_count(&runtime), 2, "only the test and the simulation hold it");
}

#[test]
fn a_panic_in_the_owner_of_a_value_harms_no_unit() {
    struct Owner(Arc<AtomicBool>);
    impl AsRef<[u8]> for Owner {
        fn as_ref(&self) -> &[u8] {
            b"owned"
        }
    }
    impl Drop for Owner {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
            panic!("as the test asks");
        }
    }
    let (it, is_dropped) = (Writer::atomic(cluster(), |config| config), Arc::default());
    let record = it.order("").value(Bytes::from_owner(Owner(Arc::clone(&is_dropped))));
    it.wait(it.admit([record])).unwrap();
    it.wait(it.admit([it.order("next")])).unwrap();
    assert!(is_dropped.load(Relaxed));
}
