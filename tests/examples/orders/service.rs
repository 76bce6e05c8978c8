//! The routes, and the order in which the service shuts down.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header::CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use kring::{AtomicWriter, Delivery, ErrorKind, OwnedRecord, Topic, WriteError};
use serde::{Deserialize, Serialize};
use tokio::{net::TcpListener, sync::oneshot, time::timeout};

pub type Failure = Box<dyn std::error::Error + Send + Sync>;

const WRITE_TIMEOUT: Duration = Duration::from_secs(5);
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
/// For requests, and then for the writer. Together they are within Kubernetes' default of 30 s.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Deserialize, Serialize)]
pub struct Order {
    pub id: String,
    pub account: String,
    pub cents: u32,
    #[serde(default)]
    pub note: String,
}

#[derive(Serialize)]
struct LedgerEntry<'a> {
    order: &'a str,
    cents: i64,
}

/// The partition and offset of each record.
#[derive(Deserialize, Serialize)]
pub struct Placed {
    pub order: (u32, Option<i64>),
    pub ledger: (u32, Option<i64>),
}

pub struct Topics {
    pub orders: Topic,
    pub ledger: Topic,
}

struct Service {
    writer: AtomicWriter,
    topics: Topics,
}

/// Serves until `stop` resolves, which is a success, or the writer is finished, which is not.
pub async fn serve(
    listener: TcpListener,
    writer: AtomicWriter,
    stop: impl Future<Output = ()>,
) -> Result<(), Failure> {
    let topics = Topics { orders: writer.topic("orders")?, ledger: writer.topic("ledger")? };
    tokio::try_join!(topics.orders.ready(), topics.ledger.ready())?;
    let routes = Router::new()
        .route("/orders", post(place_order))
        .route("/metrics", get(metrics))
        .route("/ready", get(ready))
        .with_state(Arc::new(Service { writer: writer.clone(), topics }));

    let (drain, draining) = oneshot::channel::<()>();
    let server = axum::serve(listener, routes).with_graceful_shutdown(async { _ = draining.await });
    let mut server = pin!(server.into_future());
    let ended = tokio::select! {
        () = stop => Ok(()),
        cause = writer.finished() => Err(cause.into()),
        result = &mut server => return Ok(result?),
    };
    // Answer the requests in hand first, and close last: a closed writer refuses units.
    drop(drain);
    let _ = timeout(SHUTDOWN_TIMEOUT, server).await;
    let closed = writer.close(SHUTDOWN_TIMEOUT).await;
    ended.and(closed.map_err(Failure::from))
}

/// If the caller hangs up, axum drops this future. The unit is then whole or absent all the same.
async fn place_order(
    State(service): State<Arc<Service>>,
    headers: HeaderMap,
    Json(order): Json<Order>,
) -> Response {
    let unit = service.topics.unit(&order, &headers);
    let error = match service.writer.write(unit).timeout(WRITE_TIMEOUT).await {
        Ok(deliveries) => return placed(&deliveries),
        Err(error) => error,
    };
    // The cause names brokers and topics, so it goes to the log, not to the caller.
    tracing::warn!(order = ?order.id, "{error}");
    let answer = match error.cause().kind() {
        _ if error.maybe_committed() => (StatusCode::GATEWAY_TIMEOUT, "it may have been placed"),
        ErrorKind::TooLarge | ErrorKind::InvalidRecord => {
            (StatusCode::UNPROCESSABLE_ENTITY, "it was not placed, and cannot be")
        }
        _ => (StatusCode::SERVICE_UNAVAILABLE, "it was not placed: try again"),
    };
    if let WriteError::Unknown { outcome, .. } = error {
        tokio::spawn(async move {
            let outcome = outcome.await;
            tracing::info!(order = ?order.id, ?outcome, "an order's outcome has come");
        });
    }
    answer.into_response()
}

pub fn placed(deliveries: &[Delivery]) -> Response {
    let [order, ledger] = [0, 1].map(|at| (deliveries[at].partition, deliveries[at].offset));
    (StatusCode::CREATED, Json(Placed { order, ledger })).into_response()
}

impl Topics {
    pub fn unit(&self, order: &Order, headers: &HeaderMap) -> [OwnedRecord; 2] {
        let entry = LedgerEntry { order: &order.id, cents: -i64::from(order.cents) };
        let unit = [
            OwnedRecord::to(&self.orders).key(order.id.clone()).value(json(order)),
            OwnedRecord::to(&self.ledger).key(order.account.clone()).value(json(&entry)),
        ];
        // W3C Trace Context, so that consumers continue the caller's trace.
        unit.map(|mut record| {
            for name in ["traceparent", "tracestate"] {
                for value in headers.get_all(name) {
                    record = record.header(name, value.as_bytes().to_vec());
                }
            }
            record
        })
    }
}

fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("strings and numbers can be written")
}

async fn metrics(State(service): State<Arc<Service>>) -> impl IntoResponse {
    ([(CONTENT_TYPE, "text/plain; version=0.0.4")], service.writer.stats().to_prometheus())
}

/// An idle instance learns only from this that it has been fenced.
async fn ready(State(service): State<Arc<Service>>) -> (StatusCode, &'static str) {
    match timeout(PROBE_TIMEOUT, service.writer.check()).await {
        Ok(Ok(_)) => (StatusCode::OK, "ready"),
        Ok(Err(cause)) => (StatusCode::SERVICE_UNAVAILABLE, cause.kind().name()),
        Err(_) => (StatusCode::SERVICE_UNAVAILABLE, ErrorKind::TimedOut.name()),
    }
}
