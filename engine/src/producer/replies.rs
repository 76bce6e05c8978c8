//! Passes what happens on a leader's connection to the partitions that it concerns.

use std::mem;
use std::time::Duration;

use super::broker::{Broker, InFlightRequest, InFlightRequest::*, RequestContents};
use super::context::ProduceContext;
use super::delivery::unreachable_at_exit;
use super::in_flight::Doubt;
use super::message::HealthReport;
use super::partitions::{Partitions, Selection};
use super::request_limit;
use super::source::BatchSource;
use crate::metadata::{Leader, MetadataMessage};
use crate::metrics::Measurement;
use crate::network::{ConnectionEvent, SentRequest, naming_sender};
use crate::protocol::{Code, ProduceReply};
use crate::{Error, ErrorKind, Result};

/// No cluster is rebuilt within this time, unless a connection to it breaks.
const REBUILD_TIME: Duration = Duration::from_secs(1);

pub struct ReplyHandler<'a> {
    pub cx: &'a mut ProduceContext,
    pub partitions: &'a mut Partitions,
    pub node: i32,
    pub broker: &'a mut Broker,
}

impl ReplyHandler<'_> {
    pub fn read_events(&mut self, source: &mut impl BatchSource) {
        self.broker.just_failed = None;
        self.broker.connection.tick(&mut self.cx.net);
        let (now, batch_size) = (self.cx.net.now, self.cx.settings.batch_size);
        let (mut largest_lost, mut is_growth_suspect) = (None, false);
        while let Some(event) = self.broker.connection.next_event() {
            match event {
                ConnectionEvent::Up => {
                    self.cx.measure(Measurement::Connected(self.node));
                    self.cx.outbox.health.push(HealthReport::Up(self.node));
                    let recently = now.checked_sub(REBUILD_TIME).unwrap_or_default();
                    let from = &mut self.broker.trusts_look_ups_from;
                    *from = recently.max(self.cx.cluster.contact_lost).max(*from);
                }
                ConnectionEvent::Reply(request, sent, frame) => {
                    match self.on_reply(&request, sent, &frame) {
                        Ok(throttle) => self.throttle(throttle),
                        Err(error) => self.broker.connection.fail(&mut self.cx.net, error),
                    }
                }
                ConnectionEvent::Written(Produce(contents)) => {
                    self.broker.limit.on_written(now);
                    self.broker.last_answered_was_sent = now;
                    self.on_empty(&contents);
                    for (tp, id) in contents.batches {
                        self.partitions.change(tp).on_written(self.cx, id, [None; 2]);
                    }
                }
                ConnectionEvent::Written(LogCheck(..)) => unreachable!("a log check is answered"),
                ConnectionEvent::Lost(Produce(contents), sent, error) => {
                    let (len, took) = (contents.len, now - sent.at);
                    // Only the oldest request can be why the broker hung up.
                    let is_suspect = largest_lost.is_none()
                        && took < sent.timeout
                        && len > self.broker.limit.proven();
                    is_growth_suspect |= is_suspect
                        && len > batch_size
                        && self.broker.limit.bytes() > batch_size
                        && contents.topics.iter().any(|(topic, _)| topic.batch_limit > batch_size);
                    largest_lost = largest_lost.max(Some((len, took, sent.timeout)));
                    match contents.batches[..] {
                        [(tp, id)] if is_suspect => {
                            self.partitions.change(tp).on_hang_up(self.cx, (id, len), error);
                        }
                        _ => self.on_lost(&contents, &request_limit::explain(len, error)),
                    }
                }
                ConnectionEvent::Lost(LogCheck(tp, id), ..) => {
                    self.partitions.change(tp).in_flight.mark_answered(id, Doubt::None);
                }
                ConnectionEvent::Down(error) => {
                    let limit = &mut self.broker.limit;
                    match (largest_lost.take(), mem::take(&mut is_growth_suspect)) {
                        (Some((len, ..)), true) => limit.on_grown_lost(now, len, batch_size),
                        (Some((len, took, timeout)), _) => limit.on_lost(now, len, took, timeout),
                        (None, _) => {}
                    }
                    self.on_down(source, error);
                }
            }
        }
    }

    /// Gives the throttle time. An error means that the reply could not be read.
    fn on_reply(
        &mut self,
        request: &InFlightRequest,
        sent: SentRequest,
        frame: &[u8],
    ) -> Result<Duration> {
        match request {
            Produce(contents) => self
                .on_produced(contents, sent, frame)
                .inspect(|_| self.on_empty(contents))
                .inspect_err(|error| self.on_lost(contents, error)),
            &LogCheck(tp, id) => {
                self.partitions.change(tp).on_log_check_reply(self.cx, id, (sent.version, frame))
            }
        }
    }

    fn on_produced(
        &mut self,
        contents: &RequestContents,
        sent: SentRequest,
        frame: &[u8],
    ) -> Result<Duration> {
        let Self { cx, partitions, node, broker } = self;
        let (reply, throttle) = ProduceReply::decode_frame(sent.version, frame)
            .map_err(|error| naming_sender(&format_args!("broker {node}"), &error))?;
        let answers = contents.answers(&reply).ok_or_else(|| {
            let message = format!("broker {node} did not answer once for each partition sent");
            Error::new(ErrorKind::Protocol, message)
        })?;
        let took = cx.net.now - sent.at;
        // A connection that has closed since this reply has no estimates.
        let estimates = broker.connection.pacer().map(|it| (it.round_trip(), it.service_time()));
        let (round_trip, service_time) = estimates.unwrap_or((took, took));
        cx.measure(Measurement::RequestAnswered { node: *node, took, round_trip, service_time });
        broker.limit.on_answered(cx.net.now, contents.len, took, sent.timeout);
        broker.last_answered_was_sent = sent.at;
        if !reply.endpoints.is_empty() {
            let endpoints = reply.endpoints.iter().cloned().collect();
            cx.outbox.to_metadata.push(MetadataMessage::Endpoints(endpoints));
        }
        for (topic, range) in &contents.topics {
            for (&(tp, id), answer) in range.clone().map(|at| (&contents.batches[at], answers[at]))
            {
                if let Some((node, epoch)) = answer.leader.filter(|_| answer.code != Code::NONE) {
                    let hint = MetadataMessage::LeaderHint(tp, topic.id, Leader { node, epoch });
                    cx.outbox.to_metadata.push(hint);
                }
                partitions.change(tp).on_answer(cx, id, answer);
            }
        }
        Ok(throttle)
    }

    /// An empty request is sent for batches that wait until the broker has answered.
    fn on_empty(&mut self, contents: &RequestContents) {
        if contents.batches.is_empty() {
            self.partitions.change_all(Selection::Active, |_| {});
        }
    }

    fn throttle(&mut self, time: Duration) {
        if !time.is_zero() {
            self.cx.measure(Measurement::Throttled(self.node, time));
            let until = self.broker.connection.throttle(&self.cx.net, time);
            self.cx.outbox.health.push(HealthReport::Throttled(self.node, until));
        }
    }

    fn on_lost(&mut self, contents: &RequestContents, error: &Error) {
        for &(tp, id) in &contents.batches {
            self.partitions.change(tp).on_lost(self.cx, id, error);
        }
    }

    /// The broker's partitions may have moved. With acks=0, hanging up is its only way to say so.
    fn on_down(&mut self, source: &mut impl BatchSource, error: Error) {
        let Self { cx, partitions, node, broker } = self;
        cx.measure(Measurement::RequestFailed(*node, error.kind()));
        // By the second attempt, a look-up has had its chance to name another leader.
        let gives_up = cx.is_exiting && broker.connection.has_failed_to_connect(2);
        cx.outbox.health.push(HealthReport::Down(*node));
        let is_news = !broker.connection.has_failed_to_connect(1);
        let mut led = partitions.select(if is_news { Selection::All } else { Selection::Active });
        led.retain(|tp| partitions.get(*tp).is_some_and(|partition| partition.leader() == *node));
        for tp in led {
            let partition = partitions.change(tp);
            cx.refresh_metadata(tp.topic, partition.unsettled() > 0);
            partition.log_check = None;
            if gives_up {
                partition.fail_unsent(cx, source, &unreachable_at_exit(Some(error.clone())));
            }
        }
        (broker.trusts_look_ups_from, broker.just_failed) = (cx.net.now, Some(error));
        broker.limit.on_down(cx.net.now);
    }
}
