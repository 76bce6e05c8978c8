//! Faults in a cluster of three, one broker at a time.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::thread::sleep;
use std::time::{Duration, Instant};

use kring::Producer;
use kring_engine::protocol::ApiKey;
use kring_tests::kafka::{Cluster, Verdict, eventually};

use super::load::Load;

/// The longest that a broker stays away. A failover takes a little over 3 seconds.
const OUTAGE: Duration = Duration::from_secs(8);

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    KillLeader,
    KillCoordinator,
    PauseLeader,
    PauseCoordinator,
    RestartAll,
    CutConnections,
    AddPartitions,
}

impl Fault {
    pub const ALL: [Self; 7] = [
        Self::KillLeader,
        Self::CutConnections,
        Self::KillCoordinator,
        Self::AddPartitions,
        Self::PauseLeader,
        Self::PauseCoordinator,
        Self::RestartAll,
    ];
}

pub struct FaultInjector<'a> {
    cluster: &'a Cluster,
    loads: &'a [Load],
    random: fastrand::Rng,
    partitions: u32,
}

impl<'a> FaultInjector<'a> {
    pub fn new(cluster: &'a Cluster, loads: &'a [Load]) -> Self {
        let injector = Self { cluster, loads, random: fastrand::Rng::with_seed(1), partitions: 6 };
        injector.await_recovery();
        injector
    }

    /// Injects the fault, undoes it, and demands that every load goes on.
    pub fn inject(&mut self, fault: Fault) {
        let cluster = self.cluster;
        match fault {
            Fault::KillLeader => {
                let leader = self.leader();
                self.outage(leader, Cluster::kill, Cluster::restart);
            }
            Fault::KillCoordinator => {
                let coordinator = self.coordinator();
                self.outage(coordinator, Cluster::kill, Cluster::restart);
            }
            Fault::PauseLeader => {
                let leader = self.leader();
                self.outage(leader, Cluster::pause, Cluster::resume);
            }
            Fault::PauseCoordinator => {
                let coordinator = self.coordinator();
                self.outage(coordinator, Cluster::pause, Cluster::resume);
            }
            Fault::RestartAll => {
                for broker in 0..3 {
                    cluster.java().await_in_sync();
                    cluster.restart(broker);
                }
            }
            Fault::CutConnections => self.cut_connections(),
            Fault::AddPartitions => self.add_partitions(),
        }
        self.await_recovery();
    }

    fn leader(&mut self) -> i32 {
        let observer = Producer::connect(self.cluster.config()).wait().unwrap();
        let topic = observer.topic(&self.loads[0].name).unwrap();
        topic.ready().wait().unwrap();
        eventually("a leader", || topic.leader(self.random.u32(..self.partitions)))
    }

    fn coordinator(&mut self) -> i32 {
        let loads: Vec<_> = self.loads.iter().filter(|load| load.transactional).collect();
        self.cluster.java().transaction(&self.random.choice(loads).unwrap().name).coordinator
    }

    /// Ends early if the loads get going without the broker, which a slow machine need not manage.
    fn outage(&self, broker: i32, fail: fn(&Cluster, i32), heal: fn(&Cluster, i32)) {
        fail(self.cluster, broker);
        let start = Instant::now();
        // Lets the results of earlier requests come in, so that they are not taken for progress.
        sleep(Duration::from_secs(1));
        let progressed = self.progress();
        while !progressed() && start.elapsed() < OUTAGE {
            sleep(Duration::from_millis(50));
        }
        println!("  {:.1?} without broker {broker}; went on: {}", start.elapsed(), progressed());
        heal(self.cluster, broker);
    }

    fn cut_connections(&mut self) {
        let cuts = self.loads.iter().map(|load| {
            let (left, mut random) = (Arc::new(AtomicU32::new(12)), self.random.fork());
            let counter = left.clone();
            self.cluster.proxy().intercept(&load.name, move |request| {
                let spared = request.api_key() == ApiKey::ApiVersions as i16 || random.u8(..4) > 0;
                if spared || counter.load(Relaxed) == 0 {
                    return Verdict::Pass;
                }
                counter.fetch_sub(1, Relaxed);
                random.choice([Verdict::Truncate, Verdict::LoseReply]).unwrap()
            });
            left
        });
        for left in cuts.collect::<Vec<_>>() {
            eventually("connections to be cut", || (left.load(Relaxed) == 0).then_some(()));
        }
    }

    fn add_partitions(&mut self) {
        self.partitions += 1;
        for load in self.loads {
            self.cluster.java().grow_topic(&load.name, self.partitions);
        }
        let reached = || self.loads.iter().all(|load| load.has_reached(self.partitions - 1));
        eventually("records in the new partitions", || reached().then_some(()));
    }

    fn await_recovery(&self) {
        self.cluster.java().await_in_sync();
        let progressed = self.progress();
        eventually("every load to go on", || progressed().then_some(()));
    }

    /// Tells whether every load has written more than it has now.
    fn progress(&self) -> impl Fn() -> bool {
        let before: Vec<_> = self.loads.iter().map(|load| (load, load.written())).collect();
        move || before.iter().all(|(load, written)| load.written() > *written)
    }
}
