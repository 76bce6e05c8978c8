//! TCP between shards and brokers: in order, late by a random time, and cut anywhere.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use kring_engine::io_event::{ConnectionId, Event, Machine};
use kring_engine::time::Time;
use kring_engine::{Address, Error, ErrorKind};
use kring_mock::sim::{self, Output, Simulation};

use super::scheduler::Scheduler;
use super::step::{NetworkStep, SocketId, Step};

/// An event that can wait in a queue, since it owns its bytes.
pub enum OwnedEvent {
    Received(Bytes),
    Other(Event<'static>),
}

impl OwnedEvent {
    pub fn give_to(self, machine: &mut impl Machine, now: Time, id: ConnectionId) {
        match self {
            Self::Received(bytes) => machine.on_event(now, id, Event::Received(&bytes)),
            Self::Other(event) => machine.on_event(now, id, event),
        }
    }
}

pub struct Network {
    cluster: Rc<Simulation>,
    connections: BTreeMap<SocketId, Connection>,
    silent_brokers: BTreeSet<i32>,
    /// How much further than the usual delay each thread is from the brokers, one way.
    pub distances: BTreeMap<usize, Duration>,
    /// A larger write silences its connection, as on a link that is too slow for it.
    pub largest_write: usize,
    /// Every attempt to connect is refused.
    pub is_cut_off: bool,
    pub connect_times: Vec<Duration>,
    pub fingerprint: u32,
}

struct Connection {
    address: Address,
    distance: Duration,
    /// Once it is accepted: by which broker, and as what.
    peer: Option<(i32, sim::ConnectionId)>,
    /// Once it is silenced: the writes that the kernel will never take.
    blocked_writes: Option<Vec<Bytes>>,
    /// When the last thing sent each way arrives.
    outbound: Duration,
    inbound: Duration,
}

impl Network {
    pub fn new(cluster: Rc<Simulation>) -> Self {
        let (connections, silent_brokers, distances, connect_times) = Default::default();
        Self {
            cluster,
            connections,
            silent_brokers,
            distances,
            largest_write: usize::MAX,
            is_cut_off: false,
            connect_times,
            fingerprint: 0,
        }
    }

    pub fn silence(&mut self, broker: i32) {
        self.silent_brokers.insert(broker);
        for connection in self.connections.values_mut() {
            if connection.peer.is_some_and(|(peer, _)| peer == broker) {
                connection.blocked_writes.get_or_insert_default();
            }
        }
    }

    pub fn unsilence(&mut self, broker: i32) {
        self.silent_brokers.remove(&broker);
    }

    pub fn connect(&mut self, socket: SocketId, address: Address, scheduler: &mut Scheduler) {
        let (outbound, inbound) = Default::default();
        let distance = self.distances.get(&socket.0).copied().unwrap_or_default();
        let connection =
            Connection { address, distance, peer: None, blocked_writes: None, outbound, inbound };
        assert!(
            self.connections.insert(socket, connection).is_none(),
            "a connection id was reused"
        );
        self.connect_times.push(scheduler.now());
        let at = scheduler.random_time(scheduler.delays.network * 2) + distance * 2;
        scheduler.schedule(at, Step::Network(NetworkStep::Connect(socket)));
    }

    pub fn write(
        &mut self,
        socket: SocketId,
        parts: Vec<Bytes>,
        confirm: bool,
        scheduler: &mut Scheduler,
    ) {
        scheduler
            .schedule(scheduler.now(), Step::Network(NetworkStep::Send(socket, parts, confirm)));
    }

    /// What the kernel has taken still arrives.
    pub fn close(&mut self, socket: SocketId, scheduler: &mut Scheduler) {
        if let Some(Connection { peer: Some((_, peer)), outbound, .. }) =
            self.connections.remove(&socket)
        {
            let at = scheduler.random_time(scheduler.delays.network).max(outbound);
            scheduler.schedule(at, Step::Network(NetworkStep::ToBroker(peer, None)));
        }
    }

    pub fn close_all(&mut self, thread: usize, scheduler: &mut Scheduler) {
        let own: Vec<_> =
            self.connections.keys().copied().filter(|socket| socket.0 == thread).collect();
        own.into_iter().for_each(|socket| self.close(socket, scheduler));
    }

    pub fn collect_replies(&mut self, scheduler: &mut Scheduler) {
        while let Some(output) = self.cluster.poll() {
            let (peer, bytes) = match output {
                Output::Bytes(peer, bytes) => (peer, Some(bytes)),
                Output::Closed(peer) => (peer, None),
            };
            let leads_there =
                |connection: &Connection| connection.peer.is_some_and(|(_, own)| own == peer);
            let found = self.connections.iter_mut().find(|(_, connection)| leads_there(connection));
            if let Some((socket, Connection { blocked_writes: None, inbound, distance, .. })) =
                found
            {
                transmit(bytes, (inbound, *distance), scheduler, |piece| {
                    NetworkStep::ToShard(*socket, piece)
                });
            }
        }
    }

    /// Carries out one step, and gives the event that it causes for a thread, if any.
    pub fn step(
        &mut self,
        step: NetworkStep,
        scheduler: &mut Scheduler,
    ) -> Option<(usize, ConnectionId, OwnedEvent)> {
        if let NetworkStep::ToBroker(_, Some(bytes)) | NetworkStep::ToShard(_, Some(bytes)) = &step
        {
            let timed = self.fingerprint ^ scheduler.now().subsec_nanos();
            self.fingerprint = crc32c::crc32c_append(timed, bytes);
        }
        let ((thread, id), event) = match step {
            NetworkStep::Connect(socket) => (socket, self.accept(socket)?),
            NetworkStep::Send(socket, parts, confirm) => {
                let connection = self.connections.get_mut(&socket)?;
                let (_, peer) = connection.peer.expect("nothing is written before `Connected`");
                if parts.iter().map(Bytes::len).sum::<usize>() > self.largest_write {
                    connection.blocked_writes.get_or_insert_default();
                }
                if let Some(blocked_writes) = &mut connection.blocked_writes {
                    blocked_writes.extend(parts);
                    return None;
                }
                let bytes = Some(parts.concat().into());
                transmit(
                    bytes,
                    (&mut connection.outbound, connection.distance),
                    scheduler,
                    |piece| NetworkStep::ToBroker(peer, piece),
                );
                (socket, confirm.then_some(OwnedEvent::Other(Event::Written))?)
            }
            NetworkStep::ToBroker(peer, bytes) => {
                match bytes {
                    Some(bytes) => self.cluster.receive(peer, &bytes),
                    None => self.cluster.close(peer),
                }
                return None;
            }
            NetworkStep::ToShard(socket, bytes) => {
                self.connections
                    .get(&socket)
                    .filter(|connection| connection.blocked_writes.is_none())?;
                match bytes {
                    Some(bytes) => (socket, OwnedEvent::Received(bytes)),
                    None => (socket, self.lose(socket, "closed the connection")?),
                }
            }
        };
        Some((thread, id, event))
    }

    fn accept(&mut self, socket: SocketId) -> Option<OwnedEvent> {
        let connection = self.connections.get_mut(&socket)?;
        let broker = self.cluster.broker_at(connection.address.port).filter(|_| !self.is_cut_off);
        if broker.is_some_and(|broker| self.silent_brokers.contains(&broker)) {
            return None;
        }
        connection.peer = broker.and_then(|broker| Some((broker, self.cluster.connect(broker)?)));
        match connection.peer {
            Some(_) => Some(OwnedEvent::Other(Event::Connected)),
            None => self.lose(socket, "refused the connection"),
        }
    }

    fn lose(&mut self, socket: SocketId, how: &str) -> Option<OwnedEvent> {
        let message = format!("{} {how}", self.connections.remove(&socket)?.address);
        Some(OwnedEvent::Other(Event::Closed(Error::new(ErrorKind::Connection, message))))
    }
}

/// Sends bytes in random pieces, after all that is under way in their direction.
fn transmit(
    mut bytes: Option<Bytes>,
    (last_arrival, distance): (&mut Duration, Duration),
    scheduler: &mut Scheduler,
    step: impl Fn(Option<Bytes>) -> NetworkStep,
) {
    let mut send = |piece, scheduler: &mut Scheduler| {
        *last_arrival =
            (scheduler.random_time(scheduler.delays.network) + distance).max(*last_arrival);
        scheduler.schedule(*last_arrival, Step::Network(step(piece)));
    };
    while let Some(rest) =
        bytes.as_mut().filter(|rest| rest.len() > 1 && scheduler.rng.u8(..4) == 0)
    {
        send(Some(rest.split_to(scheduler.rng.usize(1..rest.len()))), scheduler);
    }
    send(bytes, scheduler);
}
