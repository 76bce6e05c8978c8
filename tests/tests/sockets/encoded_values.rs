//! Values that the caller's code writes into the batch.

use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Barrier;
use std::thread;

use fastrand::Rng;
use kring::{
    Bytes, CommitError, Compression, Config, Error, ErrorKind, Io, Producer, Receipt, Record,
    Topic, TransactionalProducer, ValueWriter,
};
use kring_mock::Cluster;

use crate::fixture::{Fixture, LONG, TOPIC, cluster, committed, config};
use crate::hosts::{EACH_KIND, on, on_threads};
use crate::local_fixture::LocalFixture;
use crate::support::assert_mentions;

type Encoded = Result<(), Box<dyn std::error::Error>>;

const MAX_RECORD_SIZE: usize = 20_000;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Ending {
    Whole,
    Error,
    Panic,
    Overflow,
    IgnoredOverflow,
}

const FAILURES: [Ending; 4] =
    [Ending::Error, Ending::Panic, Ending::Overflow, Ending::IgnoredOverflow];

impl Ending {
    fn end(self, writer: &mut ValueWriter<'_>, room_left: usize) -> Encoded {
        match self {
            Self::Whole => {}
            Self::Error => return Err("no such field".into()),
            // Unlike `panic!`, it prints nothing.
            Self::Panic => resume_unwind(Box::new(self)),
            Self::Overflow => drop(writer.zeroed(room_left.saturating_add(1))?),
            Self::IgnoredOverflow => {
                assert!(writer.zeroed(room_left.saturating_add(1)).is_err());
                writer.truncate(0);
            }
        }
        Ok(())
    }

    /// Gives the receipt of a whole record, and checks how any other has failed.
    #[track_caller]
    fn check(self, send: impl FnOnce() -> Result<Receipt, Error>) -> Option<Receipt> {
        match (self, catch_unwind(AssertUnwindSafe(send))) {
            (Self::Whole, Ok(Ok(receipt))) => return Some(receipt),
            (Self::Error, Ok(Err(error))) if error.kind() == ErrorKind::InvalidRecord => {
                assert_mentions(&error, &["no such field"]);
            }
            (Self::Panic, Err(panic)) if panic.is::<Self>() => {}
            (Self::Overflow | Self::IgnoredOverflow, Ok(Err(error)))
                if error.kind() == ErrorKind::TooLarge => {}
            (_, result) => panic!("{self:?} gave {result:?}"),
        }
        None
    }
}

type Content = (Option<Bytes>, Bytes, Vec<(String, Option<Bytes>)>);

/// Random records, and what the log must then hold.
struct Trial {
    seed: u64,
    rng: Rng,
    admitted: Vec<(Receipt, Content)>,
}

impl Trial {
    fn new(seed: u64) -> Self {
        Self { seed, rng: Rng::with_seed(seed), admitted: Vec::new() }
    }

    fn adjust(&mut self, config: Config) -> Config {
        let config = config.batch_size(self.rng.choice([200, 9000, 40_000, 256 << 10]).unwrap());
        let config = if self.rng.bool() { config.linger(LONG / 2) } else { config };
        let codec = if self.rng.u8(..4) == 0 { Compression::Lz4 } else { Compression::None };
        config.compression(codec).max_record_size(MAX_RECORD_SIZE)
    }

    /// Mostly where the length of the value, or that of its record, takes one more byte.
    fn length(&mut self) -> usize {
        match self.rng.u8(..10) {
            0 => self.rng.usize(..3),
            1..=3 => self.rng.usize(62..66),
            4..=6 => self.rng.usize(20..70),
            7 => self.rng.usize(8190..8194),
            8 => self.rng.usize(8140..8200),
            _ => self.rng.usize(..9000),
        }
    }

    fn bytes(&mut self, length: usize) -> Bytes {
        let mut bytes = vec![0; length];
        self.rng.fill(&mut bytes);
        bytes.into()
    }

    fn send(&mut self, topic: &Topic, try_send: impl FnOnce(Record<'_>) -> Result<Receipt, Error>) {
        let [length, other, short] = [self.length(), self.length(), self.rng.usize(..12)];
        let bounds = [length, length + 1, length.max(other), length + other, 1 << 40, usize::MAX];
        let bound = self.rng.choice(bounds).unwrap();
        let (value, key) = (self.bytes(length), self.rng.bool().then(|| self.bytes(short)));
        let headers: Vec<_> = (0..self.rng.choice([0, 0, 1, 2, 6]).unwrap())
            .map(|index| (format!("h{index}"), self.rng.bool().then(|| self.bytes(short))))
            .collect();
        let ending = match self.rng.u8(..4) {
            0 => self.rng.choice(FAILURES).unwrap(),
            _ => Ending::Whole,
        };
        let (head, tail) = value.split_at(self.rng.usize(..=length));
        let (slack, zeros) = (self.rng.usize(..=(bound - length).min(99)), [0; 9100]);
        let encode = |writer: &mut ValueWriter<'_>| {
            writer.write_all(head)?;
            let room = writer.zeroed(tail.len() + slack)?;
            assert!(*room == zeros[..room.len()], "earlier bytes show");
            room[..tail.len()].copy_from_slice(tail);
            room[tail.len()..].fill(0xff);
            writer.truncate(length);
            writer.truncate(length + 1);
            ending.end(writer, bound - length)
        };

        let mut record = Record::to(topic);
        record = match ending == Ending::Whole && self.rng.u8(..5) == 0 {
            true => record.value(&value),
            false => record.value_with(bound, &encode),
        };
        record = key.iter().fold(record, Record::key);
        for (name, value) in &headers {
            record = match value {
                Some(value) => record.header(name, value),
                None => record.null_header(name),
            };
        }
        if let Some(receipt) = ending.check(|| try_send(record)) {
            self.admitted.push((receipt, (key, value, headers)));
        }
    }

    fn check(self, cluster: &Cluster) {
        let (log, seed) = (cluster.records(TOPIC, 0).unwrap(), self.seed);
        assert_eq!(log.len(), self.admitted.len(), "seed {seed}");
        for (offset, (record, (receipt, content))) in (0..).zip(log.into_iter().zip(self.admitted))
        {
            let delivery = receipt.try_wait().unwrap().unwrap();
            let place = (record.offset, delivery.offset, delivery.timestamp);
            assert_eq!(place, (offset, Some(offset), record.timestamp), "seed {seed}");
            let stored = (record.key, record.value.unwrap(), record.headers);
            assert!(stored == content, "seed {seed}: record {offset} has changed");
        }
    }
}

#[test]
fn values_read_back_whole_between_encoders_that_fail() {
    on_threads(0..24, |seed| {
        let mut trial = Trial::new(seed);
        let it = Fixture::new([Io::Uring, Io::Epoll][seed as usize % 2], |it| trial.adjust(it));
        for _ in 0..4 {
            (0..100).for_each(|_| trial.send(&it.topic, |record| it.producer.try_send(record)));
            it.producer.flush().wait().unwrap();
        }
        assert_eq!(it.producer.stats().budget_used, 0);
        trial.check(&it.cluster);
    });
}

#[test]
fn values_read_back_whole_from_a_local_producer() {
    on(EACH_KIND, async |host, io| {
        for seed in 100..104 {
            let mut trial = Trial::new(seed);
            let mut it = LocalFixture::new(host, io, |config| trial.adjust(config)).await;
            for _ in 0..4 {
                (0..80).for_each(|_| trial.send(&it.topic, |record| it.producer.try_send(record)));
                it.flush().await;
            }
            trial.check(&it.cluster);
        }
    });
}

#[test]
fn a_huge_bound_costs_nothing_and_only_the_record_limit_holds() {
    let it =
        Fixture::new(Io::Epoll, |it| it.memory_budget(64 << 10).max_record_size(MAX_RECORD_SIZE));
    let send = |key: &str, length| {
        let encode = |writer: &mut ValueWriter<'_>| Ok(writer.zeroed(length).map(drop)?);
        let record = Record::to(&it.topic).key(key).value_with(usize::MAX, &encode);
        it.producer.send(record).wait().map(drop)
    };
    // More than the budget holds, so that some wait for room and are encoded again.
    (0..30).for_each(|_| send("", MAX_RECORD_SIZE - 100).unwrap());
    let long_key = "k".repeat(200);
    for (key, length) in
        [("", MAX_RECORD_SIZE + 1), ("", usize::MAX), (&long_key, MAX_RECORD_SIZE - 100)]
    {
        assert_eq!(send(key, length).unwrap_err().kind(), ErrorKind::TooLarge);
    }
    it.producer.flush().wait().unwrap();
    assert!(it.log() == vec!["\0".repeat(MAX_RECORD_SIZE - 100); 30]);
}

#[test]
fn an_encoder_that_fails_rules_out_the_commit() {
    let cluster = cluster(1, 1);
    let config = config(cluster.bootstrap_servers(), Io::Epoll).linger(LONG / 2);
    let producer = TransactionalProducer::connect(config, "id").wait().unwrap();
    let topic = producer.topic(TOPIC).unwrap();
    topic.ready().wait().unwrap();
    for ending in FAILURES.into_iter().chain([Ending::Whole]) {
        // In the open batch, and aside.
        for bound in [10, usize::MAX] {
            let transaction = producer.begin().wait().unwrap();
            transaction.try_send(Record::to(&topic).value("neighbour")).unwrap();
            let encode = |writer: &mut ValueWriter<'_>| ending.end(writer, bound);
            ending.check(|| transaction.try_send(Record::to(&topic).value_with(bound, &encode)));
            match transaction.commit().wait() {
                Ok(()) => assert_eq!(ending, Ending::Whole),
                Err(CommitError::Aborted { .. }) => assert_ne!(ending, Ending::Whole),
                Err(error) => panic!("{error}"),
            }
        }
    }
    producer.close(LONG).wait().unwrap();
    assert_eq!(committed(&cluster, TOPIC, 0), ["neighbour", "", "neighbour", ""]);
}

#[derive(Clone, Copy, Debug)]
enum Call {
    TrySend,
    Send,
    Flush,
    SendEncoded,
    /// From the encoder of a record that the first encoder sends on another lane.
    SendFromNestedEncoder,
}

impl Call {
    fn make(self, producer: &Producer, topic: &Topic) {
        match self {
            Self::TrySend => drop(producer.try_send(Record::to(topic))),
            Self::Send => drop(producer.send(Record::to(topic)).wait()),
            Self::Flush => drop(producer.flush().wait()),
            Self::SendEncoded => {
                drop(producer.try_send(Record::to(topic).value_with(1, &|_| Ok(()))));
            }
            Self::SendFromNestedEncoder => {
                let lane = producer.lane();
                lane.try_send(Record::to(topic).partition(1)).unwrap();
                let encode = |_: &mut ValueWriter<'_>| {
                    Self::TrySend.make(producer, topic);
                    Ok(())
                };
                drop(lane.try_send(Record::to(topic).partition(1).value_with(10, &encode)));
            }
        }
    }

    fn assert_panics_in_an_encoder(self) {
        let it = Fixture::on(cluster(1, 2), Io::Epoll, |config| config.linger(LONG / 2));
        let record = || Record::to(&it.topic).partition(0);
        it.producer.try_send(record().value("before")).unwrap();
        let (producer, topic) = (&it.producer, &it.topic);
        let encode = |_: &mut ValueWriter<'_>| {
            self.make(producer, topic);
            Ok(())
        };
        let send = || producer.try_send(record().value_with(10, &encode));
        let panic = catch_unwind(AssertUnwindSafe(send)).expect_err("the call went through");
        assert_mentions(panic.downcast_ref::<String>().unwrap(), &["encoder"]);
        producer.try_send(record().value("after")).unwrap();
        producer.flush().wait().unwrap();
        assert_eq!(it.log(), ["before", "after"]);
    }
}

#[test]
fn an_encoder_that_calls_its_producer_panics_and_harms_no_other_record() {
    let calls =
        [Call::TrySend, Call::Send, Call::Flush, Call::SendEncoded, Call::SendFromNestedEncoder];
    on_threads(calls, Call::assert_panics_in_an_encoder);
}

#[test]
fn one_of_a_ring_of_encoders_that_send_on_each_others_lanes_panics() {
    on_threads([2, 3], |count| {
        let it = Fixture::new(Io::Epoll, |config| config.linger(LONG / 2));
        let (topic, all_encoding) = (&it.topic, &Barrier::new(count));
        let lanes: Vec<_> = (0..count).map(|_| it.producer.lane()).collect();
        for lane in &lanes {
            lane.try_send(Record::to(topic).value("before")).unwrap();
        }
        let send = |index: usize| {
            let encode = |writer: &mut ValueWriter<'_>| {
                all_encoding.wait();
                lanes[(index + 1) % count].try_send(Record::to(topic).value("inner"))?;
                Ok(writer.write_all(b"outer")?)
            };
            lanes[index].try_send(Record::to(topic).value_with(10, &encode)).unwrap();
        };
        let panics: Vec<_> = thread::scope(|scope| {
            let threads: Vec<_> = (0..count).map(|at| scope.spawn(move || send(at))).collect();
            threads.into_iter().filter_map(|thread| thread.join().err()).collect()
        });
        assert_eq!(panics.len(), 1);
        assert_mentions(panics[0].downcast_ref::<String>().unwrap(), &["encoder"]);
        it.producer.close(LONG).wait().unwrap();
        let log = it.log();
        let counts = ["before", "inner", "outer"].map(|v| log.iter().filter(|it| *it == v).count());
        assert_eq!(counts, [count, count - 1, count - 1]);
    });
}

#[test]
fn an_encoder_cannot_wait_for_an_earlier_record_of_its_batch() {
    on_threads([Io::Uring, Io::Epoll], |io| {
        let it = Fixture::new(io, |config| config.linger(LONG / 2));
        let earlier = it.send("before");
        let encode = |writer: &mut ValueWriter<'_>| {
            let refusal = earlier.wait_timeout(LONG).unwrap().unwrap_err().cause;
            assert_eq!(refusal.kind(), ErrorKind::Misuse);
            assert_mentions(&refusal, &["encoder"]);
            Ok(writer.write_all(b"after")?)
        };
        it.producer.try_send(Record::to(&it.topic).value_with(10, &encode)).unwrap();
        it.producer.flush().wait().unwrap();
        assert_eq!(it.log(), ["before", "after"]);
    });
}
