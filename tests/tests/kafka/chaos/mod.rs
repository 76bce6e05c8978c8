//! Threaded and local producers, idempotent and transactional, on three brokers that are killed,
//! paused and cut off.
//!
//! A stalled machine adds faults of its own. So each record is judged by the result that was
//! reported for it, and progress is demanded only once a fault is healed.

mod faults;
mod ledger;
mod load;
mod producers;
mod service;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::thread;
use std::time::{Duration, Instant};

use kring::{Compression, Io};
use kring_tests::kafka::{Cluster, ClusterBuilder};

use faults::{Fault, FaultInjector};
use load::Load;
use producers::Driver;

struct Plan {
    /// Records that each load sends between pauses of 10 ms.
    burst: usize,
    least_faults: usize,
    least_records: usize,
}

/// Gives the errors that the producers reported.
fn run(cluster: ClusterBuilder, plan: &Plan) -> Vec<String> {
    // Leaders soon move back to a broker that has returned.
    let cluster = cluster.property("leader.imbalance.check.interval.seconds", "5");
    let cluster = cluster.three_brokers().quick_failover().start();
    let config = cluster.config().bootstrap(cluster.proxy().bootstrap()).batch_size(4096);
    // Short enough to give up on a paused broker. Hitting them only makes the producer try again.
    let brief = Duration::from_secs(3);
    let config = config.request_timeout(brief).connect_timeout(brief).metadata_max_age(brief);
    let other = config.clone().io(Io::Epoll).compression(Compression::Lz4).explicit_add(false);
    let (sharded, other_sharded) = (config.clone().shards(2), other.clone().shards(2));
    let on_ring = config.io(Io::Uring);
    // Whether it is transactional, who does its I/O, and its settings.
    let loads = [
        (false, Driver::Shards, &sharded),
        (false, Driver::Shards, &other_sharded),
        (true, Driver::Shards, &sharded),
        (true, Driver::Shards, &other_sharded),
        (false, Driver::Polls, &on_ring),
        (false, Driver::Polls, &other),
        (true, Driver::Polls, &on_ring),
        (false, Driver::Task, &on_ring),
        (true, Driver::Task, &other),
    ];
    let loads = loads.map(|(transactional, driver, config)| {
        Load::new(&cluster, (transactional, driver), plan.burst, config.clone())
    });

    thread::scope(|scope| {
        let runs = loads.each_ref().map(|load| scope.spawn(|| load.run(&cluster)));
        let injected = catch_unwind(AssertUnwindSafe(|| inject_faults(&cluster, &loads, plan)));
        loads.iter().for_each(Load::stop);
        injected.unwrap_or_else(|panic| resume_unwind(panic));
        runs.into_iter().flat_map(|run| run.join().unwrap()).collect()
    })
}

fn inject_faults(cluster: &Cluster, loads: &[Load], plan: &Plan) {
    let (mut injector, start) = (FaultInjector::new(cluster, loads), Instant::now());
    for (count, fault) in (1..).zip(Fault::ALL.into_iter().cycle()) {
        injector.inject(fault);
        let written: usize = loads.iter().map(Load::written).sum();
        println!("{:.0?}: fault {count}, {fault:?}; {written} records written", start.elapsed());
        if count >= plan.least_faults && written >= plan.least_records {
            return;
        }
    }
}

#[test]
#[ignore = "needs Kafka: run scripts/test kafka"]
fn every_result_is_true_through_each_kind_of_fault() {
    run(Cluster::builder(), &Plan { burst: 5, least_faults: Fault::ALL.len(), least_records: 0 });
}

mod long {
    use kring_tests::kafka::Version;

    use super::*;

    /// These have the machine to themselves, so every record must get through as well.
    fn nothing_is_lost(version: Version) {
        let plan = Plan { burst: 100, least_faults: 30, least_records: 5_000_000 };
        assert_eq!(run(Cluster::builder().version(version), &plan), [""; 0]);
    }

    #[test]
    #[ignore = "needs Kafka and minutes: run scripts/chaos"]
    fn nothing_is_lost_on_4_4() {
        nothing_is_lost(Version::V4_4);
    }

    #[test]
    #[ignore = "needs Kafka and minutes: run scripts/chaos 3.9"]
    fn nothing_is_lost_on_3_9() {
        nothing_is_lost(Version::V3_9);
    }
}
