//! A Kafka load generator.

fn main() {}
