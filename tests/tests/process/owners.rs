//! The owner of a shared value runs the caller's code when the producer lets go of it.

use std::sync::mpsc::{self, Receiver};
use std::thread;

use bytes::Bytes;
use kring::{Compression, ErrorKind, Io, Producer, Receipt, Record, Topic};
use kring_mock::Resource;

use crate::fixture::{BRIEF, Fixture, LONG, block_on, outcome};
use crate::own_process::{BACK_ENDS, in_own_process};
use crate::support::PATIENCE;

const MISSING: &str = "missing";
/// Large enough to be shared, not copied.
const LEN: usize = 8192;

struct Owner<F: FnOnce()>(Option<F>);

impl<F: FnOnce()> AsRef<[u8]> for Owner<F> {
    fn as_ref(&self) -> &[u8] {
        &[b'o'; LEN]
    }
}

impl<F: FnOnce()> Drop for Owner<F> {
    fn drop(&mut self) {
        self.0.take().unwrap()();
    }
}

/// Records leave only at a flush, so the producer holds the last reference to each value.
fn fixture(io: Io, codec: Compression) -> Fixture {
    Fixture::new(io, |config| {
        let config = config.request_timeout(LONG / 2).linger(LONG / 2).compression(codec);
        config.auto_create_topics(false).missing_topic_timeout(LONG)
    })
}

fn cases() -> impl Iterator<Item = (Io, Compression)> {
    BACK_ENDS.into_iter().flat_map(|io| [(io, Compression::None), (io, Compression::Lz4)])
}

/// The receiver hears when `on_drop` is about to run.
fn send_owned(
    it: &Fixture,
    topic: &Topic,
    on_drop: impl FnOnce() + Send + 'static,
) -> (Receipt, Receiver<()>) {
    let (dropping, dropped) = mpsc::channel();
    let value = Bytes::from_owner(Owner(Some(move || {
        dropping.send(()).unwrap();
        on_drop();
    })));
    (it.producer.try_send(Record::to(topic).value_bytes(value)).unwrap(), dropped)
}

/// Sends an owned value between two other records, and checks that all three are written.
fn write_owned(it: &Fixture, on_drop: impl FnOnce() + Send + 'static) {
    let before = it.send("before");
    let (owned, dropped) = send_owned(it, &it.topic, on_drop);
    let after = it.send("after");
    block_on(it.producer.flush()).unwrap();
    dropped.recv_timeout(PATIENCE).unwrap();

    let offsets = [before, owned, after].map(|receipt| outcome(&receipt).unwrap().offset);
    assert_eq!(offsets, [Some(0), Some(1), Some(2)]);
    assert_eq!(it.log()[..3], ["before", &"o".repeat(LEN), "after"]);
}

#[track_caller]
fn assert_still_works(it: &Fixture) {
    let last = it.send("last");
    drop(it.producer.flush());
    outcome(&last).unwrap();
    assert!(it.log().contains(&"last".to_owned()));
}

/// Gives a drop that calls `try_send`, and the receipt that it will get.
fn sending_drop(it: &Fixture) -> (impl FnOnce() + Send + 'static, Receiver<Receipt>) {
    let (producer, topic, (sender, receipt)) =
        (it.producer.clone(), it.topic.clone(), mpsc::channel());
    let send = move || producer.try_send(Record::to(&topic).value("released")).unwrap();
    (move || sender.send(send()).unwrap(), receipt)
}

#[test]
fn a_panic_when_the_value_is_written_harms_no_record() {
    in_own_process(cases(), |(io, codec)| {
        let it = fixture(io, codec);
        write_owned(&it, || panic!("as planned"));
        assert_still_works(&it);
        block_on(it.producer.close(LONG)).unwrap();
    });
}

#[test]
fn a_panic_when_a_parked_value_is_given_up_does_not_hang_close() {
    in_own_process(cases(), |(io, codec)| {
        let it = fixture(io, codec);
        let missing = it.producer.topic(MISSING).unwrap();
        let (owned, dropped) = send_owned(&it, &missing, || panic!("as planned"));
        let neighbour = it.producer.try_send(Record::to(&missing)).unwrap();
        assert_still_works(&it);

        let undelivered = block_on(it.producer.close(BRIEF)).unwrap_err();
        assert_eq!((undelivered.not_written, undelivered.maybe_written), (2, 0));
        dropped.recv_timeout(PATIENCE).unwrap();
        for receipt in [owned, neighbour] {
            assert_eq!(outcome(&receipt).unwrap_err().cause.kind(), ErrorKind::Closed);
        }
    });
}

#[test]
fn a_drop_can_send_when_the_value_is_written() {
    in_own_process(cases(), |(io, codec)| {
        let it = fixture(io, codec);
        let (on_drop, released) = sending_drop(&it);
        write_owned(&it, on_drop);

        let released = released.recv_timeout(PATIENCE).unwrap();
        assert_still_works(&it);
        assert_eq!(outcome(&released).unwrap().offset, Some(3));
    });
}

#[test]
fn a_drop_can_send_when_a_parked_value_fails() {
    in_own_process(cases(), |(io, codec)| {
        let it = fixture(io, codec);
        let (on_drop, released) = sending_drop(&it);
        let (owned, _dropped) = send_owned(&it, &it.producer.topic(MISSING).unwrap(), on_drop);
        it.cluster.deny(Resource::Topic(MISSING));

        assert_eq!(outcome(&owned).unwrap_err().cause.kind(), ErrorKind::Authorization);
        let released = released.recv_timeout(PATIENCE).unwrap();
        assert_still_works(&it);
        assert_eq!(it.log(), ["released", "last"]);
        outcome(&released).unwrap();
    });
}

#[test]
fn a_drop_can_send_when_a_parked_value_is_written() {
    in_own_process(cases(), |(io, codec)| {
        let it = fixture(io, codec);
        let (on_drop, released) = sending_drop(&it);
        let (owned, _dropped) = send_owned(&it, &it.producer.topic(MISSING).unwrap(), on_drop);
        it.cluster.create_topic(MISSING, 1).unwrap();
        block_on(it.producer.flush()).unwrap();

        assert_eq!(outcome(&owned).unwrap().offset, Some(0));
        let released = released.recv_timeout(PATIENCE).unwrap();
        assert_still_works(&it);
        outcome(&released).unwrap();
    });
}

/// The drop sends a record, and then waits for the shard that it runs on.
fn a_drop_that_waits_does_not_hang_the_producer(wait: fn(&Producer, Receipt)) {
    in_own_process(BACK_ENDS, |io| {
        let it = fixture(io, Compression::None);
        let (producer, topic) = (it.producer.clone(), it.topic.clone());
        let (sender, dropped_on) = mpsc::channel();
        write_owned(&it, move || {
            sender.send(thread::current().name().unwrap().to_owned()).unwrap();
            wait(&producer, producer.try_send(Record::to(&topic).value("released")).unwrap());
        });
        assert!(dropped_on.recv_timeout(PATIENCE).unwrap().starts_with("kring-"));
        assert_still_works(&it);
    });
}

#[test]
fn a_drop_that_waits_for_a_receipt_does_not_hang_the_producer() {
    a_drop_that_waits_does_not_hang_the_producer(|_, receipt| drop(receipt.wait()));
}

#[test]
fn a_drop_that_waits_with_a_timeout_does_not_hang_the_producer() {
    a_drop_that_waits_does_not_hang_the_producer(|_, receipt| drop(receipt.wait_timeout(LONG)));
}

#[test]
fn a_drop_that_waits_for_a_flush_does_not_hang_the_producer() {
    a_drop_that_waits_does_not_hang_the_producer(|producer, _| drop(producer.flush().wait()));
}
