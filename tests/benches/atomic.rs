//! What `AtomicWriter` gains and costs, on a real broker that this starts.
//!
//! `cargo bench -p kring-tests [-- FILTER]` gives the medians of interleaved rounds.

#[path = "../examples/orders/client.rs"]
#[expect(dead_code, reason = "nothing is probed here")]
mod client;
#[path = "../examples/orders/service.rs"]
mod service;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::{HeaderMap, StatusCode};
use axum::{Json, Router, extract::State, response::Response, routing::post};
use kring::{AtomicWriter, Config, OwnedRecord, Producer, TransactionalProducer};
use kring_tests::kafka::{Cluster, unique};
use tokio::{net::TcpListener, task::JoinSet};

use client::Client;
use service::{Failure, Order, Topics};

const ROUNDS: usize = 21;
const WARM_UP_ROUNDS: usize = 8;
const ROUND: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
enum Way {
    TransactionEach,
    Writer,
    /// One unit in 1,000 has a record with no key, which the compacted ledger refuses.
    WriterWithRefusals,
    Http,
    HttpNotAtomic,
}

const CASES: [(&str, Way, u64); 7] = [
    ("256 callers, a transaction each", Way::TransactionEach, 256),
    ("256 callers, the writer", Way::Writer, 256),
    ("256 callers, the writer, 1 in 1,000 refused", Way::WriterWithRefusals, 256),
    ("one caller, a transaction each", Way::TransactionEach, 1),
    ("one caller, the writer", Way::Writer, 1),
    ("HTTP, not atomic", Way::HttpNotAtomic, 256),
    ("HTTP, the writer", Way::Http, 256),
];

/// By index.
const RATIOS: [(usize, usize); 4] = [(1, 0), (2, 1), (4, 3), (6, 5)];

/// Where callers send their units.
enum Target {
    Transactions(TransactionalProducer, Topics),
    Writer(AtomicWriter, Topics, Way),
    Http(SocketAddr),
}

#[tokio::main]
async fn main() -> Result<(), Failure> {
    let filter = std::env::args().skip(1).find(|it| !it.starts_with('-')).unwrap_or_default();
    let cluster = Cluster::builder().full_jit().start();
    cluster.java().create_topic("orders", 6, &[]);
    cluster.java().create_topic("ledger", 6, &[("cleanup.policy", "compact")]);
    let mut cases = Vec::new();
    for (name, way, callers) in CASES.into_iter().filter(|(name, ..)| name.contains(&filter)) {
        cases.push((
            name,
            Arc::new(Target::new(cluster.config(), way).await?),
            callers,
            Vec::new(),
        ));
    }
    for round in 0..WARM_UP_ROUNDS + ROUNDS {
        for (_, target, callers, results) in &mut cases {
            let result = measure(target, *callers).await?;
            results.extend((round >= WARM_UP_ROUNDS).then_some(result));
        }
    }
    println!("{:45}{:>9} {:>17}{:>9}{:>9}", "", "units/s", "range", "p50 us", "p99 us");
    for (name, _, _, results) in &cases {
        let [rate, p50, p99] = [0, 1, 2].map(|at| sorted(results.iter().map(|it| it[at])));
        let range = format!("{} to {}", rate[0], rate[ROUNDS - 1]);
        let [rate, p50, p99] = [rate, p50, p99].map(|all| all[ROUNDS / 2]);
        println!("{name:45}{rate:9} {range:>17}{p50:9}{p99:9}");
    }
    // Each round's own ratio, since the machine's speed drifts.
    for (above, below) in RATIOS {
        let find = |at: usize| cases.iter().find(|case| case.0 == CASES[at].0).map(|case| &case.3);
        let Some((ours, theirs)) = find(above).zip(find(below)) else { continue };
        let [rate, p50] = [0, 1].map(|at| {
            sorted(ours.iter().zip(theirs).map(|(a, b)| a[at] * 100 / b[at]))[ROUNDS / 2]
        });
        println!(
            "{} has {rate}% of the rate and {p50}% of the p50 of {}",
            CASES[above].0, CASES[below].0
        );
    }
    Ok(())
}

fn sorted(values: impl Iterator<Item = u64>) -> Vec<u64> {
    let mut values = Vec::from_iter(values);
    values.sort_unstable();
    values
}

/// Gives the units committed each second, and their p50 and p99 in microseconds.
async fn measure(target: &Arc<Target>, callers: u64) -> Result<[u64; 3], Failure> {
    let start = Instant::now();
    let tasks =
        JoinSet::from_iter((0..callers).map(|seed| call(target.clone(), seed, start + ROUND)));
    let each: Result<Vec<_>, _> = tasks.join_all().await.into_iter().collect();
    let (took, latencies) = (start.elapsed(), sorted(each?.into_iter().flatten()));
    let rate = latencies.len() as f64 / took.as_secs_f64();
    Ok([rate as u64, latencies[latencies.len() / 2], latencies[latencies.len() * 99 / 100]])
}

/// One unit after another. Gives the latency of each that committed.
async fn call(target: Arc<Target>, caller: u64, until: Instant) -> Result<Vec<u64>, Failure> {
    let (mut latencies, mut client) = (Vec::new(), None);
    while let start = Instant::now()
        && start < until
    {
        let (id, account) = (fastrand::u64(..).to_string(), format!("account-{caller}"));
        let order = Order { id, account, cents: 3000, note: "a note".repeat(4) };
        if target.place(&order, &mut client).await? {
            latencies.push(start.elapsed().as_micros() as u64);
        }
    }
    Ok(latencies)
}

macro_rules! topics_of {
    ($producer:expr) => {
        Topics { orders: $producer.topic("orders")?, ledger: $producer.topic("ledger")? }
    };
}

impl Target {
    async fn new(config: Config, way: Way) -> Result<Self, Failure> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (address, id) = (listener.local_addr()?, unique("bench"));
        Ok(match way {
            Way::TransactionEach => {
                let producer = TransactionalProducer::connect(config, &id).await?;
                Self::Transactions(producer.clone(), topics_of!(producer))
            }
            Way::Writer | Way::WriterWithRefusals => {
                let writer = AtomicWriter::connect(config, &id).await?;
                Self::Writer(writer.clone(), topics_of!(writer), way)
            }
            Way::Http => {
                let writer = AtomicWriter::connect(config, &id).await?;
                tokio::spawn(service::serve(listener, writer, std::future::pending()));
                Self::Http(address)
            }
            Way::HttpNotAtomic => {
                let producer = Producer::connect(config).await?;
                let state = Arc::new((topics_of!(producer), producer));
                let routes = Router::new().route("/orders", post(not_atomic)).with_state(state);
                tokio::spawn(axum::serve(listener, routes).into_future());
                Self::Http(address)
            }
        })
    }

    /// Tells whether the order was one that commits.
    async fn place(&self, order: &Order, client: &mut Option<Client>) -> Result<bool, Failure> {
        match self {
            Self::Transactions(producer, topics) => {
                let (unit, transaction) =
                    (topics.unit(order, &HeaderMap::new()), producer.begin().await?);
                for record in &unit {
                    transaction.send(record).await?;
                }
                transaction.commit().await?;
            }
            Self::Writer(writer, topics, way) => {
                let mut unit = topics.unit(order, &HeaderMap::new());
                if *way == Way::WriterWithRefusals && fastrand::u32(..1000) == 0 {
                    unit[1] = OwnedRecord::to(&topics.ledger).value("no key");
                    assert!(writer.write(unit).await.is_err_and(|it| !it.maybe_committed()));
                    return Ok(false);
                }
                writer.write(unit).await?;
            }
            Self::Http(address) => {
                if client.is_none() {
                    *client = Some(Client::connect(*address).await?);
                }
                let client = client.as_mut().expect("it has just connected");
                assert_eq!(client.place(order).await?.0, StatusCode::CREATED);
            }
        }
        Ok(true)
    }
}

/// The example's handler, with both records sent together and acknowledged, in no transaction.
async fn not_atomic(
    State(state): State<Arc<(Topics, Producer)>>,
    headers: HeaderMap,
    Json(order): Json<Order>,
) -> Response {
    let (topics, producer) = &*state;
    let [order, entry] = &topics.unit(&order, &headers);
    let [order, entry] = [producer.send(order).await, producer.send(entry).await];
    service::placed(&[order.unwrap().await.unwrap(), entry.unwrap().await.unwrap()])
}
