//! Closing, dropping, cancelling, panicking and waking.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock, mpsc};
use std::task::Waker;
use std::thread;
use std::time::{Duration, Instant};

use kring::{ErrorKind, Fate, Lane, Partitioner, Producer, Record, Topic, TransactionalProducer};
use kring_mock::{Api, Effect, Fault};

use crate::fixture::{
    BRIEF, Fixture, LONG, TOPIC, cluster, committed, config, numbers, outcome, poll_once, waker,
};
use crate::support::{PATIENCE, assert_mentions, on_both_back_ends, wait_until};

#[test]
fn dropping_the_producer_in_a_task_does_not_block_and_its_records_still_arrive() {
    on_both_back_ends(|io| {
        let cluster = cluster(1, 1);
        cluster.inject(Fault::new(Api::Produce, Effect::HoldRequest));
        let tokio = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let receipts = tokio.block_on(async {
            let producer =
                Producer::connect(config(cluster.bootstrap_servers(), io)).await.unwrap();
            let topic = producer.topic(TOPIC).unwrap();
            let send = |value| producer.try_send(Record::to(&topic).value(value)).unwrap();
            ["a", "b", "c"].map(send)
        });
        wait_until("the request is held", || cluster.counters().held == 1);
        assert!(receipts.iter().all(|receipt| receipt.try_wait().is_none()));
        cluster.release();
        assert_eq!(receipts.map(|receipt| outcome(&receipt).unwrap().offset), [0, 1, 2].map(Some));
        wait_until("it has hung up", || cluster.counters().open_connections == 0);
    });
}

#[test]
fn a_send_that_races_a_close_is_either_refused_or_delivered() {
    on_both_back_ends(|io| {
        for round in 0..20 {
            let it = Fixture::new(io, |config| config.shards(2).memory_budget(64 << 10));
            let send_until_closed = |lane: Lane| {
                let mut admitted = 0;
                loop {
                    match lane.send(Record::to(&it.topic).value(&[0; 500])).wait() {
                        Ok(_) => admitted += 1,
                        Err(refusal) => break assert_eq!(refusal.kind(), ErrorKind::Closed),
                    }
                }
                lane.flush().wait().unwrap();
                admitted
            };
            let admitted: u64 = thread::scope(|scope| {
                let senders =
                    [(); 2].map(|()| scope.spawn(|| send_until_closed(it.producer.lane())));
                wait_until("some have arrived", || it.cluster.counters().records >= round * 20);
                it.producer.close(LONG).wait().unwrap();
                senders.map(|sender| sender.join().unwrap()).iter().sum()
            });
            assert_eq!(it.cluster.counters().records, admitted);
            assert_eq!(it.producer.stats().budget_used, 0);
        }
    });
}

#[test]
fn a_graceful_close_follows_a_leader_that_moves() {
    on_both_back_ends(|io| {
        let it = Fixture::on(cluster(2, 1), io, |config| config);
        it.cluster.inject(Fault::new(Api::Produce, Effect::HoldRequest));
        numbers(0..10).iter().for_each(|value| drop(it.send(value)));
        wait_until("the request is held", || it.cluster.counters().held == 1);
        let closing = it.producer.close(LONG);
        it.cluster.move_leader(TOPIC, 0, 1).unwrap();
        it.cluster.release();
        closing.wait().unwrap();
        assert_eq!(it.log(), numbers(0..10));
    });
}

#[test]
fn a_close_that_runs_out_of_time_tells_the_fate_of_each_record() {
    on_both_back_ends(|io| {
        let it = Fixture::new(io, |config| config);
        let (in_flight, queued) = (it.send_and_hold("in flight"), it.send("queued"));
        let left = it.producer.close(BRIEF).wait().unwrap_err();
        assert_eq!((left.maybe_written, left.not_written), (1, 1));
        assert_eq!(left.cause.kind(), ErrorKind::Closed);
        assert_eq!(in_flight.try_wait().unwrap().unwrap_err().fate, Fate::MaybeWritten);
        assert_eq!(queued.try_wait().unwrap().unwrap_err().fate, Fate::NotWritten);
    });
}

#[test]
fn a_cancelled_send_is_not_sent_and_holds_up_nobody() {
    on_both_back_ends(|io| {
        let it = Fixture::new(io, |config| config.memory_budget(64 << 10));
        drop(it.send_and_hold("held"));
        let filler = "x".repeat(1000);
        let record = |value| Record::to(&it.topic).value(value);
        let fillers = std::iter::from_fn(|| it.producer.try_send(record(&*filler)).ok()).count();

        let unwanted = "unwanted".repeat(1000);
        let mut cancelled = it.producer.send(record(&unwanted));
        let mut behind = it.producer.send(record("behind"));
        assert!(poll_once(&mut cancelled, Waker::noop()).is_pending());
        assert!(poll_once(&mut behind, Waker::noop()).is_pending());
        let timed_out = it.producer.send(record(&unwanted)).timeout(BRIEF).wait().unwrap_err();
        assert_eq!(timed_out.kind(), ErrorKind::TimedOut);
        drop((cancelled, it.producer.flush()));
        it.cluster.release();

        assert_eq!(outcome(&behind.wait().unwrap()).unwrap().offset, Some(1 + fillers as i64));
        assert!(!it.log().contains(&unwanted));
        wait_until("the budget is free", || it.producer.stats().budget_used == 0);
    });
}

#[test]
fn a_partitioner_may_panic_or_call_the_producer() {
    on_both_back_ends(|io| {
        let inner = Arc::new(OnceLock::<(Lane, Topic)>::new());
        let shared = Arc::downgrade(&inner);
        let partitioner = Partitioner::custom(move |_, key, _| {
            assert_ne!(key, b"panic");
            let inner = shared.upgrade().unwrap();
            let (lane, topic) = inner.get().unwrap();
            drop(lane.send(Record::to(topic).value("inner")).wait().unwrap());
            lane.flush().wait().unwrap();
            0
        });
        let it = Fixture::new(io, |config| config.partitioner(partitioner));
        let (lane, _) = inner.get_or_init(|| (it.producer.lane(), it.topic.clone()));
        let send = |key| lane.send(Record::to(&it.topic).key(key).value("outer")).wait();
        assert!(catch_unwind(AssertUnwindSafe(|| send("panic"))).is_err());
        outcome(&send("fine").unwrap()).unwrap();
        assert_eq!(it.log(), ["inner", "outer"]);
    });
}

#[test]
fn a_waker_may_call_the_producer_from_the_shard() {
    on_both_back_ends(|io| {
        let it = Fixture::new(io, |config| config);
        let mut first = it.send_and_hold("first");
        let (producer, topic, (done, closing)) =
            (it.producer.clone(), it.topic.clone(), mpsc::channel());
        let waker = waker(move || {
            drop(producer.try_send(Record::to(&topic).value("second")).unwrap());
            drop((producer.flush(), producer.stats(), producer.topic("other")));
            done.send(producer.close(LONG)).unwrap();
        });
        assert!(poll_once(&mut first, &waker).is_pending());
        it.cluster.release();
        closing.recv_timeout(PATIENCE).unwrap().wait().unwrap();
        assert_eq!(it.log(), ["first", "second"]);
    });
}

#[test]
fn when_a_shard_dies_every_waiter_and_later_call_gets_the_cause() {
    on_both_back_ends(|io| {
        for doomed in [0, 1] {
            let it = Fixture::on(cluster(2, 2), io, |config| config.shards(2));
            let send = |partition| {
                it.producer.try_send(Record::to(&it.topic).partition(partition).value("v"))
            };
            it.cluster.pause_broker(1 - doomed as i32, LONG).unwrap();
            it.cluster.inject(Fault::new(Api::Produce, Effect::HoldReply).broker(doomed as i32));
            let (mut trigger, bystander) = (send(doomed).unwrap(), send(1 - doomed).unwrap());
            let flush = it.producer.flush();
            // A waker is the only foreign code that a shard runs.
            assert!(poll_once(&mut trigger, &waker(|| panic!("a broken executor"))).is_pending());
            wait_until("the reply is held", || it.cluster.counters().held == 1);
            it.cluster.release();

            for cause in [
                outcome(&bystander).unwrap_err().cause,
                flush.wait().unwrap_err().cause,
                send(0).unwrap_err(),
            ] {
                assert_eq!(cause.kind(), ErrorKind::Internal);
                assert_mentions(&cause, &["a broken executor"]);
            }
            let mut closing = it.producer.close(LONG);
            wait_until("it is closed", || closing.try_wait().is_some());
        }
    });
}

#[test]
fn a_record_sent_just_as_the_shard_goes_idle_wakes_it() {
    on_both_back_ends(|io| {
        for (spin, linger) in [(0, 0), (20, 0), (0, 50)] {
            let [spin, linger] = [spin, linger].map(Duration::from_micros);
            let it = Fixture::new(io, |config| config.spin(spin).linger(linger));
            let mut random = fastrand::Rng::with_seed(1);
            for offset in 0..300 {
                assert_eq!(it.deliver("v").offset, Some(offset));
                let resume = Instant::now() + Duration::from_micros(random.u64(..60));
                while Instant::now() < resume {}
            }
        }
    });
}

#[test]
fn a_flush_ends_the_linger_of_a_new_topics_first_record() {
    on_both_back_ends(|io| {
        let it = Fixture::new(io, |config| config.shards(2).linger(LONG - BRIEF));
        for name in numbers(0..20) {
            let topic = it.producer.topic(&name).unwrap();
            drop(it.producer.try_send(Record::to(&topic).value(&name)).unwrap());
            let mut flush = it.producer.flush();
            wait_until("it is flushed", || flush.try_wait().is_some());
            assert_eq!(committed(&it.cluster, &name, 0), [name]);
        }
    });
}

#[test]
fn the_longest_timeouts_do_not_overflow() {
    on_both_back_ends(|io| {
        let it = Fixture::new(io, |config| config.memory_budget(64 << 10));
        let record = Record::to(&it.topic).value(&[0; 20_000]);
        let send = |_| it.producer.send(record.clone()).timeout(Duration::MAX).wait().unwrap();
        let last = (0..20).map(send).fold(None, |_, receipt| Some(receipt)).unwrap();
        assert_eq!(last.wait_timeout(Duration::MAX).unwrap().unwrap().offset, Some(19));
        it.producer.close(Duration::MAX).wait().unwrap();
    });
}

#[test]
fn begins_whose_wakers_panic_do_not_keep_the_producer_from_ending() {
    on_both_back_ends(|io| {
        let cluster = cluster(1, 1);
        let connecting =
            TransactionalProducer::connect(config(cluster.bootstrap_servers(), io), "id");
        let producer = connecting.wait().unwrap();
        let (open, mut next) = (producer.begin().wait().unwrap(), producer.begin());
        let mut last = producer.begin();
        for begin in [&mut next, &mut last] {
            assert!(poll_once(begin, &waker(|| panic!("a broken executor"))).is_pending());
        }
        drop(open);
        wait_until("the shard has died", || cluster.counters().open_connections == 0);
        let mut closing = producer.close(LONG);
        wait_until("it is closed", || closing.try_wait().is_some());
    });
}
