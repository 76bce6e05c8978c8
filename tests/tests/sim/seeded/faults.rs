//! What goes wrong: only things that a real cluster, network or host can do.

use std::time::Duration;

use kring_mock::{Api, Effect, Fault, Resource};

use super::plan::{LONG_TRANSACTION, TOPICS};
use super::run::{Log, Run};
use super::transactional::ID;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    RetriableProduce,
    RefusedProduce,
    /// A batch is written unanswered, and the broker has forgotten its producer by the retry.
    Forgotten,
    /// A request of this kind, or its reply, is lost or late.
    Lost(Api),
    /// Every request of this kind meets the same fault, for a while.
    Outage(Api),
    LookUpRefused,
    MoveLeader,
    NoLeader,
    Disconnect,
    StopBroker,
    CrashBroker,
    NewAddress,
    Silence,
    Pause,
    Slow,
    Throttle,
    Quota,
    FreshStart,
    SmallMessages,
    DenyTopic,
    AddPartitions,
    RecreateTopic,
    StallShard,
    StepWallClock,
    CoordinatorRefuses,
    MoveCoordinator,
    SlowMarkers,
    SwitchProtocol,
    TimeOutTransaction,
    ExpireId,
    Rival,
}

impl Kind {
    /// Those that reach the most are listed more than once.
    #[rustfmt::skip]
    pub const ALWAYS: &[Self] = {
        use Kind::*;
        &[
            RetriableProduce, RetriableProduce, RetriableProduce, RefusedProduce, RefusedProduce,
            Forgotten, Lost(Api::Produce), Lost(Api::Produce), Lost(Api::Produce),
            Lost(Api::Metadata), Lost(Api::ApiVersions), Lost(Api::InitProducerId),
            Outage(Api::Produce), Outage(Api::Metadata), LookUpRefused, MoveLeader, MoveLeader,
            NoLeader, Disconnect, StopBroker, CrashBroker, NewAddress, Silence, Pause, Slow,
            Throttle, Quota, FreshStart, SmallMessages, SmallMessages, DenyTopic, AddPartitions,
            RecreateTopic, StallShard, StepWallClock,
        ]
    };

    #[rustfmt::skip]
    pub const WITH_TRANSACTIONS: &[Self] = {
        use Kind::*;
        &[
            Lost(Api::FindCoordinator), Lost(Api::AddPartitionsToTxn), Lost(Api::AddOffsetsToTxn),
            Lost(Api::TxnOffsetCommit), Lost(Api::EndTxn), Lost(Api::EndTxn),
            Outage(Api::AddPartitionsToTxn), Outage(Api::TxnOffsetCommit), Outage(Api::EndTxn),
            Outage(Api::EndTxn), Outage(Api::EndTxn), CoordinatorRefuses, CoordinatorRefuses,
            MoveCoordinator, SlowMarkers, SwitchProtocol, TimeOutTransaction, ExpireId, Rival,
        ]
    };
}

const COORDINATED: [Api; 5] = [
    Api::InitProducerId,
    Api::AddPartitionsToTxn,
    Api::AddOffsetsToTxn,
    Api::TxnOffsetCommit,
    Api::EndTxn,
];

impl Run {
    /// Starts a fault or two, now or within the next few round trips. Each ends by itself.
    pub fn tempt_fate(&self) {
        if self.plan.is_calm() || self.is_healed.get() {
            return;
        }
        for _ in 0..self.dice.roll(1..3) {
            let (run, kind) = (self.clone(), self.dice.pick(&self.plan.faults));
            self.strikes.borrow_mut().push(self.sim.spawn(async move {
                run.sim.sleep(run.dice.span(run.plan.pace.network * 12)).await;
                run.strike(kind).await;
            }));
        }
    }

    pub async fn heal(&self) {
        self.is_healed.set(true);
        for strike in self.strikes.take() {
            strike.await;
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
        self.plan.transaction_version < 2 || self.plan.faults.contains(&Kind::SwitchProtocol)
    }

    fn endanger(&self, is_lethal: bool) {
        self.may_die.set(self.may_die.get() || is_lethal);
    }

    fn time_out_transaction(&self) {
        self.endanger(self.sim.time_out_transaction(ID) && self.is_timeout_fatal());
    }

    async fn strike(&self, kind: Kind) {
        let (sim, dice, plan) = (&self.sim, &self.dice, &self.plan);
        let broker = dice.roll(0..plan.brokers) as i32;
        let which = dice.pick(&[0, 0, 1]);
        let (topic, partition) = (TOPICS[which], dice.roll(0..plan.partitions[which]));
        let span = dice.span(plan.delivery_timeout * 3);
        let a_while = sim.sleep(span);
        tracing::info!(?kind, broker, topic, partition, ?span, "FAULT");
        let inject = |api, effect| {
            let fault = Fault::new(api, effect).skip(dice.pick(&[0, 0, 1, 3])).release_after(span);
            let fault = fault.times(dice.pick(&[1, 1, 1, 2, 6]));
            let is_narrow = api == Api::Produce && dice.one_in(2);
            let fault = if is_narrow { fault.topic(topic).partition(partition) } else { fault };
            tracing::info!(?fault, "FAULT");
            sim.inject(fault);
        };
        // The second topic may not have been created yet.
        if sim.partitions(topic).is_err() {
            return;
        }
        match kind {
            Kind::RetriableProduce if dice.one_in(2) => {
                inject(Api::Produce, Effect::Error(dice.pick(&[3, 5, 6, 7, 19, 19, 19, 56])));
            }
            Kind::RetriableProduce => {
                inject(Api::Produce, Effect::RunThenError(dice.pick(&[6, 7, 20, 56])));
            }
            Kind::RefusedProduce => {
                let refusal = Effect::Error(dice.pick(&[-1, 2, 10, 45, 45, 47, 59, 87]));
                inject(Api::Produce, dice.pick(&[refusal, refusal, Effect::RunThenError(-1)]));
            }
            Kind::Forgotten => {
                for effect in [Effect::DropReply, Effect::Error(dice.pick(&[45, 59]))] {
                    sim.inject(Fault::new(Api::Produce, effect).topic(topic).partition(partition));
                }
            }
            Kind::Lost(api) => {
                use Effect::*;
                let effect = dice.pick(&[Close, DropReply, HoldReply, HoldRequest, RunAfterClose]);
                // A coordinator cannot tell these, once they are late, from a rival's requests.
                let opens = matches!(api, Api::AddPartitionsToTxn | Api::AddOffsetsToTxn);
                let fences = api == Api::InitProducerId || opens && self.may_be_v1();
                self.endanger(fences && matches!(effect, HoldRequest | RunAfterClose));
                inject(api, effect);
            }
            Kind::Outage(api) => {
                let code = if api == Api::Metadata { 5 } else { 7 };
                let effects = [Effect::Close, Effect::DropReply, Effect::Error(code)];
                sim.inject(Fault::new(api, dice.pick(&effects)).always());
                sim.sleep(plan.delivery_timeout * dice.roll(0..3) + span).await;
                if api == Api::EndTxn && dice.one_in(2) {
                    self.time_out_transaction();
                }
                sim.clear_faults();
            }
            Kind::FreshStart if !plan.is_old => inject(Api::Metadata, Effect::Error(129)),
            Kind::Quota => {
                sim.set_quota(u64::from(plan.largest_value) * 20).unwrap();
                a_while.await;
                sim.set_quota(None).unwrap();
            }
            Kind::LookUpRefused => match dice.roll(0..3) {
                0 => inject(Api::Metadata, Effect::Error(dice.pick(&[3, 5]))),
                1 => inject(Api::FindCoordinator, Effect::Error(15)),
                _ => inject(Api::InitProducerId, Effect::Error(14)),
            },
            Kind::MoveLeader => sim.move_leader(topic, partition, broker).unwrap(),
            Kind::NoLeader => {
                sim.move_leader(topic, partition, None).unwrap();
                a_while.await;
                sim.move_leader(topic, partition, broker).unwrap();
            }
            Kind::Disconnect => sim.disconnect_broker(broker).unwrap(),
            Kind::StopBroker | Kind::CrashBroker => {
                let is_noticed = kind == Kind::StopBroker;
                if is_noticed { sim.stop_broker(broker) } else { sim.crash_broker(broker) }
                    .unwrap();
                a_while.await;
                sim.start_broker(broker).unwrap();
            }
            // Broker 0 stays where it is, or no address that a producer knows might be left.
            Kind::NewAddress if broker > 0 => sim.start_broker_on_new_port(broker).unwrap(),
            Kind::Silence => {
                sim.silence(broker);
                a_while.await;
                sim.unsilence(broker);
            }
            Kind::Pause => sim.pause_broker(broker, span).unwrap(),
            Kind::Slow => {
                sim.set_broker_delay(broker, dice.span(plan.request_timeout * 2)).unwrap();
                a_while.await;
                sim.set_broker_delay(broker, Duration::ZERO).unwrap();
            }
            Kind::Throttle => {
                let api = dice.pick(&[Api::Produce, Api::Produce, Api::Metadata, Api::EndTxn]);
                inject(api, Effect::Throttle(span.min(Duration::from_secs(2))));
            }
            Kind::SmallMessages => {
                let limit = |bytes: u32| {
                    sim.set_topic_config(topic, "max.message.bytes", &bytes.to_string()).unwrap();
                };
                limit(70 + dice.roll(0..plan.largest_value * 3));
                a_while.await;
                limit(1 << 20);
            }
            Kind::DenyTopic => {
                sim.deny(Resource::Topic(topic));
                a_while.await;
                sim.allow(Resource::Topic(topic));
            }
            Kind::AddPartitions => sim.add_partitions(topic, 1).unwrap(),
            Kind::RecreateTopic => {
                self.deleted_logs.borrow_mut().extend(self.logs(topic, false));
                sim.delete_topic(topic).unwrap();
                sim.create_topic(topic, plan.partitions[which]).unwrap();
            }
            Kind::StallShard if sim.producers() > 0 => {
                self.stalled.set(self.stalled.get() + span);
                sim.stall(sim.producers() - 1, dice.roll(0..plan.shards) as usize, span);
            }
            Kind::StepWallClock => {
                let seconds = 1_800_000_000 + u64::from(dice.roll(0..7200)) - 3600;
                sim.set_wall_origin(Duration::from_secs(seconds));
            }
            Kind::CoordinatorRefuses => {
                let api = dice.pick(&COORDINATED);
                let effect = match dice.roll(0..12) {
                    0..6 => Effect::Error(dice.pick(&[14, 15, 16, 51])),
                    6..11 => Effect::RunThenError(dice.pick(&[7, 15, 16])),
                    _ => dice.pick(&[Effect::Error(-1), Effect::RunThenError(-1)]),
                };
                self.endanger(matches!(effect, Effect::Error(-1) | Effect::RunThenError(-1)));
                inject(api, effect);
            }
            Kind::MoveCoordinator if dice.one_in(3) => sim.move_group_coordinator(broker).unwrap(),
            Kind::MoveCoordinator => sim.move_transaction_coordinator(broker).unwrap(),
            Kind::SlowMarkers => {
                sim.set_marker_delay(span.min(Duration::from_secs(2)));
                a_while.await;
                sim.set_marker_delay(Duration::ZERO);
            }
            Kind::SwitchProtocol if !plan.is_old => {
                sim.set_transaction_version(dice.roll(1..3) as i16).unwrap();
                sim.disconnect_broker(broker).unwrap();
            }
            Kind::TimeOutTransaction => self.time_out_transaction(),
            Kind::ExpireId => self.endanger(sim.expire_transactional_id(ID)),
            Kind::Rival => {
                self.endanger(true);
                drop(sim.connect_transactional(plan.config(sim), ID).await);
            }
            Kind::NewAddress | Kind::FreshStart | Kind::StallShard | Kind::SwitchProtocol => {}
        }
    }

    /// What each partition of the topic holds now.
    pub fn logs(&self, topic: &'static str, committed_only: bool) -> Vec<Log> {
        let read = |partition| match committed_only {
            true => self.sim.committed_records(topic, partition),
            false => self.sim.records(topic, partition),
        };
        let log = |partition| Log { topic, partition, records: read(partition).unwrap() };
        (0..self.sim.partitions(topic).unwrap_or(0)).map(log).collect()
    }
}
