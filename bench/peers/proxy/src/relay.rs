//! Copies bytes between two sockets, half a round trip late. Each direction has a thread that
//! reads and one that writes, so a slow receiver does not put off the start of a delay.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

/// Together, these let a direction hold 256 MiB at most.
const CHUNK_BYTES: usize = 128 << 10;
const CHUNKS: usize = 2048;

static ONE_WAY_NANOS: AtomicU64 = AtomicU64::new(0);

struct Chunk {
    due: Instant,
    bytes: Vec<u8>,
}

pub fn set_round_trip(round_trip: Duration) {
    ONE_WAY_NANOS.store(round_trip.as_nanos() as u64 / 2, Ordering::Relaxed);
}

pub fn join(client: TcpStream, broker: TcpStream) -> io::Result<()> {
    for (from, to) in [(client.try_clone()?, broker.try_clone()?), (broker, client)] {
        to.set_nodelay(true)?;
        let (sender, receiver) = mpsc::sync_channel(CHUNKS);
        thread::spawn(move || read(from, sender));
        thread::spawn(move || write(receiver, to));
    }
    Ok(())
}

fn read(mut from: TcpStream, chunks: SyncSender<Chunk>) {
    let mut buffer = vec![0; CHUNK_BYTES];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        let due = Instant::now() + Duration::from_nanos(ONE_WAY_NANOS.load(Ordering::Relaxed));
        if chunks.send(Chunk { due, bytes: buffer[..length].to_vec() }).is_err() {
            break;
        }
    }
}

fn write(chunks: Receiver<Chunk>, mut to: TcpStream) {
    // By default, Linux lets a sleep run 50 us over.
    // SAFETY: the call takes no pointer, and changes only this thread.
    unsafe { libc::prctl(libc::PR_SET_TIMERSLACK, 1 as libc::c_ulong) };
    for Chunk { due, bytes } in chunks {
        thread::sleep(due.saturating_duration_since(Instant::now()));
        if to.write_all(&bytes).is_err() {
            break;
        }
    }
    // This ends the other direction's reader too. It fails only if the socket is closed already.
    let _ = to.shutdown(Shutdown::Both);
}
