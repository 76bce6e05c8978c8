//! `proxy-driver BROKERS` listens on a loopback port for each broker, and prints their addresses.
//! Its first line of input has the brokers' own addresses. Each later line sets the round trip in
//! microseconds, for open connections too, and is echoed. It stops when its input closes.

mod relay;

use std::error::Error;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::time::Duration;
use std::{io, thread};

fn main() -> Result<(), Box<dyn Error>> {
    let brokers: usize = std::env::args().nth(1).ok_or("usage: proxy-driver BROKERS")?.parse()?;
    let (mut listeners, mut addresses) = (Vec::new(), Vec::new());
    for _ in 0..brokers {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        addresses.push(listener.local_addr()?.to_string());
        listeners.push(listener);
    }
    // Brokers advertise these addresses, so they can only start now.
    println!("{}", addresses.join(","));

    let mut lines = io::stdin().lines();
    let Some(targets) = lines.next() else { return Ok(()) };
    for (listener, target) in listeners.into_iter().zip(targets?.split(',')) {
        let broker = target.parse()?;
        thread::spawn(move || serve(&listener, broker));
    }
    for line in lines {
        let micros = line?.parse()?;
        relay::set_round_trip(Duration::from_micros(micros));
        println!("{micros}");
    }
    Ok(())
}

fn serve(listener: &TcpListener, broker: SocketAddr) {
    for client in listener.incoming() {
        // Clients outlive the brokers, and then find their connections closed.
        if let Err(error) = client.and_then(|it| relay::join(it, TcpStream::connect(broker)?))
            && error.kind() != io::ErrorKind::ConnectionRefused
        {
            eprintln!("the proxy for {broker} dropped a connection: {error}");
        }
    }
}
