//! The parts of OpenTelemetry's metrics protocol that a push needs, with that protocol's numbers.

use prost::Message;

pub const DELTA: i32 = 1;
pub const CUMULATIVE: i32 = 2;

#[derive(Message)]
pub struct MetricsData {
    #[prost(message, repeated, tag = 1)]
    pub resource_metrics: Vec<ResourceMetrics>,
}

#[derive(Message)]
pub struct ResourceMetrics {
    #[prost(message, required, tag = 1)]
    pub resource: Resource,
    #[prost(message, repeated, tag = 2)]
    pub scope_metrics: Vec<ScopeMetrics>,
}

#[derive(Message)]
pub struct Resource {
    #[prost(message, repeated, tag = 1)]
    pub attributes: Vec<KeyValue>,
}

#[derive(Message)]
pub struct ScopeMetrics {
    #[prost(message, repeated, tag = 2)]
    pub metrics: Vec<Metric>,
}

/// It has either a gauge or a sum.
#[derive(Message)]
pub struct Metric {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(message, optional, tag = 5)]
    pub gauge: Option<Gauge>,
    #[prost(message, optional, tag = 7)]
    pub sum: Option<Sum>,
}

#[derive(Message)]
pub struct Gauge {
    #[prost(message, repeated, tag = 1)]
    pub data_points: Vec<NumberDataPoint>,
}

#[derive(Message)]
pub struct Sum {
    #[prost(message, repeated, tag = 1)]
    pub data_points: Vec<NumberDataPoint>,
    #[prost(int32, tag = 2)]
    pub aggregation_temporality: i32,
    #[prost(bool, tag = 3)]
    pub is_monotonic: bool,
}

#[derive(Message)]
pub struct NumberDataPoint {
    #[prost(fixed64, tag = 2)]
    pub start_time_unix_nano: u64,
    #[prost(fixed64, tag = 3)]
    pub time_unix_nano: u64,
    /// Required, so that a zero is written too.
    #[prost(double, required, tag = 4)]
    pub as_double: f64,
    #[prost(message, repeated, tag = 7)]
    pub attributes: Vec<KeyValue>,
}

#[derive(Message)]
pub struct KeyValue {
    #[prost(string, tag = 1)]
    key: String,
    #[prost(message, required, tag = 2)]
    value: AnyValue,
}

#[derive(Message)]
struct AnyValue {
    #[prost(string, required, tag = 1)]
    string_value: String,
}

impl KeyValue {
    pub fn new(key: &str, value: impl Into<String>) -> Self {
        Self { key: key.into(), value: AnyValue { string_value: value.into() } }
    }
}
