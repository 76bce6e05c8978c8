//! One thread's state machine. It decides all that is sent, does no I/O and reads no clock.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::task::Poll;

use crate::io_event::{ConnectionId, Event};
use crate::metadata::{MetadataMessage, MetadataTask, MetadataWaiters, TopicSnapshot};
use crate::metrics::{Measurement, Window};
use crate::network::Context;
use crate::producer::delivery::unreachable_at_exit;
use crate::producer::message::{HealthReport, ProduceMessage};
use crate::producer::source::BatchSource;
use crate::producer::{ProduceContext, ProduceTask};
use crate::protocol::CoordinatorKind;
use crate::telemetry::TelemetryTask;
use crate::time::{Now, Time};
use crate::txn::{TransactionManager, TxnMessage, TxnOutput, TxnStatus};
use crate::{Error, ErrorKind, Ownership, Result, Settings};

/// Its runtime repeats: pass on events and messages, `turn`, carry out the actions in `cx.net`, and
/// sleep until the deadline there.
pub struct Sender {
    pub cx: ProduceContext,
    pub produce: ProduceTask,
    /// Only the first shard has these three, and they serve every shard.
    pub metadata: Option<MetadataTask>,
    txn: Option<TransactionManager>,
    telemetry: Option<TelemetryTask>,
    messages: VecDeque<Message>,
    has_started: bool,
}

pub enum Message {
    Produce(ProduceMessage),
    /// For the first shard only, as is the next.
    Metadata(MetadataMessage),
    /// With the transaction's serial number.
    Txn(u64, TxnMessage),
}

/// What callers may come to see.
pub enum Notice {
    Started,
    /// It must not be seen before the messages that were posted earlier.
    Topic(Arc<TopicSnapshot>),
    Txn(TxnStatus),
    Health(HealthReport),
    /// Why no broker is in reach, or nothing if one is again.
    Unreachable(Option<Error>),
    /// The producer is finished.
    FatalError(Error),
}

/// All that a sender needs from outside, I/O apart.
pub trait Runtime: MetadataWaiters {
    type Source: BatchSource;

    fn source(&mut self) -> &mut Self::Source;

    /// To another shard. Messages to one shard keep their order.
    fn post(&mut self, shard: usize, message: Message);

    fn notify(&mut self, notice: Notice);

    fn record(&mut self, measurements: &[Measurement]);

    /// What every shard has measured since the last call.
    fn take_window(&mut self) -> Window;

    /// Polls each call of `Topic::ready` that waits for connections, by its topic and deadline.
    fn poll_preconnects(&mut self, poll: impl FnMut(u32, Time) -> Poll<Result<()>>);
}

impl Sender {
    pub fn new(settings: &Arc<Settings>, shard: usize, now: Time, seed: u64) -> Self {
        let mut cx = ProduceContext::new(Context::new(settings.clone(), now, seed), shard);
        let metadata = (shard == 0).then(|| MetadataTask::new(&mut cx.net));
        let has_txn = shard == 0 && settings.transactional_id.is_some();
        let txn = has_txn.then(|| TransactionManager::new(&mut cx.net));
        let pushes = shard == 0 && settings.push_metrics;
        let telemetry = pushes.then(|| TelemetryTask::new(&mut cx.net));
        let (produce, messages) = (ProduceTask::new(settings), VecDeque::new());
        Self { cx, produce, metadata, txn, telemetry, messages, has_started: shard > 0 }
    }

    /// It is read in the next turn.
    #[inline]
    pub fn on_message(&mut self, message: Message) {
        self.messages.push_back(message);
    }

    pub fn on_event(&mut self, now: Time, id: ConnectionId, event: Event<'_>) {
        self.cx.net.now = now;
        let controls = self.txn.iter_mut().flat_map(TransactionManager::connections);
        let controls = controls.chain(self.metadata.as_mut().map(|it| &mut it.control));
        let mut controls = controls.chain(self.telemetry.as_mut().map(|it| &mut it.control));
        match controls.find(|control| control.connection.owns(id)) {
            Some(control) => control.connection.on_event(&mut self.cx.net, event),
            None => self.produce.on_event(&mut self.cx, id, event),
        }
    }

    pub fn turn(&mut self, now: Now, runtime: &mut impl Runtime) {
        self.read_replies(now, runtime);
        if let Err(cause) = self.run_tasks(runtime) {
            self.cx.outbox.fatal_error.get_or_insert(cause);
            self.route(runtime);
        }
    }

    /// Each task finds what those before it have left. An error is the end of the producer.
    fn run_tasks(&mut self, runtime: &mut impl Runtime) -> Result<()> {
        self.metadata.as_mut().map_or(Ok(()), |it| it.read_replies(&mut self.cx.net))?;
        self.route(runtime);
        if let (Some(txn), Some(metadata)) = (&mut self.txn, &self.metadata)
            && metadata.is_bootstrapped()
        {
            txn.turn(&mut self.cx.net, metadata)?;
            self.route(runtime);
        }
        self.produce.send_requests(&mut self.cx, runtime.source());
        self.preconnect(runtime);
        if let Some(metadata) = &mut self.metadata {
            metadata.review_waiters(&mut self.cx.net, runtime);
            metadata.send_requests(&mut self.cx.net)?;
        }
        if self.route(runtime) {
            self.cx.net.wake_by(self.cx.net.now);
        }
        if let (Some(task), Some(metadata)) = (&mut self.telemetry, &self.metadata) {
            let offered = metadata.control.connection.versions().filter(|_| self.has_started);
            task.turn(&mut self.cx.net, offered, || runtime.take_window());
        }
        self.check_exit()
    }

    fn preconnect(&mut self, runtime: &mut impl Runtime) {
        let Self { cx, produce, .. } = self;
        if cx.net.is_due(produce.preconnect_at) {
            let others = mem::replace(&mut cx.net.deadline, Time::NEVER);
            runtime.poll_preconnects(|topic, by| produce.preconnect(cx, topic, by));
            produce.preconnect_at = cx.net.deadline;
            cx.net.wake_by(others);
        }
    }

    /// Has the next turn ask the cluster, and the coordinator if there is one. For the first shard.
    pub fn start_check(&mut self, now: Time) {
        self.metadata.iter_mut().for_each(MetadataTask::check);
        self.txn.iter_mut().for_each(|txn| txn.ownership.want(now));
    }

    /// The result of the check that was started then. Only requests sent since count.
    pub fn poll_check(&mut self, started: Time) -> Poll<Result<Ownership>> {
        let metadata = self.metadata.as_ref().expect("checks are for the first shard");
        let ownership = self.txn.as_ref().map(|txn| &txn.ownership);
        let answer = match ownership {
            Some(check) => check.answer.clone().filter(|it| it.0 >= started).map(|it| it.1),
            None => Some(Ok(Ownership::Unknown)),
        };
        let timeout = self.cx.settings.request_timeout;
        Poll::Ready(match (answer, &metadata.contact.lost) {
            (Some(answer), _) if metadata.contact.confirmed_at >= Some(started) => answer,
            (_, Some((cause, found))) if *found > started => Err(cause.clone()),
            _ if self.cx.net.is_due(started + timeout) => {
                let last_cause = metadata.last_error().or(ownership.and_then(|it| it.last_error()));
                let message = format!("the check had no answer within {timeout:?}");
                Err(Error::new(ErrorKind::TimedOut, message).after(last_cause.cloned()))
            }
            _ => return Poll::Pending,
        })
    }

    /// For a close that has delivered everything. Tells whether the last metrics have been pushed.
    pub fn finish_telemetry(&mut self) -> bool {
        self.telemetry.as_mut().is_none_or(|task| task.finish(&mut self.cx.net))
    }

    /// In place of a turn, when the producer stops: fails every batch that has had no answer.
    pub fn abandon(&mut self, now: Now, cause: &Error, runtime: &mut impl Runtime) {
        self.read_replies(now, runtime);
        self.produce.abandon(&mut self.cx, runtime.source(), cause);
        self.route(runtime);
    }

    /// Frees the buffers that a burst has grown.
    pub fn trim(&mut self) {
        self.messages.shrink_to_fit();
        self.produce.trim();
        let outbox = &mut self.cx.outbox;
        outbox.settled.shrink_to_fit();
        outbox.measurements.shrink_to_fit();
        outbox.to_metadata.shrink_to_fit();
        outbox.health.shrink_to_fit();
    }

    /// Why some broker is out of reach, if one is.
    pub fn last_error(&self) -> Option<Error> {
        let of_metadata = || self.metadata.as_ref()?.control.connection.last_error();
        self.produce.last_error().or_else(of_metadata).cloned()
    }

    fn read_replies(&mut self, now: Now, runtime: &mut impl Runtime) {
        (self.cx.net.now, self.cx.net.deadline) = (now.monotonic, Time::NEVER);
        (self.cx.net.since_boot, self.cx.net.wall_ms) = (now.since_boot, now.wall_ms);
        self.deliver();
        self.produce.read_replies(&mut self.cx, runtime.source());
    }

    /// An exit does not wait for a cluster that cannot be reached.
    fn check_exit(&self) -> Result<()> {
        let Some(metadata) = self.metadata.as_ref().filter(|_| self.cx.is_exiting) else {
            return Ok(());
        };
        let of_txn =
            self.txn.iter().map(|it| &it.clients[CoordinatorKind::Transaction as usize].control);
        let mut controls = of_txn.chain([&metadata.control]);
        let failed = controls.find(|it| it.has_tried_all(&self.cx.net));
        failed.map_or(Ok(()), |it| Err(unreachable_at_exit(it.connection.last_error().cloned())))
    }

    /// Passes on all that the tasks have left, and tells whether any of them got a message. Batches
    /// are settled last, so whoever sees one end finds every report of it made.
    fn route(&mut self, runtime: &mut impl Runtime) -> bool {
        let mut has_delivered = false;
        loop {
            self.empty_outboxes(runtime);
            if self.messages.is_empty() {
                break;
            }
            self.deliver();
            has_delivered = true;
        }
        let outbox = &mut self.cx.outbox;
        if !outbox.measurements.is_empty() {
            runtime.record(&outbox.measurements);
            outbox.measurements.clear();
        }
        if let Some(cause) = outbox.fatal_error.take() {
            runtime.notify(Notice::FatalError(cause));
        } else if !self.has_started
            && self.metadata.as_ref().is_some_and(MetadataTask::has_started)
            && self.txn.as_ref().is_none_or(TransactionManager::has_started)
        {
            self.has_started = true;
            runtime.notify(Notice::Started);
        }
        self.produce.settle(&mut self.cx, runtime.source());
        has_delivered
    }

    fn empty_outboxes(&mut self, runtime: &mut impl Runtime) {
        let (own, outbox) = (self.cx.shard, &mut self.cx.outbox);
        let mut send = |runtime: &mut _, shard, message| match shard == own {
            true => self.messages.push_back(message),
            false => Runtime::post(runtime, shard, message),
        };
        for message in outbox.to_metadata.drain(..) {
            send(runtime, 0, Message::Metadata(message));
        }
        for (topic, has_records) in mem::take(&mut outbox.to_refresh) {
            send(runtime, 0, Message::Metadata(MetadataMessage::Refresh { topic, has_records }));
        }
        for (serial, report) in outbox.to_txn.drain(..) {
            send(runtime, 0, Message::Txn(serial, TxnMessage::Report(report)));
        }
        for (shard, message) in outbox.to_shards.drain(..) {
            send(runtime, shard, Message::Produce(message));
        }
        outbox.health.drain(..).for_each(|report| runtime.notify(Notice::Health(report)));
        if let Some(cause) = self.metadata.as_mut().and_then(|task| task.contact.take_change()) {
            runtime.notify(Notice::Unreachable(cause));
        }
        if let Some(update) = self.metadata.as_mut().and_then(MetadataTask::take_update) {
            for shard in 0..self.cx.settings.shards {
                send(runtime, shard, Message::Produce(ProduceMessage::Metadata(update.clone())));
            }
            update.topics.iter().for_each(|topic| runtime.notify(Notice::Topic(topic.clone())));
        }
        for output in self.txn.iter_mut().flat_map(|txn| txn.outbox.drain(..)) {
            match output {
                TxnOutput::Status(status) => {
                    // The transaction's parked records must fail.
                    if let (TxnStatus::AbortableError(_), Some(task)) =
                        (&status, &mut self.metadata)
                    {
                        task.awaited.review_all();
                    }
                    runtime.notify(Notice::Txn(status));
                }
                TxnOutput::ToShard(shard, txn, update) => {
                    send(runtime, shard, Message::Produce(ProduceMessage::Txn(txn, update)))
                }
                TxnOutput::RefreshMetadata(topic) => {
                    let refresh = MetadataMessage::Refresh { topic, has_records: true };
                    send(runtime, 0, Message::Metadata(refresh));
                }
                TxnOutput::Measured(measurement) => runtime.record(&[measurement]),
            }
        }
    }

    fn deliver(&mut self) {
        let Self { cx, produce, metadata, txn, messages, .. } = self;
        while let Some(message) = messages.pop_front() {
            match (message, &mut *metadata, &mut *txn) {
                (Message::Produce(message), ..) => produce.on_message(cx, message),
                (Message::Metadata(message), Some(task), _) => task.on_message(&cx.net, message),
                (Message::Txn(serial, message), _, Some(txn)) => {
                    txn.on_message(&cx.net, serial, message)
                }
                _ => unreachable!("the message is for the first shard"),
            }
        }
    }
}
