//! Lets the process's exit wait for the records of producers that are still running.

use std::io::{self, Write};
use std::panic::catch_unwind;
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use super::commit_outcome::CommitError;
use super::flush_tracker::FlushBarrier;
use super::inbox::Mail;
use super::shared::SharedProducer;
use super::txn_result::{TxnEnd, TxnResult};
use crate::producer::message::ProduceMessage;
use crate::security::fork::PerProcess;
use crate::sender::Message;
use crate::{Error, ErrorKind};

/// How long shards get to fail what is left. The thread that exits may be one of them.
const STOPPING: Duration = Duration::from_secs(1);

/// Those that have not ended.
static PRODUCERS: PerProcess<Vec<Arc<SharedProducer>>> = PerProcess::empty();

pub fn register(producer: &Arc<SharedProducer>) {
    extern "C" fn handler() {
        // A log subscriber may panic this late, and that must not change the exit status.
        let _ = catch_unwind(wait_for_all);
    }
    static HOOK: Once = Once::new();
    // SAFETY: the handler takes no argument, and as `extern "C"` it cannot unwind into libc.
    HOOK.call_once(|| _ = unsafe { libc::atexit(handler) });
    PRODUCERS.lock().push(producer.clone());
}

pub fn unregister(producer: &Arc<SharedProducer>) {
    PRODUCERS.lock().retain(|known| !Arc::ptr_eq(known, producer));
}

fn wait_for_all() {
    let start = Instant::now();
    let all = PRODUCERS.lock().clone();
    let ours = all.into_iter().filter(|producer| producer.admission.process.is_current());
    // They all begin before any is waited for, so that their timeouts run together.
    let begun: Vec<_> = ours.map(ExitWait::begin).collect();
    for left in begun.into_iter().filter_map(|wait| wait.finish(start)) {
        let _ = writeln!(io::stderr(), "kring: at exit, {left}");
    }
}

struct ExitWait {
    producer: Arc<SharedProducer>,
    records: FlushBarrier,
    /// A commit that is under way. An open transaction can only abort, so it is not waited for.
    commit: Option<Arc<TxnResult>>,
}

impl ExitWait {
    fn begin(producer: Arc<SharedProducer>) -> Self {
        // A log subscriber may no longer work.
        let (unread, inboxes) = (&producer.settlement.unread, &producer.admission.inboxes);
        let held_back = unread.take_the_rest();
        unread.last_report.lock().get_or_insert_default().add(&held_back);
        let commit =
            producer.transactions.last().map(|last| last.result.clone()).filter(|result| {
                let state = result.state.lock();
                state.is_commit && state.end.is_none()
            });
        inboxes.post_to_all(|| Mail::ForSender(Message::Produce(ProduceMessage::Exiting)));
        Self { records: producer.lanes.barrier(), commit, producer }
    }

    /// Tells what was left.
    fn finish(mut self, start: Instant) -> Option<String> {
        if self.producer.admission.local_thread.is_current() {
            let lost = "this thread's local producer was not closed, so what it holds may be lost";
            return (!self.wait(start)).then(|| lost.into()).or_else(|| self.report());
        }
        // A close that is under way ends the wait sooner, at its own deadline.
        let timeout = self.producer.admission.settings.exit_timeout;
        if !self.wait(start + timeout) {
            let message = format!("the process waited {timeout:?} for delivery, and then exited");
            self.producer.stop(&Error::new(ErrorKind::Closed, message));
            if !self.wait(Instant::now() + STOPPING) {
                return Some("a producer's thread is blocked, so what it holds may be lost".into());
            }
        }
        self.report()
    }

    fn report(self) -> Option<String> {
        let Some(commit) = self.commit else {
            return Some(self.producer.settlement.unread.last_report.lock().take()?.0?.to_string());
        };
        match commit.state.lock().end.clone()? {
            TxnEnd::Committed => None,
            TxnEnd::Fatal { cause, maybe_committed: maybe_committed @ true } => {
                Some(CommitError::Fatal { cause, maybe_committed }.to_string())
            }
            TxnEnd::Aborted(cause) | TxnEnd::Fatal { cause, .. } => {
                Some(format!("a transaction was not committed: {cause}"))
            }
        }
    }

    /// It polls, since this thread's locals, and so its waker, may be gone.
    fn wait(&mut self, deadline: Instant) -> bool {
        loop {
            let has_ended = self.commit.as_ref().is_none_or(|it| it.state.lock().end.is_some());
            let is_done = has_ended && self.records.is_done(None);
            if is_done || Instant::now() >= deadline {
                return is_done;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}
