//! The service on a mock cluster.

use std::net::SocketAddr;
use std::time::Duration;

use axum::http::StatusCode;
use kring::{AtomicWriter, Config, Error, ErrorKind};
use kring_mock::{Api, Cluster, Effect, Fault};
use tokio::{net::TcpListener, sync::oneshot, task::JoinHandle};

use crate::client::{Client, TRACE};
use crate::service::{Failure, Order, Placed, serve};

struct Instance {
    address: SocketAddr,
    stop: oneshot::Sender<()>,
    served: JoinHandle<Result<(), Failure>>,
}

async fn start(cluster: &Cluster) -> Result<(Instance, Client), Failure> {
    let writer =
        AtomicWriter::connect(Config::new(cluster.bootstrap_servers()), "orders-0").await?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let (address, (stop, stopping)) = (listener.local_addr()?, oneshot::channel());
    let served = tokio::spawn(serve(listener, writer, async { _ = stopping.await }));
    Ok((Instance { address, stop, served }, Client::connect(address).await?))
}

fn order(id: &str) -> Order {
    Order { id: id.into(), account: "alice".into(), cents: 3000, note: String::new() }
}

#[tokio::test]
async fn an_order_and_its_entry_are_written_together_or_not_at_all() -> Result<(), Failure> {
    let cluster = Cluster::builder().topic("orders", 1).topic("ledger", 1).start()?;
    cluster.set_topic_config("orders", "max.message.bytes", "1000")?;
    let (_instance, mut client) = start(&cluster).await?;

    let refused = client.place(&Order { note: "x".repeat(2000), ..order("41") }).await?;
    assert_eq!(refused.0, StatusCode::UNPROCESSABLE_ENTITY);
    let (status, body) = client.place(&order("42")).await?;
    assert_eq!(status, StatusCode::CREATED);

    let placed: Placed = serde_json::from_slice(&body)?;
    let [entry] = &cluster.committed_records("ledger", 0)?[..] else { panic!("not one entry") };
    assert_eq!(placed.ledger, (0, Some(entry.offset)));
    assert_eq!(entry.value, Some(r#"{"order":"42","cents":-3000}"#.into()));
    assert_eq!(entry.headers, [("traceparent".into(), Some(TRACE.into()))]);
    assert_eq!(cluster.committed_records("orders", 0)?.len(), 1);

    let metrics = String::from_utf8(client.get("/metrics").await?.1.into())?;
    let line = metrics.lines().find(|line| line.starts_with("kring_units_committed_total"));
    assert!(line.is_some_and(|line| line.ends_with(" 1")), "{metrics}");
    Ok(())
}

#[tokio::test]
async fn a_probe_shows_an_idle_instance_that_it_has_a_successor() -> Result<(), Failure> {
    let cluster = Cluster::start()?;
    let (old, mut to_old) = start(&cluster).await?;
    // A probe may run out of time on a busy machine.
    while to_old.get("/ready").await?.0 != StatusCode::OK {}

    let (_new, mut to_new) = start(&cluster).await?;
    assert_eq!(to_old.get("/ready").await?.0, StatusCode::SERVICE_UNAVAILABLE);
    let cause = old.served.await?.unwrap_err().downcast::<Error>()?;
    assert_eq!(cause.kind(), ErrorKind::Fenced);
    assert_eq!(to_new.place(&order("42")).await?.0, StatusCode::CREATED);
    Ok(())
}

#[tokio::test]
async fn a_shutdown_answers_the_request_in_hand() -> Result<(), Failure> {
    let cluster = Cluster::start()?;
    let (instance, mut client) = start(&cluster).await?;
    cluster.inject(Fault::new(Api::EndTxn, Effect::HoldReply));
    let placing = tokio::spawn(async move { client.place(&order("42")).await });
    while cluster.counters().held == 0 {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }

    drop(instance.stop);
    while Client::connect(instance.address).await.is_ok() {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    cluster.release();
    assert_eq!(placing.await??.0, StatusCode::CREATED);
    instance.served.await?
}
