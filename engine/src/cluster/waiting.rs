//! Those who wait for a topic's first metadata: parked records, and calls of `ready`.

use std::sync::Arc;

use crate::intake::hub::Hub;
use crate::intake::lane::Lane;
use crate::intake::mailbox::{ShardMail, Warming};
use crate::intake::promise::Promise;
use crate::intake::sync::{AtomicUsize, Mutex, Wakeups};
use crate::intake::topic::Topic;
use crate::link::Context;
use crate::time::Time;
use crate::{Error, ErrorKind};

pub struct Waiting {
    pub topic: Arc<Topic>,
    /// Each with a time no later than its oldest parked record's.
    lanes: Vec<(Arc<Lane>, Time)>,
    calls: Vec<(Promise<Result<(), Error>>, Time)>,
}

impl Waiting {
    pub fn new(topic: Arc<Topic>) -> Self {
        Self { topic, lanes: Vec::new(), calls: Vec::new() }
    }

    pub fn add_lane(&mut self, lane: Arc<Lane>) {
        let oldest = lane.oldest_parked(&self.topic);
        self.lanes.retain(|(known, _)| !Arc::ptr_eq(known, &lane));
        self.lanes.extend(oldest.map(|oldest| (lane, oldest)));
    }

    pub fn add_call(&mut self, promise: Promise<Result<(), Error>>, now: Time) {
        self.calls.retain(|(promise, _)| promise.is_awaited());
        self.calls.push((promise, now));
    }

    /// Releases or fails whoever can be. Tells whether anyone still waits.
    pub fn review(&mut self, cx: &mut Context, hub: &Hub, unreachable: Option<&Error>) -> bool {
        if self.topic.count() > 0 {
            self.release(hub);
            return false;
        }
        let (topic, settings) = (&self.topic, &hub.settings);
        let trouble = topic.trouble();
        let missing = trouble.clone().filter(|cause| cause.kind() == ErrorKind::UnknownTopic);
        let patience = match missing {
            Some(_) => settings.delivery_timeout.min(settings.missing_topic_timeout),
            None => settings.delivery_timeout,
        };
        let cause = || {
            missing.clone().unwrap_or_else(|| {
                let message = format!("no metadata came for topic {} in {patience:?}", topic.name);
                let last_cause = unreachable.cloned().or(trouble.clone());
                Error::new(ErrorKind::TimedOut, message).after(last_cause)
            })
        };
        self.lanes.retain_mut(|(lane, oldest)| {
            let next = match lane.scope.as_ref().and_then(|scope| scope.refusal()) {
                Some(refusal) => lane.fail_parked(topic, |_| true, refusal),
                None if cx.is_due(*oldest + patience) => {
                    lane.fail_parked(topic, |parked| parked + patience <= cx.now, cause())
                }
                None => return true,
            };
            next.map(|next| *oldest = next).inspect(|()| cx.wake_by(*oldest + patience)).is_some()
        });
        for (promise, _) in self.calls.extract_if(.., |(_, since)| cx.is_due(*since + patience)) {
            promise.keep(Err(cause()));
        }
        !self.lanes.is_empty() || !self.calls.is_empty()
    }

    fn release(&mut self, hub: &Hub) {
        self.lanes.drain(..).for_each(|(lane, _)| lane.unpark(&self.topic));
        for (promise, since) in self.calls.drain(..) {
            let warming = Arc::new(Warming {
                shards_left: AtomicUsize::new(hub.mailboxes.len()),
                topic: self.topic.clone(),
                deadline: since + hub.settings.delivery_timeout,
                promise: Mutex::new(Some(promise)),
            });
            hub.tell_shards(|| ShardMail::Warm(warming.clone()), &mut Wakeups::default());
        }
    }

    pub fn fail(self, cause: &Error) {
        for (lane, _) in self.lanes {
            lane.fail_parked(&self.topic, |_| true, cause.clone());
        }
        self.calls.into_iter().for_each(|(promise, _)| promise.keep(Err(cause.clone())));
    }
}
