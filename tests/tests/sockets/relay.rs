//! A proxy that knows nothing of Kafka, and can stop in the middle of any message.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::{Arc, Condvar, Mutex, Weak};
use std::thread;

use kring::{Config, Io};
use kring_mock::Cluster;

use crate::fixture::{Fixture, TOPIC};
use crate::support::listener;

#[derive(Clone, Copy)]
pub enum Direction {
    Requests,
    Replies,
}

/// How a connection ends.
#[derive(Clone, Copy, Debug)]
pub enum HangUp {
    Fin,
    Reset,
}

pub struct Relay {
    pub address: SocketAddr,
    /// For each connection, by direction.
    valves: Arc<Mutex<Vec<[Arc<Valve>; 2]>>>,
    forgery: Arc<Forgery>,
    hang_up: Arc<Mutex<Option<HangUp>>>,
}

/// The length of a reply to change, and the change.
type Forgery = Mutex<Option<(usize, Edit)>>;
pub type Edit = fn(&mut Vec<u8>);

/// How many more bytes may pass. Those beyond are not read, and no FIN or reset tells of that.
struct Valve(Mutex<usize>, Condvar);

impl Relay {
    /// A producer whose every connection is relayed, with replies cut into pieces of `piece` bytes.
    pub fn fixture(io: Io, piece: usize, adjust: impl FnOnce(Config) -> Config) -> (Fixture, Self) {
        let builder = Cluster::builder().advertised_host("broker.test");
        let cluster = builder.topic(TOPIC, 1).start().unwrap();
        let port = cluster.bootstrap_servers().rsplit(':').next().unwrap().parse().unwrap();
        let relay = Self::start(SocketAddr::from(([127, 0, 0, 1], port)), piece);
        let address = relay.address;
        let relayed = |config| kring::internal::with_resolver(config, move |_| Ok(vec![address]));
        (Fixture::on(cluster, io, |config| adjust(relayed(config))), relay)
    }

    /// Lets each connection that is open now pass only so many more bytes.
    pub fn allow(&self, direction: Direction, bytes: usize) {
        for valves in &*self.valves.lock().unwrap() {
            let Valve(allowance, changed) = &*valves[direction as usize];
            *allowance.lock().unwrap() = bytes;
            changed.notify_all();
        }
    }

    /// Changes the next reply of this length.
    pub fn forge(&self, length: usize, edit: Edit) {
        *self.forgery.lock().unwrap() = Some((length, edit));
    }

    pub fn has_forged(&self) -> bool {
        self.forgery.lock().unwrap().is_none()
    }

    /// Ends a connection right behind the next piece of a reply.
    pub fn hang_up_after_reply(&self, how: HangUp) {
        *self.hang_up.lock().unwrap() = Some(how);
    }

    pub fn has_hung_up(&self) -> bool {
        self.hang_up.lock().unwrap().is_none()
    }

    pub fn start(broker: SocketAddr, piece: usize) -> Self {
        let (listener, address) = listener();
        let (valves, forgery, hang_up) = Default::default();
        let relay = Self { address, valves, forgery, hang_up };
        let (forgery, hang_up) = (relay.forgery.clone(), relay.hang_up.clone());
        let all_valves = Arc::downgrade(&relay.valves);
        thread::spawn(move || {
            while let (Ok((client, _)), Some(all_valves), Ok(server)) =
                (listener.accept(), Weak::upgrade(&all_valves), TcpStream::connect(broker))
            {
                let valves = [(); 2].map(|()| Arc::new(Valve(usize::MAX.into(), Condvar::new())));
                all_valves.lock().unwrap().push(valves.clone());
                let [requests, replies] = valves;
                let ends = [&client, &server].map(|end| end.try_clone().unwrap());
                thread::spawn(move || pump(ends, &requests, 4096, &None.into(), &None.into()));
                let (forgery, hang_up) = (forgery.clone(), hang_up.clone());
                thread::spawn(move || pump([server, client], &replies, piece, &forgery, &hang_up));
            }
        });
        relay
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.allow(Direction::Requests, usize::MAX);
        self.allow(Direction::Replies, usize::MAX);
        self.valves = Arc::default();
        // Ends the wait in `accept`.
        let _ = TcpStream::connect(self.address);
    }
}

fn pump(
    [mut from, mut to]: [TcpStream; 2],
    Valve(allowance, changed): &Valve,
    piece: usize,
    forgery: &Forgery,
    hang_up: &Mutex<Option<HangUp>>,
) {
    let _ = to.set_nodelay(true);
    let mut buffer = vec![0; piece];
    while let Ok(arrived @ 1..) = from.peek(&mut buffer) {
        let mut left = changed.wait_while(allowance.lock().unwrap(), |left| *left == 0).unwrap();
        let mut bytes = vec![0; arrived.min(*left)];
        *left -= bytes.len();
        drop(left);
        from.read_exact(&mut bytes).expect("they have been peeked at");
        if let Some((_, edit)) =
            forgery.lock().unwrap().take_if(|(length, _)| *length == bytes.len())
        {
            edit(&mut bytes);
            let length = bytes.len() as u32 - 4;
            bytes[..4].copy_from_slice(&length.to_be_bytes());
        }
        let how = *hang_up.lock().unwrap();
        if to.write_all(&bytes).is_err() {
            break;
        }
        if let Some(how) = how {
            match how {
                HangUp::Fin => to.shutdown(Shutdown::Both).unwrap(),
                HangUp::Reset => rustix::net::connect_unspec(&to).unwrap(),
            }
            *hang_up.lock().unwrap() = None;
            break;
        }
    }
    let _ = to.shutdown(Shutdown::Both);
}
