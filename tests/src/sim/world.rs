//! The simulated world, and the loop that takes its steps.

use std::cell::RefCell;
use std::ops::Deref;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use kring::{AtomicWriter, Config, Error, Producer, TransactionalProducer, internal};
use kring_engine::Settings;
use kring_engine::io::clock::Clock;
use kring_engine::runtime::shared::SharedProducer;
use kring_engine::sender::Sender;
use kring_mock::sim::Simulation;
use kring_mock::{Builder, Cluster, Record};

use super::local::LocalIo;
use super::log;
use super::network::Network;
use super::scheduler::{Delays, Scheduler};
use super::step::Step;
use super::thread::Thread;

/// No wait in a test is meant to last this long.
const HANG: Duration = Duration::from_secs(3600);

pub const DAY_MS: i64 = 24 * 3600 * 1000;

/// A handle to one simulated world. It derefs to the [`Cluster`], for faults and inspection.
#[derive(Clone)]
pub struct Sim {
    cluster: Rc<Simulation>,
    pub(super) world: Rc<RefCell<World>>,
}

pub type TaskEntry = (Pin<Box<dyn Future<Output = ()>>>, Waker);

pub struct World {
    pub scheduler: Scheduler,
    pub network: Network,
    threads: Vec<Thread>,
    runtimes: Vec<Arc<SharedProducer>>,
    pub tasks: Vec<Option<TaskEntry>>,
    local: Option<LocalIo>,
}

impl Sim {
    /// A world with a fixed seed, and the default [`Delays`].
    pub fn new(cluster: Builder) -> Self {
        Self::seeded(cluster, 0)
    }

    pub fn seeded(cluster: Builder, seed: u64) -> Self {
        log::install();
        let cluster = Rc::new(Simulation::new(cluster).expect("the cluster's settings are valid"));
        let (scheduler, network) = (Scheduler::new(seed), Network::new(cluster.clone()));
        let (threads, runtimes, tasks, local) = Default::default();
        let world = World { scheduler, network, threads, runtimes, tasks, local };
        Self { cluster, world: Rc::new(RefCell::new(world)) }
    }

    /// The defaults, with every broker in the bootstrap list.
    pub fn config(&self) -> Config {
        Config::new(self.bootstrap_servers())
    }

    /// Makes the producers that start from now on local. Each is polled when its descriptor would be
    /// readable, when it is woken and at its deadline. Its handle is still a [`Producer`].
    pub fn set_local(&self, manner: Option<LocalIo>) {
        self.world.borrow_mut().local = manner;
    }

    /// A connected producer.
    pub fn producer(&self, config: Config) -> Producer {
        self.wait(self.connect(config)).expect("the producer connects")
    }

    /// A connected transactional producer.
    pub fn transactional(&self, config: Config, id: &str) -> TransactionalProducer {
        self.wait(self.connect_transactional(config, id)).expect("the producer connects")
    }

    /// As [`Producer::connect`].
    pub fn connect(&self, config: Config) -> kring::Pending<Result<Producer, Error>> {
        internal::producer_on(self.start(internal::settings(&config), None))
    }

    /// As [`TransactionalProducer::connect`].
    pub fn connect_transactional(
        &self,
        config: Config,
        id: &str,
    ) -> kring::Pending<Result<TransactionalProducer, Error>> {
        internal::transactional_producer_on(self.start(internal::settings(&config), Some(id)))
    }

    /// As [`AtomicWriter::connect`].
    pub fn connect_atomic(
        &self,
        config: Config,
        id: &str,
    ) -> kring::Pending<Result<AtomicWriter, Error>> {
        let settings = internal::settings(&config).map(Settings::for_atomic_writer);
        internal::atomic_writer_on(self.start(settings, Some(id)))
    }

    /// How many producers have been started.
    pub fn producers(&self) -> usize {
        self.world.borrow().runtimes.len()
    }

    /// The insides of a producer. Producers are numbered from 0 as they start.
    pub fn runtime(&self, producer: usize) -> Arc<SharedProducer> {
        self.world.borrow().runtimes[producer].clone()
    }

    /// Lets a test at the state of a producer's first shard, unless that has ended.
    pub fn with_sender<T>(
        &self,
        producer: usize,
        look: impl FnOnce(&mut Sender) -> T,
    ) -> Option<T> {
        let World { threads, runtimes, .. } = &mut *self.world.borrow_mut();
        let first = threads.iter_mut().find(|thread| thread.serves(&runtimes[producer]))?;
        Some(look(&mut first.shard()?.sender))
    }

    /// Ends a producer as `kill -9` would: its connections close, and it never runs again.
    pub fn kill(&self, producer: usize) {
        let World { scheduler, network, threads, runtimes, .. } = &mut *self.world.borrow_mut();
        let own = threads.iter_mut().filter(|thread| thread.serves(&runtimes[producer]));
        own.for_each(|thread| thread.kill(scheduler, network));
    }

    /// Drops a local producer, as its owner would, even in a stall. Gives the line that reports
    /// its failed records, if it logs one.
    pub fn drop_local(&self, producer: usize) -> Option<String> {
        let World { scheduler, network, threads, runtimes, .. } = &mut *self.world.borrow_mut();
        let own = threads.iter_mut().filter(|thread| thread.serves(&runtimes[producer]));
        let lines = log::warnings(|| own.for_each(|thread| thread.drop_local(scheduler, network)));
        lines.into_iter().rfind(|line| line.contains("records failed"))
    }

    /// Holds one shard's thread off its processor for a while. A local producer is not polled.
    pub fn stall(&self, producer: usize, shard: usize, span: Duration) {
        let World { scheduler, threads, runtimes, .. } = &mut *self.world.borrow_mut();
        let mut own = threads.iter_mut().filter(|thread| thread.serves(&runtimes[producer]));
        let until = &mut own.nth(shard).expect("the shard exists").stalled_until;
        *until = (scheduler.now() + span).max(*until);
    }

    /// Discards all traffic to and from a broker, with no FIN or RST. Connecting to it hangs.
    pub fn silence(&self, broker: i32) {
        self.world.borrow_mut().network.silence(broker);
    }

    /// Lets new connections to the broker work again. Those that were silenced stay so.
    pub fn unsilence(&self, broker: i32) {
        self.world.borrow_mut().network.unsilence(broker);
    }

    /// Puts a producer this much further from the brokers, one way, for its later connections.
    pub fn set_distance(&self, producer: usize, distance: Duration) {
        let World { network, threads, runtimes, .. } = &mut *self.world.borrow_mut();
        let own =
            threads.iter().enumerate().filter(|(_, thread)| thread.serves(&runtimes[producer]));
        network.distances.extend(own.map(|(index, _)| (index, distance)));
    }

    /// Silences each connection that is given a larger write.
    pub fn limit_writes(&self, bytes: usize) {
        self.world.borrow_mut().network.largest_write = bytes;
    }

    /// Restarts every broker at once, which makes them forget producers that are a day old.
    pub fn restart_brokers(&self) {
        self.cluster.expire_producers_until(self.clock().wall_ms() - DAY_MS);
        self.disconnect_all();
    }

    /// Closes every connection, and refuses new ones until it is called with `false`.
    pub fn cut_off(&self, is_cut_off: bool) {
        self.world.borrow_mut().network.is_cut_off = is_cut_off;
        self.disconnect_all();
    }

    fn disconnect_all(&self) {
        let mut broker = 0;
        while self.disconnect_broker(broker).is_ok() {
            broker += 1;
        }
    }

    /// Tells producers that their machine was suspended for this long. No other clock moves.
    pub fn suspend(&self, span: Duration) {
        let clock = &self.world.borrow().scheduler.clock;
        clock.suspended_ns.fetch_add(span.as_nanos() as u64, Relaxed);
    }

    pub fn set_delays(&self, delays: Delays) {
        self.world.borrow_mut().scheduler.delays = delays;
    }

    /// Sets the wall clock, which the monotonic one ignores, to this plus [`now`](Self::now).
    pub fn set_wall_origin(&self, origin: Duration) {
        self.world.borrow().scheduler.set_wall_origin(origin);
    }

    /// The time since the start.
    pub fn now(&self) -> Duration {
        self.world.borrow().scheduler.now()
    }

    pub fn clock(&self) -> Clock {
        Clock::Virtual(self.world.borrow().scheduler.clock.clone())
    }

    /// How often any shard has turned.
    pub fn turns(&self) -> u64 {
        self.world.borrow().threads.iter().map(|thread| thread.turns).sum()
    }

    /// When each attempt to connect was made, refused ones included.
    pub fn connect_times(&self) -> Vec<Duration> {
        self.world.borrow().network.connect_times.clone()
    }

    /// A checksum of every byte that was sent either way, and of when.
    pub fn fingerprint(&self) -> u32 {
        self.world.borrow().network.fingerprint
    }

    /// The values in a partition, those of open and aborted transactions included.
    pub fn values(&self, topic: &str, partition: u32) -> Vec<String> {
        texts(self.records(topic, partition).expect("the partition exists"))
    }

    /// The values that a `read_committed` consumer would see now.
    pub fn committed_values(&self, topic: &str, partition: u32) -> Vec<String> {
        texts(self.committed_records(topic, partition).expect("the partition exists"))
    }

    /// Runs the world until the future resolves.
    #[track_caller]
    pub fn wait<F: Future>(&self, future: F) -> F::Output {
        self.wait_for(HANG, future).expect("a hang: the future was not resolved in an hour")
    }

    /// Runs the world until the future resolves, or gives `None` once the span has passed.
    pub fn wait_for<F: Future>(&self, span: Duration, future: F) -> Option<F::Output> {
        let (mut future, end) = (pin!(future), self.now() + span);
        let (is_woken, waker) = wake_flag();
        loop {
            if is_woken.take()
                && let Poll::Ready(value) = future.as_mut().poll(&mut Context::from_waker(&waker))
            {
                return Some(value);
            }
            if !self.step(end) {
                return None;
            }
        }
    }

    pub fn run_for(&self, span: Duration) {
        let end = self.now() + span;
        while self.step(end) {}
    }

    /// Runs the world until the condition holds. It is checked after every step.
    #[track_caller]
    pub fn run_until(&self, mut holds: impl FnMut() -> bool) {
        let end = self.now() + HANG;
        while !holds() {
            assert!(self.step(end), "a hang: the condition did not hold in an hour");
        }
    }

    fn start(
        &self,
        settings: Result<Settings, Error>,
        id: Option<&str>,
    ) -> Result<Arc<SharedProducer>, Error> {
        let clock = self.clock();
        let World { scheduler, threads, runtimes, local, .. } = &mut *self.world.borrow_mut();
        let new = if local.is_some() { SharedProducer::local } else { SharedProducer::new };
        let runtime = new(settings?, id, clock, scheduler.rng.u64(..))?;
        for shard in 0..runtime.admission.settings.shards {
            threads.push(Thread::start(threads.len(), runtime.clone(), (shard, *local), scheduler));
        }
        runtimes.push(runtime.clone());
        Ok(runtime)
    }

    /// Takes the next step that is due by `end`. If there is none, time moves on to `end`.
    fn step(&self, end: Duration) -> bool {
        let mut world = self.world.borrow_mut();
        let World { scheduler, network, threads, .. } = &mut *world;
        network.collect_replies(scheduler);
        let step = scheduler.next(end, self.cluster.next_deadline());
        self.cluster.advance(scheduler.now());
        match step {
            None => return false,
            Some(Step::Cluster) => {}
            Some(Step::Wake(waker)) => waker.wake(),
            Some(Step::Network(step)) => {
                if let Some((thread, id, event)) = network.step(step, scheduler) {
                    threads[thread].deliver(id, event, scheduler);
                }
            }
            Some(Step::Thread(thread, step)) => threads[thread].step(step, scheduler, network),
            Some(Step::Task(task)) => {
                drop(world);
                self.poll_task(task);
            }
        }
        true
    }

    fn poll_task(&self, index: usize) {
        let Some((mut future, waker)) = self.world.borrow_mut().tasks[index].take() else { return };
        if future.as_mut().poll(&mut Context::from_waker(&waker)).is_pending() {
            self.world.borrow_mut().tasks[index] = Some((future, waker));
        }
    }
}

impl Deref for Sim {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

fn texts(records: Vec<Record>) -> Vec<String> {
    let text = |record: Record| String::from_utf8_lossy(&record.value.unwrap_or_default()).into();
    records.into_iter().map(text).collect()
}

struct WakeFlag(AtomicBool);

/// A flag that starts raised, and the waker that raises it again.
fn wake_flag() -> (Arc<WakeFlag>, Waker) {
    let wake_flag = Arc::new(WakeFlag(AtomicBool::new(true)));
    (wake_flag.clone(), wake_flag.into())
}

impl WakeFlag {
    fn take(&self) -> bool {
        self.0.swap(false, Relaxed)
    }
}

impl Wake for WakeFlag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}
