//! A local producer that is dropped in the middle of its I/O leaves nothing behind.

use std::net::SocketAddr;
use std::pin::pin;
use std::task::Waker;
use std::{env, fs};

use kring::internal::with_resolver;
use kring::{Config, Io, Record};
use kring_mock::Cluster;

use crate::allocator::measure;
use crate::fixture::{LONG, TOPIC, config, poll_once};
use crate::hosts::{ASYNC, BackEnd, Host, on_threads};
use crate::own_process::{descriptors, in_own_process, kring_threads, threads};
use crate::quarantine::find_write_after_free;
use crate::support::{DeadPort, wait_until};

#[derive(Clone, Copy)]
enum AtTheDrop {
    ReceivesStand,
    SendIsUnsubmitted,
    SendIsSubmitted,
    SendIsBlocked,
    ReplyHasCome,
    BrokerIsDialled,
    BootstrapIsUnderWay,
}

const MOMENTS: [AtTheDrop; 7] = {
    use AtTheDrop::*;
    [
        ReceivesStand,
        SendIsUnsubmitted,
        SendIsSubmitted,
        SendIsBlocked,
        ReplyHasCome,
        BrokerIsDialled,
        BootstrapIsUnderWay,
    ]
};

struct Scene {
    cluster: Cluster,
    config: Config,
    /// Its brokers have a name, for which the second has only a silent address.
    named_cluster: Cluster,
    named_config: Config,
    silent: DeadPort,
}

impl Scene {
    fn new(io: Io) -> Self {
        let builder = Cluster::builder().brokers(2).topic(TOPIC, 2).retention_bytes(0);
        let cluster = builder.clone().start().unwrap();
        let named_cluster = builder.advertised_host("broker.test").start().unwrap();
        let (silent, first) = (DeadPort::silent(), named_cluster.address(0).unwrap());
        let nowhere = silent.address;
        let named_config = with_resolver(config(&first, io), move |address| {
            let real = SocketAddr::from(([127, 0, 0, 1], address.port));
            Ok(vec![if address.to_string() == first { real } else { nowhere }])
        });
        let config = config(cluster.bootstrap_servers(), io).send_buffer(4 << 10);
        Self { cluster, config, named_cluster, named_config, silent }
    }

    async fn connect_and_drop(&self, host: Host, moment: AtTheDrop) {
        let config = match moment {
            AtTheDrop::BootstrapIsUnderWay if ASYNC.contains(&host) => {
                let config = self.config.clone().bootstrap(self.silent.address.to_string());
                let mut connecting = pin!(host.connect(config));
                assert!(poll_once(&mut connecting, Waker::noop()).is_pending());
                return tokio::task::yield_now().await;
            }
            AtTheDrop::BrokerIsDialled | AtTheDrop::BootstrapIsUnderWay => &self.named_config,
            _ => &self.config,
        };
        let mut producer = host.connect(config.clone()).await.unwrap();
        let topic = producer.topic(TOPIC);
        let to = |partition| Record::to(&topic).partition(partition);
        if let AtTheDrop::BrokerIsDialled | AtTheDrop::BootstrapIsUnderWay = moment {
            producer.try_send(to(1)).unwrap();
        }
        producer.wait(producer.try_send(to(0)).unwrap()).await.unwrap();
        let records = self.cluster.counters().records;
        match moment {
            AtTheDrop::SendIsUnsubmitted => return producer.try_send(to(0)).map(drop).unwrap(),
            AtTheDrop::SendIsBlocked => drop(producer.send(to(0).value(&[0; 200_000]), LONG).await),
            AtTheDrop::SendIsSubmitted | AtTheDrop::ReplyHasCome => drop(producer.try_send(to(0))),
            _ => {}
        }
        producer.step().await;
        if let AtTheDrop::ReplyHasCome = moment {
            wait_until("it has arrived", || self.cluster.counters().records > records);
        }
    }

    fn run(&self, count: usize) {
        for (host, share) in [(Host::Wait, 2), (Host::LocalSet, 4), (Host::TokioUring, 4)] {
            host.run(async {
                for moment in MOMENTS.into_iter().cycle().take(count / share) {
                    self.connect_and_drop(host, moment).await;
                }
            });
        }
        wait_until("the helper threads are gone", || kring_threads().is_empty());
        for cluster in [&self.cluster, &self.named_cluster] {
            wait_until("the mock has hung up", || cluster.counters().open_connections == 0);
        }
    }
}

/// Those of rings, and all.
fn mappings() -> (usize, usize) {
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    (maps.matches("io_uring").count(), maps.lines().count())
}

#[test]
fn a_thousand_drops_on_a_ring_leave_nothing_behind() {
    drop_a_thousand(BackEnd::Ring);
}

#[test]
fn a_thousand_drops_on_a_plain_ring_leave_nothing_behind() {
    drop_a_thousand(BackEnd::PlainRing);
}

#[test]
fn a_thousand_drops_on_epoll_leave_nothing_behind() {
    drop_a_thousand(BackEnd::Epoll);
}

/// No descriptor, thread, mapping or heap block, and no operation that writes to a freed block.
fn drop_a_thousand(back_end: BackEnd) {
    in_own_process([back_end], |back_end| {
        on_threads([back_end], |back_end| {
            let scene = Scene::new(back_end.enter());
            scene.run(4 * MOMENTS.len());
            let before = (descriptors(), threads(), mappings().1);

            let usage = measure(|| match env::var_os("KRING_TEST_SANITIZED") {
                Some(_) => scene.run(1000),
                None => assert_eq!(find_write_after_free(|| scene.run(1000)), None),
            });
            println!("{usage:?}, and {:?} mappings after {}", mappings(), before.2);
            assert!(usage.bytes_kept < 1000, "less than a byte for each producer");
            wait_until("the descriptors are closed", || descriptors() <= before.0);
            wait_until("the threads are gone", || threads() <= before.1);
            // The allocator keeps some arenas and stacks. One for each drop of a kind would be 140.
            assert!(matches!(mappings(), (0, all) if all < before.2 + 100));
        });
    });
}
