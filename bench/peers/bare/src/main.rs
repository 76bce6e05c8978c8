//! No client at all: one ready-made Produce request, sent again and again over a blocking socket.
//! What a real client takes beyond this, a record at a time, is its own overhead.

use std::io::{Read, Write};
use std::net::TcpStream;

use harness::{Arguments, Latencies, Load, Mode, Result, Tally, measure};

fn main() -> Result<()> {
    let load = Load::parse(Arguments::from_env())?;
    if load.mode != Mode::Single {
        return Err("the only mode is single".into());
    }
    let mut socket = TcpStream::connect(&load.bootstrap)?;
    socket.set_nodelay(true)?;
    let request = produce_request(&load);
    // Size, correlation id, one topic, its name, one partition and its index.
    let error_at = 4 + 4 + 4 + 2 + load.topic.len() + 4 + 4;
    // The error code, offset, append time, log start offset and throttle time.
    let mut reply = vec![0; error_at + 2 + 8 + 8 + 8 + 4];

    measure(&load, "Produce v7 to partition 0, acks=all, no producer id", |window| {
        let mut latencies = Latencies::default();
        for _ in window.timed(&mut latencies) {
            socket.write_all(&request)?;
            socket.read_exact(&mut reply)?;
            let code = i16::from_be_bytes([reply[error_at], reply[error_at + 1]]);
            if code != 0 {
                return Err(format!("the broker answered error {code}").into());
            }
        }
        Ok(Tally::timed(latencies, 1))
    })
}

fn produce_request(load: &Load) -> Vec<u8> {
    let (null, one) = (&[0xff; 2], &1i32.to_be_bytes());
    sized(&[
        &[0, 0, 0, 7],          // Produce, version 7
        one,                    // correlation id
        null,                   // client id
        null,                   // transactional id
        &(-1i16).to_be_bytes(), // acks
        &30_000i32.to_be_bytes(),
        one,
        &(load.topic.len() as i16).to_be_bytes(),
        load.topic.as_bytes(),
        one,
        &[0; 4], // partition
        &sized(&[&batch(load.key(0), load.value(0))]),
    ])
}

fn batch(key: &[u8], value: &[u8]) -> Vec<u8> {
    let record = counted(&[&[0; 3][..], &counted(key), &counted(value), &[0]].concat());
    // No attributes, offset delta or timestamps; no producer id, epoch or sequence; one record.
    let body = [&[0; 22][..], &[0xff; 14], &1i32.to_be_bytes(), &record].concat();
    let crc = crc32c::crc32c(&body).to_be_bytes();
    // The base offset, then the leader epoch and the magic byte.
    [&[0; 8][..], &sized(&[&[0xff; 4], &[2], &crc, &body])].concat()
}

/// The parts, after their length in four bytes.
fn sized(parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    [&(body.len() as i32).to_be_bytes()[..], &body].concat()
}

/// The bytes, after their length as a zigzag varint.
fn counted(bytes: &[u8]) -> Vec<u8> {
    let (mut rest, mut out) = (bytes.len() << 1, Vec::new());
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
    out.extend(bytes);
    out
}
