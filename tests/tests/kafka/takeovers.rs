//! A successor far from the broker takes the transactional id from a busy instance next to it.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use kring::{CommitError, ErrorKind, Record, TransactionalProducer};
use kring_engine::protocol::ApiKey;
use kring_tests::kafka::{Cluster, Verdict, eventually};

use crate::support::{ProxiedClient, Writer, write};

test_on!([v2, v1, v3_9]: a_distant_successor_always_wins);
test_on!([v2]: a_successor_wins_after_an_abort_has_slipped_between_its_attempts);

const ROUND_TRIP: Duration = Duration::from_millis(40);

/// The old instance: it begins again after every abort, and stops only when it must.
#[derive(Default)]
struct OldInstance {
    begun: AtomicUsize,
    is_replaced: AtomicBool,
}

impl OldInstance {
    /// Gives what it was told is committed.
    fn run(&self, writer: &Writer) -> Vec<String> {
        let mut committed = Vec::new();
        loop {
            let number = self.begun.fetch_add(1, SeqCst);
            match self.transact(writer, number) {
                Ok(text) => committed.extend(text),
                Err(CommitError::Aborted { cause, .. }) => println!("aborted: {cause}"),
                Err(CommitError::Fatal { cause, .. }) => {
                    assert_eq!(cause.kind(), ErrorKind::Fenced, "{cause}");
                    return committed;
                }
                Err(error) => panic!("{error:?}"),
            }
        }
    }

    fn transact(&self, writer: &Writer, number: usize) -> Result<Option<String>, CommitError> {
        let (txn, text) = (writer.producer.begin().wait()?, number.to_string());
        // If the send or the abort fails, the commit or the next `begin` says so too.
        drop(txn.send(Record::to(&writer.topic).partition(0).value(&text)).wait());
        if number % 3 == 2 {
            drop(txn.flush().wait());
            let is_late = self.is_replaced.load(SeqCst);
            let aborted = txn.abort().wait();
            assert!(!is_late || aborted.is_err(), "an abort worked after the takeover");
            return Ok(None);
        }
        let is_late = self.is_replaced.load(SeqCst);
        txn.commit().wait()?;
        assert!(!is_late, "a commit worked after the takeover");
        Ok(Some(text))
    }
}

/// Lets `connect` replace `old` while that runs flat out. Gives what the log must then hold.
fn take_over(old: &Writer, connect: impl FnOnce() -> TransactionalProducer) -> Vec<String> {
    let old_instance = OldInstance::default();
    let (new, mut expected) = thread::scope(|scope| {
        let running = scope.spawn(|| old_instance.run(old));
        let _stop = CloseOnDrop(&old.producer);
        eventually("the old instance to be busy", || {
            (old_instance.begun.load(SeqCst) > 3).then_some(())
        });
        let new = connect();
        old_instance.is_replaced.store(true, SeqCst);
        eventually("the old instance to stop", || running.is_finished().then_some(()));
        (new, running.join().unwrap())
    });

    let txn = new.begin().wait().unwrap();
    write(&txn, &new.topic(old.topic.name()).unwrap(), 0, "new").unwrap();
    txn.commit().wait().unwrap();
    expected.push("new".to_owned());
    expected
}

/// Without it, a test that fails would wait for the old instance for ever.
struct CloseOnDrop<'a>(&'a TransactionalProducer);

impl Drop for CloseOnDrop<'_> {
    fn drop(&mut self) {
        drop(self.0.close(Duration::ZERO));
    }
}

fn a_distant_successor_always_wins(cluster: &Cluster) {
    for _ in 0..20 {
        let (old, proxied) = (Writer::new(cluster, cluster.config()), ProxiedClient::new(cluster));
        proxied.delay(ROUND_TRIP);
        let connect = || TransactionalProducer::connect(proxied.config(), &old.id).wait().unwrap();
        let expected = take_over(&old, connect);

        println!("{} attempts to take over", proxied.versions(ApiKey::InitProducerId).len());
        assert_eq!(old.committed(), expected);
    }
}

/// The successor's first attempt reaches the coordinator just ahead of the old instance's abort.
fn a_successor_wins_after_an_abort_has_slipped_between_its_attempts(cluster: &Cluster) {
    let (near, far) = (ProxiedClient::new(cluster), ProxiedClient::new(cluster));
    let old = Writer::new(cluster, near.config());
    let txn = old.open("aborted").unwrap();
    far.intercept(ApiKey::InitProducerId, |_| Verdict::Lose);
    let connecting = TransactionalProducer::connect(far.config(), &old.id);
    let mut attempt = Some(eventually("the first attempt", || far.first(Verdict::Lose)));
    near.intercept(ApiKey::EndTxn, move |_| {
        attempt.take().inspect(|attempt| attempt.deliver());
        Verdict::Pass
    });
    txn.abort().wait().expect("Kafka takes this abort for a repeat");

    let expected = take_over(&old, || {
        far.heal();
        connecting.wait().unwrap()
    });
    assert_eq!(old.committed(), expected);
}
