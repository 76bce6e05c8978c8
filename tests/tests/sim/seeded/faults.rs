//! Starts each kind of fault, and undoes it.

use std::time::Duration;

use kring_mock::{Api, Effect, Fault, Resource};

use super::fault_kinds::FaultKind;
use super::plan::{ID, LONG_TRANSACTION, Mode, TOPICS};
use super::run::{RareCase, Run};

const COORDINATED: [Api; 5] = [
    Api::InitProducerId,
    Api::AddPartitionsToTxn,
    Api::AddOffsetsToTxn,
    Api::TxnOffsetCommit,
    Api::EndTxn,
];

impl Run {
    /// Starts a fault or two, now or within the next few round trips. Each ends by itself.
    pub fn start_faults(&self) {
        if self.plan.is_fault_free() || self.is_healed.get() {
            return;
        }
        for _ in 0..self.random.in_range(1..3) {
            let (run, kind) = (self.clone(), self.random.pick(&self.plan.faults));
            self.active_faults.borrow_mut().push(self.sim.spawn(async move {
                run.sim.sleep(run.random.span(run.plan.delays.network * 12)).await;
                run.run_fault(kind).await;
            }));
        }
    }

    pub async fn heal(&self) {
        self.is_healed.set(true);
        for fault in self.active_faults.take() {
            fault.await;
        }
        tracing::info!("healed");
        self.sim.clear_faults();
    }

    /// Whether the coordinator may time a transaction out, where the protocol has no way back.
    pub fn may_time_out_for_good(&self) -> bool {
        self.plan.transaction_timeout < LONG_TRANSACTION && self.is_timeout_fatal()
    }

    /// Under V2 it is so only at the last epoch, when the coordinator moves to a new producer id.
    fn is_timeout_fatal(&self) -> bool {
        self.may_be_v1() || self.plan.first_epoch > 0
    }

    fn may_be_v1(&self) -> bool {
        self.plan.transaction_version < 2 || self.plan.faults.contains(&FaultKind::SwitchProtocol)
    }

    fn allow_fatal_if(&self, condition: bool) {
        self.may_be_fatal.set(self.may_be_fatal.get() || condition);
    }

    fn time_out_transaction(&self) {
        if self.sim.time_out_transaction(ID) {
            self.sim.suspend(self.plan.transaction_timeout);
            self.causes.borrow_mut().timed_out = true;
            self.allow_fatal_if(self.is_timeout_fatal());
        }
    }

    async fn run_fault(&self, kind: FaultKind) {
        let (sim, random, plan) = (&self.sim, &self.random, &self.plan);
        let broker = random.in_range(0..plan.brokers) as i32;
        let which = random.pick(&[0, 0, 1]);
        let (topic, partition) = (TOPICS[which], random.in_range(0..plan.partitions[which]));
        let span = random.span(plan.delivery_timeout * 3);
        let a_while = sim.sleep(span);
        tracing::info!(?kind, broker, topic, partition, ?span, "FAULT");
        let inject = |api, effect| {
            let fault =
                Fault::new(api, effect).skip(random.pick(&[0, 0, 1, 3])).release_after(span);
            let fault = fault.times(random.pick(&[1, 1, 1, 2, 6]));
            let is_narrow = api == Api::Produce && random.one_in(2);
            let fault = if is_narrow { fault.topic(topic).partition(partition) } else { fault };
            tracing::info!(?fault, "FAULT");
            sim.inject(fault);
        };
        // The second topic may not have been created yet.
        if sim.partitions(topic).is_err() {
            return;
        }
        match kind {
            FaultKind::RetriableProduce if random.one_in(2) => {
                inject(
                    Api::Produce,
                    Effect::Error(random.pick(&[3, 5, 6, 7, 8, 19, 19, 19, 56, 89])),
                );
            }
            FaultKind::RetriableProduce => {
                inject(Api::Produce, Effect::RunThenError(random.pick(&[6, 7, 20, 56])));
            }
            FaultKind::RefusedProduce => {
                let code = random.pick(&[-1, -1, -1, -1, 2, 10, 18, 45, 45, 47, 59, 87]);
                self.causes.borrow_mut().codes.insert(code);
                let has_run = code == -1 && !random.one_in(4);
                inject(
                    Api::Produce,
                    if has_run { Effect::RunThenError(code) } else { Effect::Error(code) },
                );
            }
            FaultKind::ProducerForgotten => {
                let code = random.pick(&[45, 59]);
                self.causes.borrow_mut().codes.insert(code);
                for effect in [Effect::DropReply, Effect::Error(code)] {
                    sim.inject(Fault::new(Api::Produce, effect).topic(topic).partition(partition));
                }
            }
            FaultKind::Lost(api) => {
                use Effect::*;
                let effect =
                    random.pick(&[Close, DropReply, HoldReply, HoldRequest, RunAfterClose]);
                // A coordinator cannot tell these, once they are late, from a successor's requests.
                let opens = matches!(api, Api::AddPartitionsToTxn | Api::AddOffsetsToTxn);
                let fences = api == Api::InitProducerId || opens && self.may_be_v1();
                self.allow_fatal_if(fences && matches!(effect, HoldRequest | RunAfterClose));
                inject(api, effect);
            }
            FaultKind::Outage(api) => {
                let code = if api == Api::Metadata { 5 } else { 7 };
                let effects = [Effect::Close, Effect::DropReply, Effect::Error(code)];
                sim.inject(Fault::new(api, random.pick(&effects)).always());
                sim.sleep(plan.delivery_timeout * random.in_range(0..3) + span).await;
                if api == Api::EndTxn && random.one_in(2) {
                    self.time_out_transaction();
                }
                sim.clear_faults();
            }
            FaultKind::Rebootstrap if !plan.is_old() => inject(Api::Metadata, Effect::Error(129)),
            FaultKind::Quota => {
                sim.set_quota(u64::from(plan.largest_value) * 20).unwrap();
                a_while.await;
                sim.set_quota(None).unwrap();
            }
            FaultKind::LookUpRefused => match random.in_range(0..3) {
                0 => inject(Api::Metadata, Effect::Error(random.pick(&[3, 5]))),
                1 => inject(Api::FindCoordinator, Effect::Error(15)),
                _ => inject(Api::InitProducerId, Effect::Error(14)),
            },
            // The partition may be gone at any time.
            FaultKind::MoveLeader => _ = sim.move_leader(topic, partition, broker),
            FaultKind::NoLeader => {
                _ = sim.move_leader(topic, partition, None);
                a_while.await;
                _ = sim.move_leader(topic, partition, broker);
            }
            FaultKind::Disconnect => sim.disconnect_broker(broker).unwrap(),
            FaultKind::StopBroker | FaultKind::CrashBroker => {
                let is_noticed = kind == FaultKind::StopBroker;
                if is_noticed { sim.stop_broker(broker) } else { sim.crash_broker(broker) }
                    .unwrap();
                a_while.await;
                sim.start_broker(broker).unwrap();
            }
            // Broker 0 stays where it is, or no address that a producer knows might be left.
            FaultKind::NewAddress if broker > 0 => sim.start_broker_on_new_port(broker).unwrap(),
            FaultKind::Silence => {
                sim.silence(broker);
                a_while.await;
                sim.unsilence(broker);
            }
            FaultKind::Pause => sim.pause_broker(broker, span).unwrap(),
            FaultKind::Slow => {
                sim.set_broker_delay(broker, random.span(plan.request_timeout * 2)).unwrap();
                a_while.await;
                sim.set_broker_delay(broker, Duration::ZERO).unwrap();
            }
            FaultKind::Throttle => {
                let api = random.pick(&[Api::Produce, Api::Produce, Api::Metadata, Api::EndTxn]);
                inject(api, Effect::Throttle(span.min(Duration::from_secs(2))));
            }
            FaultKind::SmallMessages => {
                let limit = |bytes: u32| {
                    _ = sim.set_topic_config(topic, "max.message.bytes", &bytes.to_string())
                };
                let bytes = 70 + random.in_range(0..plan.largest_value * 3);
                {
                    let smallest = &mut self.causes.borrow_mut().smallest_limit;
                    let smallest = smallest.entry(topic).or_insert(usize::MAX);
                    *smallest = (*smallest).min(bytes as usize);
                }
                limit(bytes);
                a_while.await;
                limit(if which == 0 { plan.message_limit() } else { 1 << 20 });
            }
            FaultKind::DenyTopic => {
                self.causes.borrow_mut().denied.insert(topic);
                sim.deny(Resource::Topic(topic));
                a_while.await;
                sim.allow(Resource::Topic(topic));
            }
            FaultKind::AddPartitions => sim.add_partitions(topic, 1).unwrap(),
            FaultKind::RecreateTopic => self.recreate(which, span).await,
            FaultKind::Rebuild
                if plan.mode == Mode::Idempotent && !self.admitted.borrow().is_empty() =>
            {
                self.rebuild().await;
            }
            FaultKind::Restart => {
                inject(
                    Api::Produce,
                    random.pick(&[Effect::DropReply, Effect::DropReply, Effect::Close]),
                );
                sim.sleep(random.span(Duration::from_millis(100))).await;
                sim.restart_brokers();
            }
            FaultKind::NarrowLink => {
                sim.limit_writes(17_000 + random.in_range(0..40_000) as usize);
                a_while.await;
                sim.limit_writes(usize::MAX);
            }
            FaultKind::StallShard if sim.producers() > 0 => {
                self.stalled.set(self.stalled.get() + span);
                let is_long = span > plan.request_timeout;
                self.reach(RareCase::PolledLate, plan.local.is_some() && is_long);
                sim.stall(sim.producers() - 1, random.in_range(0..plan.shards) as usize, span);
            }
            FaultKind::StepWallClock => {
                let seconds = 1_800_000_000 + u64::from(random.in_range(0..7200)) - 3600;
                sim.set_wall_origin(Duration::from_secs(seconds));
            }
            FaultKind::CoordinatorRefuses => {
                let api = random.pick(&COORDINATED);
                let effect = match random.in_range(0..12) {
                    0..6 => Effect::Error(random.pick(&[14, 15, 16, 51])),
                    6..11 => Effect::RunThenError(random.pick(&[7, 15, 16])),
                    _ => random.pick(&[Effect::Error(-1), Effect::RunThenError(-1)]),
                };
                self.allow_fatal_if(matches!(effect, Effect::Error(-1) | Effect::RunThenError(-1)));
                inject(api, effect);
            }
            FaultKind::MoveCoordinator if random.one_in(3) => {
                sim.move_group_coordinator(broker).unwrap()
            }
            FaultKind::MoveCoordinator => sim.move_transaction_coordinator(broker).unwrap(),
            FaultKind::SlowMarkers => {
                sim.set_marker_delay(span.min(Duration::from_secs(2)));
                a_while.await;
                sim.set_marker_delay(Duration::ZERO);
            }
            FaultKind::SwitchProtocol if !plan.is_old() => {
                sim.set_transaction_version(random.in_range(1..3) as i16).unwrap();
                sim.disconnect_broker(broker).unwrap();
            }
            FaultKind::TimeOutTransaction => self.time_out_transaction(),
            FaultKind::ExpireId => self.allow_fatal_if(sim.expire_transactional_id(ID)),
            FaultKind::Successor => self.take_over().await,
            FaultKind::NewAddress
            | FaultKind::Rebootstrap
            | FaultKind::StallShard
            | FaultKind::SwitchProtocol
            | FaultKind::Rebuild => {}
        }
    }

    /// A successor 40 ms from the brokers. Whatever the old instance does, its `connect` succeeds.
    async fn take_over(&self) {
        let (sim, timeout) = (&self.sim, Duration::from_secs(60));
        self.allow_fatal_if(true);
        self.successors.set(self.successors.get() + 1);
        let config = self.plan.config(sim).transaction_timeout(LONG_TRANSACTION);
        let config = config
            .delivery_timeout(timeout)
            .request_timeout(timeout / 10)
            .connect_timeout(timeout / 10);
        let (number, connecting) = (sim.producers(), sim.connect_transactional(config, ID));
        sim.set_distance(number, Duration::from_millis(20));
        let fenced = self.transactions.borrow().last().map_or(0, |last| last.producer + 1);
        match connecting.await {
            Ok(_) => self.fenced_before.set(self.fenced_before.get().max(fenced)),
            Err(error) => {
                assert!(!self.plan.has_only(FaultKind::Successor), "the successor failed: {error}")
            }
        }
        self.successors.set(self.successors.get() - 1);
    }
}
