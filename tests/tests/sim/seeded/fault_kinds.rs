//! What can go wrong: only things that a real cluster, network or host can do.

use kring_mock::Api;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FaultKind {
    RetriableProduce,
    RefusedProduce,
    /// A batch is written unanswered, and the broker has forgotten its producer by the retry.
    ProducerForgotten,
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
    Rebootstrap,
    SmallMessages,
    DenyTopic,
    AddPartitions,
    RecreateTopic,
    Rebuild,
    /// A reply is lost, and then the brokers restart, and forget producers with old timestamps.
    Restart,
    /// The network loses large requests in silence.
    NarrowLink,
    StallShard,
    StepWallClock,
    CoordinatorRefuses,
    MoveCoordinator,
    SlowMarkers,
    SwitchProtocol,
    TimeOutTransaction,
    ExpireId,
    Successor,
}

impl FaultKind {
    /// Those that reach the most are listed more than once.
    #[rustfmt::skip]
    pub const ALWAYS: &[Self] = {
        use FaultKind::*;
        &[
            RetriableProduce, RetriableProduce, RetriableProduce, RefusedProduce, RefusedProduce,
            ProducerForgotten, Lost(Api::Produce), Lost(Api::Produce), Lost(Api::Produce),
            Lost(Api::DescribeProducers), Lost(Api::Metadata), Lost(Api::ApiVersions),
            Lost(Api::InitProducerId),
            Outage(Api::Produce), Outage(Api::Metadata), LookUpRefused, MoveLeader, MoveLeader,
            NoLeader, Disconnect, StopBroker, CrashBroker, NewAddress, Silence, Pause, Slow,
            Throttle, Quota, Rebootstrap, SmallMessages, SmallMessages, DenyTopic, AddPartitions,
            AddPartitions, RecreateTopic, RecreateTopic, Rebuild, Restart, Restart, NarrowLink,
            StallShard, StepWallClock,
        ]
    };

    #[rustfmt::skip]
    pub const WITH_TRANSACTIONS: &[Self] = {
        use FaultKind::*;
        &[
            Lost(Api::FindCoordinator), Lost(Api::AddPartitionsToTxn), Lost(Api::AddOffsetsToTxn),
            Lost(Api::TxnOffsetCommit), Lost(Api::EndTxn), Lost(Api::EndTxn),
            Outage(Api::AddPartitionsToTxn), Outage(Api::TxnOffsetCommit), Outage(Api::EndTxn),
            Outage(Api::EndTxn), Outage(Api::EndTxn), CoordinatorRefuses, CoordinatorRefuses,
            MoveCoordinator, SlowMarkers, SwitchProtocol, TimeOutTransaction, ExpireId, Successor,
            Successor, Successor,
        ]
    };
}
