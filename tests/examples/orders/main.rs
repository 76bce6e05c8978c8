//! An HTTP service that writes each order and its ledger entry atomically.
//!
//! ```sh
//! KAFKA_BOOTSTRAP_SERVERS=localhost:9092 KAFKA_TRANSACTIONAL_ID=orders-0 cargo run --example orders
//! curl localhost:8080/orders --json '{"id": "42", "account": "alice", "cents": 3000}'
//! ```
//!
//! `cargo run --example orders -- --mock` runs it on a mock cluster.
//! `LISTEN` sets its address. It stops at SIGTERM or Ctrl-C.

#[cfg(test)]
mod client;
mod service;
#[cfg(test)]
mod tests;

use std::env;
use std::process::ExitCode;

use kring::{AtomicWriter, Config};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

#[tokio::main]
async fn main() -> ExitCode {
    tracing_subscriber::fmt::init();
    let Err(error) = run().await else { return ExitCode::SUCCESS };
    tracing::error!("{error}");
    ExitCode::FAILURE
}

async fn run() -> Result<(), service::Failure> {
    let mut config = Config::from_env("KAFKA")?;
    let mock = env::args().any(|it| it == "--mock").then(kring_mock::Cluster::start).transpose()?;
    if let Some(mock) = &mock {
        config = config.bootstrap(mock.bootstrap_servers()).set("transactional.id", "orders-0")?;
    }
    // Before the connect, which fences the last instance: a port that is taken must not cost that.
    let listener = TcpListener::bind(env::var("LISTEN").unwrap_or("127.0.0.1:8080".into())).await?;
    let id = config.transactional_id().ok_or("set KAFKA_TRANSACTIONAL_ID, or pass --mock")?;
    let writer = AtomicWriter::connect(&config, id).await?;

    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let stop = async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    tracing::info!("listening on {}", listener.local_addr()?);
    service::serve(listener, writer, stop).await
}
