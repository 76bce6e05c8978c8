//! The one connection, and the three requests that go over it.

use std::collections::VecDeque;
use std::io::{BufReader, IoSlice, Read, Write};
use std::net::TcpStream;
use std::thread;
use std::time::Duration;

use harness::Result;

use crate::batch::{Batch, ProducerId};
use crate::wire::{Reader, Writer};

pub const BATCHES_PER_REQUEST: usize = 16;
const IN_FLIGHT: usize = 5;
const LONGEST_TOPIC: usize = 249;

// Keys and versions.
const PRODUCE: (i16, i16) = (0, 7);
const METADATA: (i16, i16) = (3, 4);
const INIT_PRODUCER_ID: (i16, i16) = (22, 1);

const NULL: i16 = -1;
const ACKS_ALL: i16 = -1;
const TIMEOUT_MS: i32 = 30_000;
const COORDINATOR_LOAD_IN_PROGRESS: i16 = 14;

pub struct Broker {
    /// Buffered, so that a reply's size and body take one system call.
    socket: BufReader<TcpStream>,
    topic: String,
    reply: Vec<u8>,
    /// The number of batches in each Produce request that has no reply yet.
    in_flight: VecDeque<usize>,
}

impl Broker {
    pub fn connect(address: &str, topic: &str) -> Result<Self> {
        if topic.len() > LONGEST_TOPIC {
            return Err("the topic's name is too long".into());
        }
        let socket = BufReader::new(TcpStream::connect(address)?);
        socket.get_ref().set_nodelay(true)?;
        Ok(Self { socket, topic: topic.into(), reply: Vec::new(), in_flight: VecDeque::new() })
    }

    pub fn partitions(&mut self) -> Result<i32> {
        self.send(METADATA, &[], |out| {
            out.i32(1).string(&self.topic).put(&[0]); // do not create it
        })?;
        let mut reply = self.receive()?;
        if reply.skip(4)?.i32()? != 1 {
            return Err("the cluster must have one broker".into());
        }
        reply.skip(4)?.skip_string()?.skip(4)?.skip_string()?; // its id, host, port and rack
        reply.skip_string()?.skip(4 + 4)?; // the cluster's id, its controller, one topic
        check(reply.i16()?)?;
        reply.skip_string()?.skip(1)?.i32()
    }

    pub fn producer_id(&mut self) -> Result<ProducerId> {
        // A new broker refuses until it has fetched its first block of ids.
        for _ in 0..100 {
            self.send(INIT_PRODUCER_ID, &[], |out| {
                out.i16(NULL).i32(TIMEOUT_MS); // no transactional id
            })?;
            let mut reply = self.receive()?;
            let code = reply.skip(4)?.i16()?;
            if code != COORDINATOR_LOAD_IN_PROGRESS {
                check(code)?;
                return Ok(ProducerId { id: reply.i64()?, epoch: reply.i16()? });
            }
            thread::sleep(Duration::from_millis(100));
        }
        Err("the broker gave no producer id".into())
    }

    /// The kernel has copied the batches when this returns, and nothing is ever sent again.
    pub fn produce(&mut self, batches: &[Batch]) -> Result<()> {
        if self.in_flight.len() == IN_FLIGHT {
            self.check_oldest()?;
        }
        self.in_flight.push_back(batches.len());
        self.send(PRODUCE, batches, |out| {
            out.i16(NULL).i16(ACKS_ALL).i32(TIMEOUT_MS); // no transactional id
            out.i32(1).string(&self.topic).i32(batches.len() as i32);
        })
    }

    pub fn drain(&mut self) -> Result<()> {
        while !self.in_flight.is_empty() {
            self.check_oldest()?;
        }
        Ok(())
    }

    fn check_oldest(&mut self) -> Result<()> {
        let batches = self.in_flight.pop_front().ok_or("no request is in flight")?;
        let mut reply = self.receive()?;
        if reply.skip(4)?.skip_string()?.i32()? as usize != batches {
            return Err("a reply does not match its request".into());
        }
        for _ in 0..batches {
            check(reply.skip(4)?.i16()?)?;
            reply.skip(3 * 8)?; // the offset, append time and log start offset
        }
        Ok(())
    }

    fn send(
        &self,
        (key, version): (i16, i16),
        batches: &[Batch],
        body: impl FnOnce(&mut Writer),
    ) -> Result<()> {
        let mut head = [0; 64 + LONGEST_TOPIC];
        let mut out = Writer::new(&mut head, 4);
        // Replies come in order, so any correlation id will do. There is no client id.
        body(out.i16(key).i16(version).i32(0).i16(NULL));
        let end = out.at;
        let size = end - 4 + batches.iter().map(|batch| batch.bytes().len()).sum::<usize>();
        Writer::new(&mut head, 0).i32(size as i32);

        let mut parts = [IoSlice::new(&head[..end]); 1 + BATCHES_PER_REQUEST];
        for (part, batch) in parts[1..].iter_mut().zip(batches) {
            *part = IoSlice::new(batch.bytes());
        }
        let mut rest = &mut parts[..=batches.len()];
        while !rest.is_empty() {
            let written = self.socket.get_ref().write_vectored(rest)?;
            IoSlice::advance_slices(&mut rest, written);
        }
        Ok(())
    }

    /// The next reply, after its correlation id.
    fn receive(&mut self) -> Result<Reader<'_>> {
        let mut size = [0; 4];
        self.socket.read_exact(&mut size)?;
        self.reply.resize(u32::from_be_bytes(size) as usize, 0);
        self.socket.read_exact(&mut self.reply)?;
        let mut reply = Reader(&self.reply);
        reply.skip(4)?;
        Ok(reply)
    }
}

fn check(code: i16) -> Result<()> {
    if code == 0 { Ok(()) } else { Err(format!("the broker answered error {code}").into()) }
}
