//! When to ask for the subscription, and when to push. Nothing here can fail the producer.

use std::time::Duration;

use super::report::Reported;
use crate::metrics::Window;
use crate::network::{Context, ControlConnection, ControlEvent, RawReply};
use crate::protocol::error_action::{ErrorAction, Mode, error_action};
use crate::protocol::{
    ApiKey, ClientInstanceId, Code, GetTelemetrySubscriptions, PushTelemetry, Request,
    TelemetrySubscription, Versions,
};
use crate::time::Time;
use crate::{Error, Result};

/// Kafka's default and its least.
const USUAL_INTERVAL: Duration = Duration::from_secs(300);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
/// How long a close waits for its last push.
const LAST_PUSH_WITHIN: Duration = Duration::from_secs(1);

/// It has a connection of its own, so that a slow receiver holds up no look-up.
pub struct TelemetryTask {
    pub control: ControlConnection,
    state: TelemetryState,
    due: Time,
    interval: Duration,
    instance: ClientInstanceId,
    reported: Reported,
    /// From the start of a close.
    last_push_by: Option<Time>,
}

enum TelemetryState {
    /// A broker offers the requests only if it has a receiver for them.
    NotOffered,
    Subscribing,
    Pushing(TelemetrySubscription),
    LastPushSent,
    Off,
}

impl TelemetryTask {
    pub fn new(cx: &mut Context) -> Self {
        Self {
            control: ControlConnection::new(cx),
            state: TelemetryState::NotOffered,
            due: Time::AT_ONCE,
            interval: USUAL_INTERVAL,
            instance: ClientInstanceId::default(),
            reported: Reported::new(cx.now),
            last_push_by: None,
        }
    }

    /// `offered` is what some broker speaks. `take_window` is called for each push.
    #[inline]
    pub fn turn(
        &mut self,
        cx: &mut Context,
        offered: Option<&Versions>,
        take_window: impl FnOnce() -> Window,
    ) {
        if let TelemetryState::NotOffered = self.state {
            let key = ApiKey::GetTelemetrySubscriptions as i16;
            let Some(_) = offered.and_then(|versions| versions.range(key)) else { return };
            self.state = TelemetryState::Subscribing;
        }
        while let Some(event) = self.control.next_event(cx) {
            match event {
                ControlEvent::Reply(raw) => {
                    self.on_reply(cx, &raw).unwrap_or_else(|error| self.start_again(cx, &error));
                }
                ControlEvent::Lost(error) => self.start_again(cx, &error),
                ControlEvent::Down(_) => {}
            }
        }
        if let Err(error) = self.send(cx, take_window) {
            // Another broker may have a receiver.
            self.control.try_next_broker(cx);
            self.start_again(cx, &error);
        }
    }

    /// Has the metrics since the last push sent at once. Tells whether the close can go on.
    pub fn finish(&mut self, cx: &mut Context) -> bool {
        if self.last_push_by.is_none() {
            self.due = Time::AT_ONCE;
            cx.wake_by(cx.now);
        }
        let deadline = *self.last_push_by.get_or_insert(cx.now + LAST_PUSH_WITHIN);
        !matches!(self.state, TelemetryState::Pushing(_) | TelemetryState::LastPushSent)
            || cx.is_due(deadline)
    }

    fn send(&mut self, cx: &mut Context, take_window: impl FnOnce() -> Window) -> Result<()> {
        let instance = self.instance;
        match &self.state {
            TelemetryState::Subscribing if cx.is_due(self.due) => {
                let request = GetTelemetrySubscriptions { instance };
                self.control.send(cx, &request, GetTelemetrySubscriptions::VERSIONS)?;
            }
            TelemetryState::Pushing(wanted)
                if cx.is_due(self.due) && self.control.ready(cx).is_some() =>
            {
                let metrics = &self.reported.next(cx, wanted, &take_window());
                let (subscription, is_last) = (wanted.id, self.last_push_by.is_some());
                let request = PushTelemetry { instance, subscription, is_last, metrics };
                self.control.send(cx, &request, PushTelemetry::VERSIONS)?;
                if is_last {
                    self.state = TelemetryState::LastPushSent;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn on_reply(&mut self, cx: &mut Context, raw: &RawReply) -> Result<()> {
        let (code, subscription) = match self.state {
            TelemetryState::Subscribing => {
                let reply = self.control.decode::<GetTelemetrySubscriptions>(cx, raw)?;
                (reply.code, Some(reply))
            }
            _ => (self.control.decode::<PushTelemetry>(cx, raw)?, None),
        };
        let error = || Code::error(code, "pushing client metrics");
        match (error_action(ApiKey::PushTelemetry, code, Mode::Plain), subscription) {
            _ if matches!(self.state, TelemetryState::LastPushSent) => {
                self.state = TelemetryState::Off;
            }
            (ErrorAction::Done, Some(subscription)) => self.on_subscription(cx, subscription),
            // A broker refuses a push that is early, so the interval runs from the reply.
            (ErrorAction::Done, None) if self.last_push_by.is_none() => {
                self.due = cx.now + self.interval;
            }
            (ErrorAction::Done, None) => {}
            (ErrorAction::RetrySoon, None) => self.state = TelemetryState::Subscribing,
            (ErrorAction::Stop, _) => {
                let transactional_id = cx.settings.shown_id();
                tracing::warn!(transactional_id, error = %error(), "no more metrics are pushed");
                self.state = TelemetryState::Off;
            }
            _ => return Err(error()),
        }
        Ok(())
    }

    fn on_subscription(&mut self, cx: &mut Context, subscription: TelemetrySubscription) {
        let is_first = self.instance == ClientInstanceId::default();
        if is_first {
            self.instance = subscription.instance;
        }
        self.interval = subscription.interval.max(SHORTEST_INTERVAL);
        self.due = cx.now + self.interval;
        if !subscription.prefixes.is_empty() {
            // Clients that start together must not push together. A refused push has used its turn.
            self.due =
                cx.now + cx.portion(self.interval, if is_first { 50..150 } else { 100..150 });
            self.state = TelemetryState::Pushing(subscription);
        }
    }

    fn start_again(&mut self, cx: &Context, error: &Error) {
        tracing::debug!(%error, "client metrics were not pushed");
        (self.state, self.due) = (TelemetryState::Subscribing, cx.now + self.interval);
    }
}
