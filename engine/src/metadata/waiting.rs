//! Those who wait for metadata with their topic or partition: parked records, and calls of `ready`.
//!
//! They fail for what the cluster lacks only by a look-up that was sent after they had waited
//! long enough. An older answer may no longer be true.

use std::sync::Arc;
use std::time::Duration;

use super::schedule::Schedule;
use crate::network::Context;
use crate::producer::partitioner::Route;
use crate::runtime::hub::Hub;
use crate::runtime::inbox::{Preconnect, ShardMail};
use crate::runtime::lane::Lane;
use crate::runtime::promise::Promise;
use crate::runtime::sync::{AtomicUsize, Mutex, Wakeups};
use crate::runtime::topic::{LookUp, Topic};
use crate::time::Time;
use crate::{Error, ErrorKind};

/// How long a broker may take to hear of a partition that was just added.
const PROPAGATION: Duration = Duration::from_secs(1);

pub struct Waiting {
    topic: Arc<Topic>,
    lanes: Vec<Arc<Lane>>,
    calls: Vec<(Promise<Result<(), Error>>, Time)>,
    /// From when a look-up can tell the oldest of them something new.
    decisive: Time,
}

/// What the last look-up means for those who wait.
struct Verdict<'a> {
    topic: &'a Topic,
    look_up: LookUp,
    /// How long they wait for what it found lacking. `None` if it gave no such answer.
    patience: Option<Duration>,
    timeout: Duration,
    unreachable: Option<&'a Error>,
}

impl Waiting {
    pub fn new(topic: Arc<Topic>) -> Self {
        Self { topic, lanes: Vec::new(), calls: Vec::new(), decisive: Time::NEVER }
    }

    pub fn add_lane(&mut self, lane: Arc<Lane>) {
        self.lanes.retain(|known| !Arc::ptr_eq(known, &lane));
        self.lanes.push(lane);
    }

    pub fn add_call(&mut self, promise: Promise<Result<(), Error>>, now: Time) {
        self.calls.push((promise, now));
    }

    /// Releases or fails whoever can be. Tells whether anyone still waits.
    pub fn review(&mut self, cx: &mut Context, hub: &Hub, unreachable: Option<&Error>) -> bool {
        let verdict = Verdict::new(&self.topic, hub, unreachable);
        let mut oldest = Time::NEVER;
        self.lanes.retain(|lane| {
            let next = verdict.review_lane(cx, lane);
            next.inspect(|next| oldest = oldest.min(*next)).is_some()
        });
        let is_found = self.topic.count() > 0 && verdict.look_up.trouble.is_none();
        for (promise, since) in std::mem::take(&mut self.calls) {
            if is_found {
                connect_to_leaders(hub, &self.topic, promise, since);
            } else if verdict.fails_by(cx).is_some_and(|fails_by| since <= fails_by) {
                promise.keep(Err(verdict.cause(since, Route::Any)));
            } else if promise.is_awaited() {
                oldest = oldest.min(since);
                self.calls.push((promise, since));
            }
        }
        cx.wake_by(oldest + verdict.timeout);
        self.decisive = match verdict.patience {
            _ if verdict.look_up.asked < oldest => oldest,
            patience => patience.map_or(Time::NEVER, |patience| oldest + patience),
        };
        oldest < Time::NEVER
    }

    /// Only while no look-up of the topic is outstanding.
    pub fn ask(&self, cx: &mut Context, schedule: &mut Schedule) {
        schedule.want(self.topic.index);
        schedule.hurry(cx, self.topic.index, self.decisive);
    }
}

impl<'a> Verdict<'a> {
    fn new(topic: &'a Topic, hub: &Hub, unreachable: Option<&'a Error>) -> Self {
        let look_up = topic.look_up();
        let patience = match look_up.trouble {
            _ if look_up.is_refused() => Some(Duration::ZERO),
            _ if look_up.is_missing() => Some(hub.settings.missing_topic_timeout),
            None if topic.count() > 0 => Some(PROPAGATION),
            _ => None,
        };
        Self { topic, look_up, patience, timeout: hub.settings.delivery_timeout, unreachable }
    }

    /// Tells since when the lane's oldest record that is still parked has been.
    fn review_lane(&self, cx: &Context, lane: &Arc<Lane>) -> Option<Time> {
        let oldest = lane.unpark(self.topic)?;
        if let Some(refusal) = lane.scope.as_ref().and_then(|scope| scope.refusal()) {
            lane.fail_parked(self.topic, Time::NEVER, |_, _| refusal.clone());
        } else if let Some(fails_by) = self.fails_by(cx).filter(|fails_by| oldest <= *fails_by) {
            lane.fail_parked(self.topic, fails_by, |since, route| self.cause(since, route));
        } else {
            return Some(oldest);
        }
        lane.unpark(self.topic)
    }

    /// Whoever has waited since this time, or longer, fails now.
    fn fails_by(&self, cx: &Context) -> Option<Time> {
        let answered = self.patience.and_then(|patience| self.look_up.asked.checked_sub(patience));
        answered.max(cx.now.checked_sub(self.timeout))
    }

    fn cause(&self, since: Time, route: Route) -> Error {
        let asked = self.look_up.asked;
        // At the delivery timeout the last answer stands in, unless no newer one could be had.
        let is_current = |patience: &Duration| {
            asked >= since + *patience || asked >= since && self.unreachable.is_none()
        };
        match (self.patience.filter(is_current), &self.look_up.trouble, route) {
            (Some(_), Some(trouble), _) => trouble.clone(),
            (Some(_), None, Route::Partition(index)) => self.topic.no_such_partition(index),
            (_, trouble, _) => {
                let (name, timeout) = (&self.topic.name, self.timeout);
                let message = format!("no metadata came for topic {name} in {timeout:?}");
                let last_cause = self.unreachable.or(trouble.as_ref()).cloned();
                Error::new(ErrorKind::TimedOut, message).after(last_cause)
            }
        }
    }
}

fn connect_to_leaders(
    hub: &Hub,
    topic: &Arc<Topic>,
    promise: Promise<Result<(), Error>>,
    since: Time,
) {
    let warming = Arc::new(Preconnect {
        shards_left: AtomicUsize::new(hub.mailboxes.len()),
        topic: topic.clone(),
        deadline: since + hub.settings.delivery_timeout,
        promise: Mutex::new(Some(promise)),
    });
    hub.tell_shards(|| ShardMail::Warm(warming.clone()), &mut Wakeups::default());
}
