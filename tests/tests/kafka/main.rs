//! Tests against real Apache Kafka. They are one binary, so that they share their clusters.

/// Runs each of the named `fn(&Cluster)` as a test on each of the named shared clusters.
macro_rules! test_on {
    ($clusters:tt: $($test:ident),+ $(,)?) => { $(test_on!(@one $test $clusters);)+ };
    (@one $test:ident [$($cluster:ident),+]) => {
        mod $test {$(
            #[test]
            #[ignore = "needs Kafka: run scripts/test kafka"]
            fn $cluster() {
                super::$test(kring_tests::kafka::Cluster::$cluster());
            }
        )+}
    };
}

mod backdated;
mod chaos;
mod epochs;
mod like_java;
mod mock_parity;
mod oracle;
#[cfg(feature = "rdkafka")]
mod pipeline;
mod protocol;
mod records;
mod refusals;
mod request_size;
mod script;
mod security;
mod servers;
mod services;
#[cfg(feature = "rdkafka")]
mod settings;
mod support;
mod takeovers;
mod telemetry;
mod topics;
mod transactions;
