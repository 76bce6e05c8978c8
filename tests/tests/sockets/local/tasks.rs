//! An async local producer among other tasks.

use std::cell::Cell;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;
use std::thread::sleep;
use std::time::Duration;

use kring::local::Producer;
use kring::{ErrorKind, Fate, Record};
use kring_mock::{Api, Effect, Fault};
use tokio::runtime::Builder;
use tokio::task::{LocalSet, spawn_local, yield_now};

use super::transactions::{begin_with, connect, seen};
use crate::fixture::{BRIEF, LONG, TOPIC, block_on, cluster, committed, config, numbers};
use crate::hosts::{ASYNC, Host, Local, on, on_each_back_end, runtime};
use crate::local_fixture::LocalFixture;
use crate::support::{assert_mentions, wait_until};

/// Lets other tasks run, but unlike `yield_now` does not ask the runtime to look for events.
async fn wake_self() {
    let mut has_run = false;
    poll_fn(|cx| {
        cx.waker().wake_by_ref();
        if std::mem::replace(&mut has_run, true) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}

#[test]
fn a_task_that_is_always_ready_does_not_starve_it() {
    on(ASYNC, async |host, io| {
        for yields in [true, false] {
            let give_way =
                move || async move { if yields { yield_now().await } else { wake_self().await } };
            let turns = Rc::new(Cell::new(0_u64));
            let counter = turns.clone();
            let busy = spawn_local(async move {
                loop {
                    counter.set(counter.get() + 1);
                    give_way().await;
                }
            });
            let mut it = LocalFixture::new(host, io, |config| config.linger(BRIEF / 100)).await;
            it.cluster.inject(Fault::new(Api::Produce, Effect::DropReply));
            it.deliver(0, "beside a busy task").await;
            busy.abort();
            assert!(turns.get() > 0);

            let receipt = it.send(0, "from a busy task");
            while receipt.try_wait().is_none() {
                give_way().await;
            }
            assert_eq!(it.log(0).len(), 2);
        }
    });
}

#[test]
fn a_sender_that_never_yields_does_the_io_itself() {
    on(ASYNC, async |host, io| {
        let mut it = LocalFixture::new(host, io, |config| config).await;
        it.deliver(0, "warm").await;
        for _ in 0..2000 {
            it.producer.send(Record::to(&it.topic).value("fast"), LONG).await.unwrap();
        }
        wait_until("some have arrived", || it.cluster.counters().records > 1);

        // Too few for their count to matter, unless the machine stalls.
        let first = it.send(0, "slow");
        while first.try_wait().is_none() {
            sleep(Duration::from_millis(20));
            it.send(0, "slow");
        }
        first.try_wait().unwrap().unwrap();

        // The task must take over what the sends have begun.
        it.cluster.inject(Fault::new(Api::Produce, Effect::DropReply));
        let last = (0..1025).map(|_| it.send(0, "last")).last().unwrap();
        last.await.unwrap();
    });
}

#[test]
fn a_loop_on_try_send_gets_room_without_yielding() {
    on(ASYNC, async |host, io| {
        let it = LocalFixture::new(host, io, |config| config.memory_budget(64 << 10)).await;
        let values: Vec<_> = numbers(100..200).iter().map(|it| it.repeat(3000)).collect();
        let mut refusals = 0;
        for value in &values {
            while let Err(error) = it.producer.try_send(Record::to(&it.topic).value(value)) {
                assert_eq!(error.kind(), ErrorKind::Full);
                refusals += 1;
            }
        }
        it.producer.close().await.unwrap();
        assert!(refusals > 0 && committed(&it.cluster, TOPIC, 0) == values);
    });
}

#[test]
fn a_transaction_that_never_yields_does_the_io_too() {
    on(ASYNC, async |host, io| {
        let cluster = cluster(1, 1);
        let config = config(cluster.bootstrap_servers(), io).memory_budget(64 << 10);
        let (mut producer, topic) = connect(host, config).await;
        let transaction = begin_with(&mut producer, &topic, "first").await;
        let (lane, value) = (transaction.lane(), "v".repeat(9000));
        for _ in 0..30 {
            while transaction.try_send(Record::to(&topic).value(&value)).is_err() {}
            while lane.try_send(Record::to(&topic).value(&value)).is_err() {}
        }
        transaction.commit().await.unwrap();
        assert_eq!(seen(&cluster).len(), 61);
    });
}

#[test]
fn tasks_that_wait_for_room_on_clones_each_keep_their_order() {
    on(ASYNC, async |host, io| {
        let it = LocalFixture::on(cluster(2, 4), host, io, |it| it.memory_budget(64 << 10)).await;
        let Local::Async(producer) = it.producer else { unreachable!() };
        let values: Vec<_> = numbers(100..140).iter().map(|it| it.repeat(2000)).collect();
        let senders = [0, 1, 2, 3].map(|partition| {
            let (producer, topic, values) = (producer.clone(), it.topic.clone(), values.clone());
            spawn_local(async move {
                for value in &values {
                    let record = Record::to(&topic).partition(partition).value(value);
                    producer.send(record).await.unwrap();
                }
            })
        });
        for sender in senders {
            sender.await.unwrap();
        }
        let closing = producer.close(LONG);
        drop(producer);
        closing.await.unwrap();
        assert!((0..4).all(|partition| committed(&it.cluster, TOPIC, partition) == values));
    });
}

#[test]
fn connecting_without_a_runtime_its_io_or_a_local_set_is_an_error() {
    on_each_back_end(|io| {
        let cluster = cluster(1, 1);
        let connect = || Producer::connect(config(cluster.bootstrap_servers(), io));
        let without_io = Builder::new_current_thread().build().unwrap();
        for result in [
            block_on(connect()),
            runtime().block_on(connect()),
            LocalSet::new().block_on(&without_io, connect()),
        ] {
            let error = result.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Misuse);
            assert_mentions(&error, &["LocalSet", "Polled"]);
        }
    });
}

#[test]
fn the_end_of_its_runtime_settles_the_receipts_of_a_producer_that_outlives_it() {
    on_each_back_end(|io| {
        for host in [Host::LocalSet, Host::TokioUring] {
            let (it, held) = host.run(async {
                let mut it = LocalFixture::new(host, io, |config| config).await;
                let held = it.send_and_hold("held").await;
                (it, held)
            });
            let failure = held.try_wait().unwrap().unwrap_err();
            assert_eq!(
                (failure.cause.kind(), failure.fate),
                (ErrorKind::Closed, Fate::MaybeWritten)
            );
            let refusal = it.producer.try_send(Record::to(&it.topic)).unwrap_err();
            assert_eq!(refusal.kind(), ErrorKind::Closed);
            assert_eq!(block_on(it.producer.close()).unwrap_err().maybe_written, 1);
        }
    });
}

#[test]
fn a_close_delivers_after_its_local_set_has_stopped_running() {
    on_each_back_end(|io| {
        let (cluster, runtime, tasks) = (cluster(1, 1), runtime(), LocalSet::new());
        let connecting = Producer::connect(config(cluster.bootstrap_servers(), io));
        let producer = tasks.block_on(&runtime, connecting).unwrap();
        producer.try_send(Record::to(&producer.topic(TOPIC).unwrap()).value("last")).unwrap();
        runtime.block_on(producer.close(LONG)).unwrap();
        assert_eq!(committed(&cluster, TOPIC, 0), ["last"]);
    });
}

#[test]
fn its_task_goes_on_with_a_close_that_is_dropped_just_after_another_threads_call() {
    on(ASYNC, async |host, io| {
        let mut it = LocalFixture::new(host, io, |config| config).await;
        let held = it.send_and_hold("held").await;
        let Local::Async(producer) = &it.producer else { unreachable!() };
        let unknown = producer.topic("unknown").unwrap();
        let mut closing = Box::pin(producer.close(LONG));
        // The task goes to sleep, and then the close takes its wake-ups.
        for _ in 0..10 {
            yield_now().await;
        }
        assert!(poll_fn(|cx| Poll::Ready(closing.as_mut().poll(cx))).await.is_pending());
        std::thread::spawn(move || unknown.ready().try_wait()).join().unwrap();
        drop(closing);
        it.cluster.release();
        held.await.unwrap();
    });
}
