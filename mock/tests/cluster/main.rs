//! The mock's own tests.

mod bad_input;
mod conformance;
mod faults;
mod login;
mod network;
mod overlap;
mod pacing;
mod server;
mod storage;
#[cfg(feature = "tls")]
mod tls;
mod topology;
mod transactions;
mod world;

use conformance::Broker;
use kring_mock::Cluster;

macro_rules! conforms {
    ($module:ident: $($case:ident),+) => {$(
        #[test]
        fn $case() {
            for level in [1, 2] {
                let cluster = Cluster::builder().transaction_version(level).start().unwrap();
                Broker::examine(&cluster.bootstrap_servers(), level == 2, conformance::$module::$case);
            }
        }
    )+};
}

conformance::for_each_case!(conforms);
