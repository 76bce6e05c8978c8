//! The example service, with 200 callers, through broker kills, a frozen broker and two takeovers.

#[path = "../../../examples/orders/client.rs"]
mod client;
#[path = "../../../examples/orders/service.rs"]
#[expect(clippy::module_inception, reason = "the client imports it by this name")]
mod service;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::http::StatusCode;
use kring::{AtomicWriter, Config, Error, ErrorKind};
use kring_tests::kafka::{Cluster, Isolation, eventually};
use tokio::time::{sleep, timeout};
use tokio::{net::TcpListener, runtime::Runtime, sync::oneshot, task::JoinHandle};

use client::{Client, TRACE};
use service::{Failure, Order, Placed, serve};

const ID: &str = "orders-0";
const CALLERS: u64 = 200;
/// Longer than the service waits for a write, and than a failover takes.
const OUTAGE: Duration = Duration::from_secs(8);

enum Answer {
    Placed(Placed),
    Refused,
    NotPlaced,
    Unknown,
    /// The caller hung up, or the instance did.
    None,
}

#[derive(Default)]
struct Traffic {
    /// Where the latest instance listens.
    address: Mutex<Option<SocketAddr>>,
    placed: AtomicUsize,
    is_over: AtomicBool,
}

struct Instance {
    address: SocketAddr,
    stop: oneshot::Sender<()>,
    served: JoinHandle<Result<(), Failure>>,
}

#[test]
#[ignore = "needs Kafka: run scripts/test kafka"]
fn every_answer_of_the_example_service_is_true() {
    let cluster = Cluster::builder().three_brokers().quick_failover().start();
    let java = cluster.java();
    java.create_topic("orders", 6, &[("max.message.bytes", "20000")]);
    java.create_topic("ledger", 6, &[]);
    let brief = Duration::from_secs(3);
    let config = cluster.config().request_timeout(brief).connect_timeout(brief);
    let (runtime, traffic) = (Runtime::new().unwrap(), Arc::<Traffic>::default());
    let start = || eventually("an instance", || runtime.block_on(start(&config, &traffic)).ok());
    let goes_on = |after: &str| {
        java.await_in_sync();
        let before = traffic.placed.load(Relaxed);
        eventually(after, || (traffic.placed.load(Relaxed) > before + 500).then_some(()));
        println!("{} orders placed after {after}", traffic.placed.load(Relaxed));
    };
    let outage = |broker: i32, fail: fn(&Cluster, i32), heal: fn(&Cluster, i32)| {
        fail(&cluster, broker);
        std::thread::sleep(OUTAGE);
        heal(&cluster, broker);
    };

    let first = start();
    let callers = Vec::from_iter((0..CALLERS).map(|n| runtime.spawn(call(n, traffic.clone()))));
    goes_on("the start");
    outage(java.transaction(ID).coordinator, Cluster::kill, Cluster::restart);
    goes_on("the coordinator's kill");
    assert!(!first.served.is_finished(), "a kill has finished the writer");
    let second = start();
    runtime.block_on(assert_fenced(first));
    goes_on("a takeover");
    outage(java.transaction(ID).coordinator, Cluster::pause, Cluster::resume);
    goes_on("the coordinator's freeze");
    assert!(!second.served.is_finished(), "a freeze has finished the writer");
    let other = (java.transaction(ID).coordinator + 1) % 3;
    cluster.kill(other);
    let third = start();
    cluster.restart(other);
    runtime.block_on(assert_fenced(second));
    goes_on("a takeover during a kill");

    // The callers are still at work as it shuts down.
    drop(third.stop);
    runtime.block_on(third.served).unwrap().unwrap();
    traffic.is_over.store(true, Relaxed);
    let answers = callers.into_iter().flat_map(|caller| runtime.block_on(caller).unwrap());
    check(&cluster, answers.collect());
}

async fn start(config: &Config, traffic: &Traffic) -> Result<Instance, Failure> {
    let writer = AtomicWriter::connect(config, ID).await?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let (address, (stop, stopping)) = (listener.local_addr()?, oneshot::channel());
    let served = tokio::spawn(serve(listener, writer, async { _ = stopping.await }));
    *traffic.address.lock().unwrap() = Some(address);
    Ok(Instance { address, stop, served })
}

/// Its callers stay with it until it turns them away.
async fn assert_fenced(instance: Instance) {
    while !instance.served.is_finished() {
        if let Ok(mut probe) = Client::connect(instance.address).await {
            assert!(!matches!(probe.get("/ready").await, Ok((StatusCode::OK, _))));
        }
        sleep(Duration::from_millis(100)).await;
    }
    let cause = instance.served.await.unwrap().unwrap_err().downcast::<Error>().unwrap();
    assert_eq!(cause.kind(), ErrorKind::Fenced, "{cause}");
}

/// Every tenth caller is impatient, and one order in 300 is too large for its topic.
async fn call(caller: u64, traffic: Arc<Traffic>) -> Vec<(String, Answer)> {
    let (mut answers, mut random, mut kept) = (Vec::new(), fastrand::Rng::with_seed(caller), None);
    while !traffic.is_over.load(Relaxed) {
        sleep(Duration::from_millis(random.u64(..200))).await;
        let address = traffic.address.lock().unwrap().expect("an instance has started");
        let connected = match kept.take() {
            Some(client) => Ok(client),
            None => Client::connect(address).await,
        };
        let Ok(mut client) = connected else { continue };
        let (id, is_bad) = (format!("{caller}-{}", answers.len()), random.u32(..300) == 0);
        let note = "x".repeat(if is_bad { 30_000 } else { 50 });
        let order = Order { id, account: format!("account-{caller}"), cents: 1, note };
        let patience = if caller.is_multiple_of(10) { random.u64(..100) } else { 600_000 };
        let reply = timeout(Duration::from_millis(patience), client.place(&order)).await;
        let answer = match reply.ok().and_then(Result::ok) {
            Some((StatusCode::CREATED, body)) if !is_bad => {
                traffic.placed.fetch_add(1, Relaxed);
                Answer::Placed(serde_json::from_slice(&body).unwrap())
            }
            Some((StatusCode::UNPROCESSABLE_ENTITY, _)) if is_bad => Answer::Refused,
            Some((StatusCode::SERVICE_UNAVAILABLE, _)) => Answer::NotPlaced,
            Some((StatusCode::GATEWAY_TIMEOUT, _)) => Answer::Unknown,
            Some(other) => panic!("order {} (bad: {is_bad}) got {other:?}", order.id),
            None => Answer::None,
        };
        kept = Some(client).filter(|_| !matches!(answer, Answer::None));
        answers.push((order.id, answer));
    }
    answers
}

fn check(cluster: &Cluster, answers: BTreeMap<String, Answer>) {
    let [orders, ledger] = [("orders", "id"), ("ledger", "order")].map(|(topic, field)| {
        let mut found = BTreeMap::new();
        cluster.java().read_each(topic, Isolation::Committed, |record| {
            let value: serde_json::Value = serde_json::from_str(record.text()).unwrap();
            let id = value[field].as_str().unwrap().to_owned();
            assert_eq!(record.headers, [("traceparent".into(), Some(TRACE.into()))]);
            assert!(answers.contains_key(&id), "nobody placed {id}");
            let earlier = found.insert(id, (record.partition, Some(record.offset)));
            assert_eq!(earlier, None, "{value} is in {topic} twice");
        });
        found
    });
    assert!(orders.keys().eq(ledger.keys()), "a unit is not whole");
    let mut tally = BTreeMap::<_, usize>::new();
    for (id, answer) in &answers {
        let found = orders.get(id).copied().zip(ledger.get(id).copied());
        let (name, expected) = match answer {
            Answer::Placed(placed) => ("placed", Some((placed.order, placed.ledger))),
            Answer::Refused => ("refused", None),
            Answer::NotPlaced => ("not placed", None),
            Answer::Unknown => ("unknown", found),
            Answer::None => ("no answer", found),
        };
        assert_eq!(found, expected, "order {id} was {name}");
        *tally.entry((name, found.is_some())).or_default() += 1;
    }
    println!("By answer, and whether the order is in the log: {tally:?}");
    for case in
        [("refused", false), ("not placed", false), ("no answer", true), ("no answer", false)]
    {
        assert!(tally.contains_key(&case), "the run never reached {case:?}");
    }
}
