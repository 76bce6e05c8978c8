//! A Kafka cluster in a process.
