//! The mock on virtual time, behind the same client as the one that uses sockets.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::io::{self, ErrorKind, Read, Write};
use std::ops::Deref;
use std::rc::Rc;
use std::time::Duration;

use kafka_protocol::messages::ProduceRequest;
use kring_mock::sim::{ConnectionId, Output, Simulation};
use kring_mock::{Builder, Cluster};

use crate::conformance::client::Client;
use crate::conformance::requests::*;

/// Every world has this topic, with two partitions.
pub const TOPIC: &str = "orders";

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

#[derive(Clone)]
pub struct World(Rc<State>);

struct State {
    simulation: Simulation,
    now: Cell<Duration>,
    inboxes: RefCell<BTreeMap<ConnectionId, Inbox>>,
}

#[derive(Default)]
struct Inbox {
    bytes: VecDeque<u8>,
    closed: bool,
}

/// A read jumps to the time when there is something to read, and times out if that never comes.
struct Stream(World, ConnectionId);

impl World {
    pub fn new(builder: Builder) -> World {
        let simulation = Simulation::new(builder.topic(TOPIC, 2)).unwrap();
        World(Rc::new(State { simulation, now: Cell::default(), inboxes: RefCell::default() }))
    }

    /// One broker with the default settings, and a client of it.
    pub fn plain() -> (World, Client) {
        World::with_client(Cluster::builder())
    }

    pub fn with_client(builder: Builder) -> (World, Client) {
        let world = World::new(builder);
        let client = world.client(0);
        (world, client)
    }

    pub fn client(&self, broker: i32) -> Client {
        Client(Box::new(Stream(self.clone(), self.connect(broker).unwrap())))
    }

    pub fn now(&self) -> Duration {
        self.0.now.get()
    }

    pub fn sleep(&self, time: Duration) {
        self.0.now.set(self.now() + time);
        self.advance(self.now());
    }

    /// The offsets in the next acknowledgements, each with the millisecond at which it came.
    pub fn answers<const N: usize>(&self, client: &mut Client) -> [(i64, u128); N] {
        [(); N].map(|()| (client.acknowledgement().unwrap(), self.now().as_millis()))
    }

    /// The values in partition 0, joined.
    pub fn log(&self) -> String {
        let values = self.records(TOPIC, 0).unwrap().into_iter().flat_map(|it| it.value.unwrap());
        String::from_utf8(values.collect()).unwrap()
    }
}

impl Deref for World {
    type Target = Simulation;

    fn deref(&self) -> &Simulation {
        &self.0.simulation
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Stream(world, id) = self;
        let mut inboxes = world.0.inboxes.borrow_mut();
        loop {
            while let Some(output) = world.poll() {
                match output {
                    Output::Bytes(id, bytes) => inboxes.entry(id).or_default().bytes.extend(bytes),
                    Output::Closed(id) => inboxes.entry(id).or_default().closed = true,
                }
            }
            let inbox = inboxes.entry(*id).or_default();
            if inbox.closed || !inbox.bytes.is_empty() {
                return inbox.bytes.read(buffer);
            }
            world.sleep(world.next_deadline().ok_or(ErrorKind::TimedOut)? - world.now());
        }
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.receive(self.1, bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.0.close(self.1);
    }
}

/// A request that writes one record to partition 0.
pub fn one(value: &str) -> ProduceRequest {
    Batch::plain(&[value]).to(TOPIC, 0)
}

impl Client {
    pub fn produce(&mut self, request: &ProduceRequest) -> Result<i64, i16> {
        written(&self.call(11, request))
    }

    /// Sends a Produce for each value, and waits for no answer.
    pub fn send_each(&mut self, values: &[&str]) {
        values.iter().for_each(|value| self.send(11, &one(value)));
    }

    /// The answer to a Produce that was sent before.
    pub fn acknowledgement(&mut self) -> Result<i64, i16> {
        written(&self.receive::<ProduceRequest>(11).unwrap())
    }

    /// Whether the broker will neither answer nor close, however long we wait.
    pub fn is_silent(&mut self) -> bool {
        self.next_frame().is_err_and(|error| error.kind() == ErrorKind::TimedOut)
    }

    pub fn init(&mut self, id: Option<&str>, current: Identity) -> Result<Identity, i16> {
        let response = self.call(5, &init(id, current));
        unless(response.error_code, (response.producer_id.0, response.producer_epoch))
    }
}
