//! The transactional seeds' clusters and faults, with many callers of an atomic writer and a probe.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::panic::catch_unwind;
use std::rc::Rc;
use std::time::Duration;

use kring::{
    AtomicWriter, Delivery, Error, ErrorKind, OwnedRecord, Ownership, ProducerState, Topic,
    WriteError, WriteOutcome,
};

use super::fault_kinds::FaultKind;
use super::plan::{ID, Mode, TOPICS};
use super::run::Run;

#[test]
fn each_unit_is_whole_or_absent_as_its_caller_was_told() {
    let mut reached = BTreeSet::new();
    let asked = std::env::var("KRING_ATOMIC_SEEDS").ok().and_then(|count| count.parse().ok());
    for seed in 0..asked.unwrap_or(1500) {
        let result = catch_unwind(|| play(seed));
        reached.extend(result.unwrap_or_else(|_| panic!("seed {seed} failed")));
    }
    let all = [
        "committed",
        "bad",
        "full",
        "late",
        "dropped and absent",
        "dropped and committed",
        "unknown and absent",
        "unknown and committed",
        "fatal",
        "fatal in doubt",
        "replayed",
        "fenced by a check",
    ];
    assert_eq!(reached, all.into());
}

#[derive(Clone)]
struct Service(Rc<Shared>);

struct Shared {
    run: Run,
    /// The latest, with its number among the world's producers.
    writer: RefCell<Option<(usize, AtomicWriter, [Topic; 2])>>,
    is_connecting: Cell<bool>,
    units: RefCell<Vec<UnitEntry>>,
    reached: RefCell<BTreeSet<&'static str>>,
}

struct UnitEntry {
    /// Each record's topic. Its value starts with the unit's number and its own.
    topics: Vec<&'static str>,
    is_bad: bool,
    /// The writer, if the unit was admitted as it was numbered.
    admitted_by: Option<usize>,
    outcome: Option<WriteOutcome>,
    /// What its future gave, unless that was dropped.
    told: Option<Result<Vec<Delivery>, WriteError>>,
}

fn play(seed: u64) -> BTreeSet<&'static str> {
    let run = Run::new(seed);
    // Records that were acknowledged go with their topic.
    if run.plan.mode != Mode::Transactional || run.plan.faults.contains(&FaultKind::RecreateTopic) {
        return BTreeSet::new();
    }
    let (writer, is_connecting, units, reached) = Default::default();
    let service = Service(Rc::new(Shared { run, writer, is_connecting, units, reached }));
    let (sim, serving) = (&service.0.run.sim, service.clone());
    sim.wait(sim.spawn(async move { serving.serve().await }));
    sim.run_for(Duration::from_secs(30));
    service.check();
    service.0.reached.take()
}

impl Service {
    async fn serve(&self) {
        let (run, sim) = (&self.0.run, &self.0.run.sim);
        let caller = |probes: bool| {
            let service = self.clone();
            sim.spawn(async move {
                for _ in 0..8 {
                    if probes {
                        service.probe().await
                    } else {
                        service.write().await
                    }
                    let run = &service.0.run;
                    run.sim.sleep(run.random.span(run.plan.delays.network * 20)).await;
                }
            })
        };
        let callers = Vec::from_iter((0..run.random.pick(&[2, 4, 12])).map(|n| caller(n == 0)));
        for caller in callers {
            caller.await;
        }
        run.heal().await;
        self.write_after_healing().await;
        let (_, writer, _) = self.0.writer.take().expect("it has just written");
        writer.close(Duration::from_secs(600)).await.unwrap();
        assert_eq!(writer.stats().units.queue_used, 0);
        self.reach("replayed", writer.stats().units.replayed > 0);
    }

    async fn write_after_healing(&self) {
        for _ in 0..50 {
            let (_, writer, topics) = self.writer().await;
            let result = writer.write([OwnedRecord::to(&topics[1]).value("last")]).await;
            if result.is_ok() {
                return;
            }
            self.0.run.sim.sleep(Duration::from_secs(1)).await;
        }
        panic!("nothing commits, though every fault is over");
    }

    /// Connects again when the last is finished, as a service that restarts would.
    async fn writer(&self) -> (usize, AtomicWriter, [Topic; 2]) {
        let Shared { run, writer, is_connecting, .. } = &*self.0;
        loop {
            let last = writer.borrow().clone();
            match last.map(|last| (last.1.state(), last)) {
                Some((ProducerState::Finished { cause, .. }, _)) => self.on_fatal(&cause),
                Some((_, last)) => return last,
                None => {}
            }
            if run.successors.get() > 0 || is_connecting.replace(true) {
                run.sim.sleep(Duration::from_millis(20)).await;
                continue;
            }
            let number = run.sim.producers();
            let connected = run.sim.connect_atomic(run.plan.config(&run.sim), ID).await;
            if let Ok(new) = connected {
                let topics = TOPICS.map(|name| new.topic(name).unwrap());
                writer.replace(Some((number, new, topics)));
            } else {
                // Its InitProducerId may yet arrive, and fence the next.
                run.may_be_fatal.set(true);
                run.sim.clear_faults();
                run.sim.sleep(Duration::from_millis(100)).await;
            }
            is_connecting.set(false);
        }
    }

    fn on_fatal(&self, cause: &Error) {
        self.0.run.check_fatal(cause);
    }

    async fn probe(&self) {
        let (run, (_, writer, _)) = (&self.0.run, self.writer().await);
        let result = run.timed("a check", run.plan.request_timeout * 2, writer.check()).await;
        match result {
            Err(cause) if run.lacks_epoch(&cause) => {}
            Err(cause) if run.plan.is_fault_free() => panic!("a check failed: {cause}"),
            Ok(found) if run.plan.is_fault_free() => {
                assert_eq!(found == Ownership::Ours, !run.plan.is_old())
            }
            Err(cause) => self.reach("fenced by a check", cause.to_string().contains("this is id")),
            Ok(_) => {}
        }
    }

    async fn write(&self) {
        let (run, (producer, writer, topics)) = (&self.0.run, self.writer().await);
        let (random, number) = (&run.random, self.0.units.borrow().len() as u32);
        if random.one_in(12) {
            run.start_faults();
        }
        let (records, names, is_bad) = self.unit(number, &topics);
        let is_admitted = random.one_in(2);
        let writing =
            if is_admitted { writer.try_write(records) } else { Ok(writer.write(records)) };
        self.0.units.borrow_mut().push(UnitEntry {
            topics: names,
            is_bad,
            admitted_by: is_admitted.then_some(producer),
            outcome: writing.as_ref().ok().map(|writing| writing.outcome()),
            told: None,
        });
        let brief = random.span(run.plan.delays.network * 30);
        let told = match (writing, random.in_range(0..6)) {
            (Err(error), _) => Some(Err(error)),
            (Ok(writing), 0) => run.sim.timeout(brief, writing).await,
            (Ok(writing), 1) => Some(run.timed("a write", brief, writing.timeout(brief)).await),
            (Ok(writing), _) => {
                let result = writing.await;
                let lacks_epoch = result.as_ref().is_err_and(|it| run.lacks_epoch(it.cause()));
                let is_good = !is_bad && run.plan.is_fault_free() && !lacks_epoch;
                assert!(result.is_ok() || !is_good, "unit {number} was good: {result:?}");
                Some(result)
            }
        };
        self.0.units.borrow_mut()[number as usize].told = told;
    }

    fn unit(
        &self,
        number: u32,
        topics: &[Topic; 2],
    ) -> (Vec<OwnedRecord>, Vec<&'static str>, bool) {
        let (random, plan) = (&self.0.run.random, &self.0.run.plan);
        let (mut records, mut names, mut is_bad) = (Vec::new(), Vec::new(), false);
        let count = random.in_range(1..4);
        for index in 0..count {
            let which = random.pick(&[0, 0, 1]);
            let id = [&number.to_be_bytes()[..], &[index as u8]].concat();
            let filler = |len: u32| [id.clone(), vec![0; len as usize]];
            let record = OwnedRecord::to(&topics[which]);
            let record = record.value_parts(filler(random.in_range(0..plan.largest_value / count)));
            let keyed = record.clone().key(random.in_range(0..1000).to_string());
            let is_spoiled = plan.has_bad_records && which == 0 && random.one_in(8);
            records.push(match random.in_range(0..4) {
                _ if !is_spoiled => keyed,
                0 => keyed.partition(1000),
                1 => keyed.timestamp(-1),
                _ => record,
            });
            names.push(TOPICS[which]);
            is_bad |= is_spoiled;
        }
        (records, names, is_bad)
    }

    fn reach(&self, case: &'static str, is_reached: bool) {
        self.0.reached.borrow_mut().extend(is_reached.then_some(case));
    }

    /// By unit and record: the topic, partition and offset.
    fn read_committed(&self) -> BTreeMap<(u32, u8), (&'static str, u32, i64)> {
        let (sim, units, mut found) = (&self.0.run.sim, self.0.units.borrow(), BTreeMap::new());
        for topic in TOPICS {
            for partition in 0..sim.partitions(topic).unwrap() {
                let mut in_order = Vec::new();
                for record in sim.committed_records(topic, partition).unwrap() {
                    let &[a, b, c, d, index, ..] = &record.value.unwrap()[..] else { continue };
                    let id = (u32::from_be_bytes([a, b, c, d]), index);
                    let earlier = found.insert(id, (topic, partition, record.offset));
                    assert_eq!(earlier, None, "{id:?} is there twice");
                    in_order.extend(units[id.0 as usize].admitted_by.map(|writer| (writer, id)));
                }
                assert!(in_order.is_sorted(), "out of the order of admission: {in_order:?}");
            }
        }
        found
    }

    fn check(&self) {
        let found = self.read_committed();
        for (number, unit) in (0..).zip(&*self.0.units.borrow()) {
            let places = Vec::from_iter(found.range((number, 0)..(number + 1, 0)).map(|it| *it.1));
            let is_there = !places.is_empty();
            assert!(!is_there || places.len() == unit.topics.len(), "unit {number} is torn");
            assert!(!is_there || !unit.is_bad, "unit {number} is bad");
            let outcome = unit.outcome.as_ref().map(|it| it.try_wait().expect("it has no outcome"));
            for result in [&unit.told, &outcome].into_iter().flatten() {
                match result {
                    Ok(deliveries) => {
                        let told = unit.topics.iter().zip(deliveries);
                        let told =
                            told.map(|(topic, it)| (*topic, it.partition, it.offset.unwrap()));
                        assert_eq!(Vec::from_iter(told), places, "unit {number}");
                    }
                    Err(error) => {
                        assert!(error.maybe_committed() || !is_there, "{number}: {error}")
                    }
                }
            }
            assert!(!matches!(outcome, Some(Err(WriteError::Unknown { .. }))));
            self.reach(case_of(unit, is_there), true);
        }
    }
}

fn case_of(unit: &UnitEntry, is_there: bool) -> &'static str {
    match (&unit.told, is_there) {
        (Some(Ok(_)), _) => "committed",
        (None, true) => "dropped and committed",
        (None, false) => "dropped and absent",
        (Some(Err(WriteError::Unknown { .. })), true) => "unknown and committed",
        (Some(Err(WriteError::Unknown { .. })), false) => "unknown and absent",
        (Some(Err(WriteError::Fatal { maybe_committed: true, .. })), _) => "fatal in doubt",
        (Some(Err(WriteError::Fatal { .. })), _) => "fatal",
        (Some(Err(error)), _) => match error.cause().kind() {
            ErrorKind::Full => "full",
            ErrorKind::TimedOut => "late",
            _ => "bad",
        },
    }
}
