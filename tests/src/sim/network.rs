//! TCP between shards and brokers: in order, late by a random time, and cut anywhere.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use kring_engine::io_event::{ConnectionId, Event};
use kring_engine::{Address, Error, ErrorKind};
use kring_mock::sim::{self, Output, Simulation};

use super::agenda::{Agenda, Step};

/// A thread, and its own name for a connection.
pub type Socket = (usize, ConnectionId);

pub enum News {
    Received(Bytes),
    Other(Event<'static>),
}

pub enum Hop {
    Dial(Socket),
    /// The kernel takes a write, which until now has held the producer's own buffers.
    Send(Socket, Vec<Bytes>, bool),
    /// `None`, either way, is the end of the stream.
    ToBroker(sim::ConnectionId, Option<Bytes>),
    ToShard(Socket, Option<Bytes>),
}

pub struct Network {
    cluster: Rc<Simulation>,
    wires: BTreeMap<Socket, Wire>,
    silent_brokers: BTreeSet<i32>,
    /// How much further than the pace says each thread is from the brokers, one way.
    pub distances: BTreeMap<usize, Duration>,
    /// A larger write silences its connection, as on a link that is too slow for it.
    pub largest_write: usize,
    /// Every attempt to connect is refused.
    pub is_cut_off: bool,
    pub dials: Vec<Duration>,
    pub fingerprint: u32,
}

struct Wire {
    address: Address,
    distance: Duration,
    /// Once it is accepted: by which broker, and as what.
    peer: Option<(i32, sim::ConnectionId)>,
    /// Once it is silenced: the writes that the kernel will never take.
    stuck: Option<Vec<Bytes>>,
    /// When the last thing sent each way arrives.
    outbound: Duration,
    inbound: Duration,
}

impl Network {
    pub fn new(cluster: Rc<Simulation>) -> Self {
        let (wires, silent_brokers, distances, dials) = Default::default();
        Self {
            cluster,
            wires,
            silent_brokers,
            distances,
            largest_write: usize::MAX,
            is_cut_off: false,
            dials,
            fingerprint: 0,
        }
    }

    pub fn silence(&mut self, broker: i32) {
        self.silent_brokers.insert(broker);
        for wire in self.wires.values_mut() {
            if wire.peer.is_some_and(|(peer, _)| peer == broker) {
                wire.stuck.get_or_insert_default();
            }
        }
    }

    pub fn unsilence(&mut self, broker: i32) {
        self.silent_brokers.remove(&broker);
    }

    pub fn dial(&mut self, socket: Socket, address: Address, agenda: &mut Agenda) {
        let (outbound, inbound) = Default::default();
        let distance = self.distances.get(&socket.0).copied().unwrap_or_default();
        let wire = Wire { address, distance, peer: None, stuck: None, outbound, inbound };
        assert!(self.wires.insert(socket, wire).is_none(), "a connection id was reused");
        self.dials.push(agenda.now());
        let at = agenda.within(agenda.pace.network * 2) + distance * 2;
        agenda.plan(at, Step::Network(Hop::Dial(socket)));
    }

    pub fn write(&mut self, socket: Socket, parts: Vec<Bytes>, confirm: bool, agenda: &mut Agenda) {
        agenda.plan(agenda.now(), Step::Network(Hop::Send(socket, parts, confirm)));
    }

    /// What the kernel has taken still arrives.
    pub fn close(&mut self, socket: Socket, agenda: &mut Agenda) {
        if let Some(Wire { peer: Some((_, peer)), outbound, .. }) = self.wires.remove(&socket) {
            let at = agenda.within(agenda.pace.network).max(outbound);
            agenda.plan(at, Step::Network(Hop::ToBroker(peer, None)));
        }
    }

    pub fn close_all(&mut self, thread: usize, agenda: &mut Agenda) {
        let own: Vec<_> = self.wires.keys().copied().filter(|socket| socket.0 == thread).collect();
        own.into_iter().for_each(|socket| self.close(socket, agenda));
    }

    pub fn collect_replies(&mut self, agenda: &mut Agenda) {
        while let Some(output) = self.cluster.poll() {
            let (peer, bytes) = match output {
                Output::Bytes(peer, bytes) => (peer, Some(bytes)),
                Output::Closed(peer) => (peer, None),
            };
            let leads_there = |wire: &Wire| wire.peer.is_some_and(|(_, own)| own == peer);
            let found = self.wires.iter_mut().find(|(_, wire)| leads_there(wire));
            if let Some((socket, Wire { stuck: None, inbound, distance, .. })) = found {
                transmit(bytes, (inbound, *distance), agenda, |piece| Hop::ToShard(*socket, piece));
            }
        }
    }

    /// Carries out one hop, and tells what a thread learns from it.
    pub fn carry(&mut self, hop: Hop, agenda: &mut Agenda) -> Option<(usize, ConnectionId, News)> {
        if let Hop::ToBroker(_, Some(bytes)) | Hop::ToShard(_, Some(bytes)) = &hop {
            let timed = self.fingerprint ^ agenda.now().subsec_nanos();
            self.fingerprint = crc32c::crc32c_append(timed, bytes);
        }
        let ((thread, id), news) = match hop {
            Hop::Dial(socket) => (socket, self.accept(socket)?),
            Hop::Send(socket, parts, confirm) => {
                let wire = self.wires.get_mut(&socket)?;
                let (_, peer) = wire.peer.expect("nothing is written before `Connected`");
                if parts.iter().map(Bytes::len).sum::<usize>() > self.largest_write {
                    wire.stuck.get_or_insert_default();
                }
                if let Some(stuck) = &mut wire.stuck {
                    stuck.extend(parts);
                    return None;
                }
                let bytes = Some(parts.concat().into());
                transmit(bytes, (&mut wire.outbound, wire.distance), agenda, |piece| {
                    Hop::ToBroker(peer, piece)
                });
                (socket, confirm.then_some(News::Other(Event::Written))?)
            }
            Hop::ToBroker(peer, bytes) => {
                match bytes {
                    Some(bytes) => self.cluster.receive(peer, &bytes),
                    None => self.cluster.close(peer),
                }
                return None;
            }
            Hop::ToShard(socket, bytes) => {
                self.wires.get(&socket).filter(|wire| wire.stuck.is_none())?;
                match bytes {
                    Some(bytes) => (socket, News::Received(bytes)),
                    None => (socket, self.lose(socket, "closed the connection")?),
                }
            }
        };
        Some((thread, id, news))
    }

    fn accept(&mut self, socket: Socket) -> Option<News> {
        let wire = self.wires.get_mut(&socket)?;
        let broker = self.cluster.broker_at(wire.address.port).filter(|_| !self.is_cut_off);
        if broker.is_some_and(|broker| self.silent_brokers.contains(&broker)) {
            return None;
        }
        wire.peer = broker.and_then(|broker| Some((broker, self.cluster.connect(broker)?)));
        match wire.peer {
            Some(_) => Some(News::Other(Event::Connected)),
            None => self.lose(socket, "refused the connection"),
        }
    }

    fn lose(&mut self, socket: Socket, how: &str) -> Option<News> {
        let message = format!("{} {how}", self.wires.remove(&socket)?.address);
        Some(News::Other(Event::Closed(Error::new(ErrorKind::Connection, message))))
    }
}

/// Sends bytes in random pieces, after all that is under way in their direction.
fn transmit(
    mut bytes: Option<Bytes>,
    (last_arrival, distance): (&mut Duration, Duration),
    agenda: &mut Agenda,
    hop: impl Fn(Option<Bytes>) -> Hop,
) {
    let mut send = |piece, agenda: &mut Agenda| {
        *last_arrival = (agenda.within(agenda.pace.network) + distance).max(*last_arrival);
        agenda.plan(*last_arrival, Step::Network(hop(piece)));
    };
    while let Some(rest) = bytes.as_mut().filter(|rest| rest.len() > 1 && agenda.rng.u8(..4) == 0) {
        send(Some(rest.split_to(agenda.rng.usize(1..rest.len()))), agenda);
    }
    send(bytes, agenda);
}
