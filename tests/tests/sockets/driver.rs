//! The I/O layer under a scripted machine.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, RwLock, mpsc};
use std::time::Duration;

use bytes::Bytes;
use kring_engine::config::Opaque;
use kring_engine::io::clock::Clock;
use kring_engine::io_event::{Action, ConnectionId, JobResult};
use kring_engine::{Address, ErrorKind, Io, Settings};
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu};

use crate::scripted::{
    Instruction, Report, ScriptedShard, close, connect, connect_to_name, finished, next_is, write,
};
use crate::support::{
    DeadPort, PATIENCE, assert_mentions, listener, on_both_back_ends, wait_until,
};

/// Bytes in which no shift or swap goes unnoticed.
pub fn noise(length: usize) -> Bytes {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(length as u64).fill(&mut bytes);
    bytes.into()
}

pub fn assert_reads(peer: &mut impl Read, expected: &[u8]) {
    let mut got = vec![0; expected.len()];
    peer.read_exact(&mut got).unwrap();
    assert!(got == expected, "the peer read other bytes than were written");
}

pub fn assert_receives(shard: &ScriptedShard, id: u64, expected: &[u8]) {
    let mut got = Vec::new();
    while got.len() < expected.len() {
        got.extend(next_is!(shard, Report::Received(from, bytes) if from == id => bytes));
    }
    assert!(got == expected, "the machine got other bytes than were sent");
}

fn ping_pong(shard: &ScriptedShard, id: u64, peer: &mut TcpStream) {
    shard.instruct([write(id, ["pi", "", "ng"])]);
    assert_reads(peer, b"ping");
    peer.write_all(b"pong").unwrap();
    next_is!(shard, Report::Written(written) if written == id => ());
    assert_receives(shard, id, b"pong");
}

fn with_resolver(
    io: Io,
    resolver: impl Fn(&Address) -> io::Result<Vec<SocketAddr>> + Send + Sync + 'static,
) -> Settings {
    Settings { io, resolver: Some(Opaque(Arc::new(resolver))), ..Settings::default() }
}

fn run(job: impl FnOnce() -> JobResult + Send + 'static) -> Instruction {
    Instruction::Act(Action::Run { id: ConnectionId(0), job: Box::new(job) })
}

#[test]
fn requests_and_replies_pass_whether_or_not_the_shard_spins() {
    on_both_back_ends(|io| {
        for spin in [Duration::ZERO, Duration::from_micros(20), Duration::MAX] {
            let shard = ScriptedShard::with(Settings { io, spin, ..Settings::default() });
            let mut peer = shard.connect(1, &listener().0);
            (0..50).for_each(|_| ping_pong(&shard, 1, &mut peer));
            peer.write_all(&noise(100_000)).unwrap();
            assert_receives(&shard, 1, &noise(100_000));
        }
    });
}

#[test]
fn short_writes_resume_inside_a_slice_and_wide_ones_are_split() {
    on_both_back_ends(|io| {
        let shard =
            ScriptedShard::with(Settings { io, send_buffer: Some(1), ..Settings::default() });
        let mut peer = shard.connect(1, &listener().0);
        let all = noise(5 * 60_000);
        for (request, slice) in all.chunks(60_000).zip([60_000, 7, 20_000, 11, 999]) {
            shard.instruct([write(1, request.chunks(slice).map(|part| all.slice_ref(part)))]);
        }
        assert_reads(&mut peer, &all);
        (0..5).for_each(|_| next_is!(shard, Report::Written(1) => ()));
        assert!(all.is_unique(), "written parts must be dropped before they are confirmed");
    });
}

#[test]
fn hundreds_of_connections_outnumber_the_ring_even_on_a_shard_that_never_parks() {
    on_both_back_ends(|io| {
        for instruction in [None, Some(Instruction::StayBusy)] {
            let (shard, (listener, _)) = (ScriptedShard::on(io), listener());
            let mut peers: Vec<_> = (0..200).map(|id| shard.connect(id, &listener)).collect();
            shard.instruct(instruction);
            shard.instruct((0..200).map(|id| write(id, [noise(100 + id as usize)])));
            for (id, peer) in peers.iter_mut().enumerate() {
                assert_reads(peer, &noise(100 + id));
                peer.write_all(&[id as u8]).unwrap();
            }
            let mut stages = [0; 200];
            for _ in 0..400 {
                match shard.next() {
                    Report::Written(id) if stages[id as usize] == 0 => stages[id as usize] = 1,
                    Report::Received(id, byte) if byte == [id as u8] => stages[id as usize] *= 2,
                    other => panic!("{other:?}"),
                }
            }
            assert_eq!(stages, [2; 200]);
            shard.instruct([Instruction::Finish]);
            next_is!(shard, Report::Exited(None) => ());
        }
    });
}

#[test]
fn a_blocked_write_keeps_its_buffer_until_the_connection_is_closed() {
    on_both_back_ends(|io| {
        let shard =
            ScriptedShard::with(Settings { io, send_buffer: Some(1), ..Settings::default() });
        let (listener, _) = listener();
        let (mut stalled, mut healthy) = (shard.connect(1, &listener), shard.connect(2, &listener));
        let large = noise(1 << 20);
        shard.instruct([write(1, [large.clone()])]);
        ping_pong(&shard, 2, &mut healthy);
        assert!(!large.is_unique());

        shard.instruct([close(1)]);
        wait_until("the buffer is released", || large.is_unique());
        let mut got = Vec::new();
        stalled.read_to_end(&mut got).unwrap();
        assert!(got.len() < large.len() && large.starts_with(&got));
    });
}

#[test]
fn a_peers_last_bytes_arrive_before_its_close() {
    on_both_back_ends(|io| {
        let (shard, (listener, address)) = (ScriptedShard::on(io), listener());
        shard.connect(1, &listener).write_all(b"bye").unwrap();
        assert_receives(&shard, 1, b"bye");
        let cause = next_is!(shard, Report::Closed(cause) => cause);
        assert_eq!(cause.kind(), ErrorKind::Connection);
        assert_eq!(cause.to_string(), format!("{address} closed the connection"));
    });
}

#[test]
fn a_failure_to_connect_names_the_address_and_the_cause() {
    on_both_back_ends(|io| {
        let dead = DeadPort::refusing();
        let refusing = dead.address;
        let shard = ScriptedShard::with(with_resolver(io, move |address| match &*address.host {
            "refusing" => Ok(vec![refusing]),
            "empty" => Ok(Vec::new()),
            _ => Err(io::Error::other("no such name")),
        }));
        for (instruction, words) in [
            (connect(1, refusing), [&*refusing.to_string(), "refused"]),
            (connect_to_name(2, "refusing", 1), ["refusing:1", "at 127.0.0.1"]),
            (connect_to_name(3, "empty", 1), ["empty:1", "no address"]),
            (connect_to_name(4, "unknown", 1), ["resolve unknown:1", "no such name"]),
        ] {
            shard.instruct([instruction]);
            let cause = next_is!(shard, Report::Closed(cause) => cause);
            assert_eq!(cause.kind(), ErrorKind::Connection);
            assert_mentions(&cause, &words);
        }
    });
}

#[test]
fn every_address_of_a_name_is_tried_even_after_one_that_never_answers() {
    on_both_back_ends(|io| {
        let (refusing, silent, (_listener, open)) =
            (DeadPort::refusing(), DeadPort::silent(), listener());
        let found = vec![refusing.address, silent.address, open];
        let settings = with_resolver(io, move |_| Ok(found.clone()));
        let connect_timeout = Duration::from_millis(200);
        let shard = ScriptedShard::with(Settings { connect_timeout, ..settings });
        shard.instruct([connect_to_name(1, "broker", 1)]);
        next_is!(shard, Report::Connected(1) => ());
    });
}

#[test]
fn the_systems_resolver_and_ipv6_literals_work() {
    on_both_back_ends(|io| {
        let (shard, (_listener, address)) = (ScriptedShard::on(io), listener());
        shard.instruct([connect_to_name(1, "localhost", address.port())]);
        next_is!(shard, Report::Connected(1) => ());
        match TcpListener::bind("[::1]:0") {
            Ok(listener) => ping_pong(&shard, 2, &mut shard.connect(2, &listener)),
            // On a host without IPv6, the failure must at least be clear.
            Err(_) => {
                shard.instruct([connect_to_name(2, "::1", address.port())]);
                assert_mentions(&next_is!(shard, Report::Closed(cause) => cause), &["[::1]:"]);
            }
        }
    });
}

#[test]
fn a_stalled_resolver_or_job_holds_up_neither_other_connections_nor_the_exit() {
    on_both_back_ends(|io| {
        let (_release, stall) = mpsc::channel::<()>();
        let stall = Arc::new(Mutex::new(stall));
        let job_stall = stall.clone();
        let shard = ScriptedShard::with(with_resolver(io, move |_| {
            let _ = stall.lock().unwrap().recv();
            Ok(Vec::new())
        }));
        shard.instruct([
            connect_to_name(1, "slow", 1),
            run(move || Ok(Box::new(job_stall.lock().unwrap().recv()))),
        ]);
        ping_pong(&shard, 2, &mut shard.connect(2, &listener().0));
        shard.instruct([Instruction::Finish]);
        while !matches!(shard.next(), Report::Exited(None)) {}
    });
}

#[test]
fn a_name_whose_resolution_blocks_gets_eight_threads_and_holds_up_no_other() {
    on_both_back_ends(|io| {
        let ((_listener, open), gate) = (listener(), Arc::new(RwLock::new(())));
        let (closed, (entering, entered)) = (gate.write().unwrap(), mpsc::channel());
        let (name, shared) = (format!("blocks-on-{io:?}"), gate.clone());
        let settings = with_resolver(io, move |address| {
            if address.host != "other" {
                entering.send(()).unwrap();
                drop(shared.read());
            }
            Ok(vec![open])
        });
        // Each attempt has a shard of its own, as those of a program that starts over would.
        for _ in 0..8 {
            let shard = ScriptedShard::with(settings.clone());
            shard.instruct([connect_to_name(1, &name, 1)]);
            entered.recv_timeout(PATIENCE).unwrap();
            shard.instruct([Instruction::Finish]);
            next_is!(shard, Report::Exited(None) => ());
        }
        let shard = ScriptedShard::with(settings);
        shard.instruct([connect_to_name(1, &name, 1)]);
        let cause = next_is!(shard, Report::Closed(cause) => cause);
        assert_eq!(cause.kind(), ErrorKind::Connection);
        assert_mentions(&cause, &["name resolution", &name, "8 earlier attempts"]);
        assert!(entered.try_recv().is_err());
        shard.instruct([connect_to_name(2, "other", 1)]);
        next_is!(shard, Report::Connected(2) => ());

        drop(closed);
        let mut ids = 3..;
        wait_until("the name is resolved again", || {
            shard.instruct([connect_to_name(ids.next().unwrap(), &name, 1)]);
            matches!(shard.next(), Report::Connected(_))
        });
    });
}

#[test]
fn only_jobs_that_were_given_up_count_against_the_limit() {
    on_both_back_ends(|io| {
        let (shard, (listener, address)) = (ScriptedShard::on(io), listener());
        let (gate, (entering, entered)) = (Arc::new(RwLock::new(())), mpsc::channel());
        let _closed = gate.write().unwrap();
        let block = |id| {
            let (gate, entering) = (gate.clone(), entering.clone());
            let job =
                move || -> JobResult { Ok(Box::new((entering.send(()), gate.read().is_ok()))) };
            Instruction::Act(Action::Run { id: ConnectionId(id), job: Box::new(job) })
        };
        let _peers = [1, 2].map(|id| shard.connect(id, &listener));
        shard.instruct((0..12).map(|_| block(1)));
        (0..12).for_each(|_| entered.recv_timeout(PATIENCE).unwrap());
        shard.instruct([close(1), block(2)]);
        let cause = next_is!(shard, Report::JobDone(Err(cause)) => cause);
        assert_mentions(&cause, &[&format!("a login step for {address} is blocked")]);
    });
}

#[test]
fn a_job_gives_its_result_or_its_panic() {
    on_both_back_ends(|io| {
        let shard = ScriptedShard::on(io);
        shard.instruct([run(|| Ok(Box::new(7_u8)))]);
        let result = next_is!(shard, Report::JobDone(Ok(result)) => result);
        assert_eq!(result.downcast_ref(), Some(&7_u8));
        shard.instruct([run(|| panic!("no token"))]);
        assert_mentions(&next_is!(shard, Report::JobDone(Err(cause)) => cause), &["no token"]);
    });
}

#[test]
fn a_deadline_wakes_the_shard_whatever_was_armed_before() {
    on_both_back_ends(|io| {
        let shard = ScriptedShard::on(io);
        let after = |micros| Clock::System.now() + Duration::from_micros(micros);
        for earlier in [0, 50, 500, 3_600_000_000, u64::MAX] {
            for wait in [0, 100, 2_000] {
                // The job's report shows that the shard has parked with the earlier deadline.
                shard.instruct([Instruction::Alarm(after(earlier)), run(|| Ok(Box::new(())))]);
                while !matches!(shard.next(), Report::JobDone(_)) {}
                let due = after(wait);
                shard.instruct([Instruction::Alarm(due)]);
                while !matches!(shard.next(), Report::Alarm(rung) if rung >= due) {}
            }
        }
    });
}

#[test]
fn a_shard_is_pinned_to_its_core() {
    let allowed = sched_getaffinity(None).unwrap();
    let core = (0..CpuSet::MAX_CPU).rfind(|&core| allowed.is_set(core)).unwrap();
    on_both_back_ends(|io| {
        let settings = Arc::new(Settings { io, cores: vec![core], ..Settings::default() });
        let (sender, masks) = mpsc::channel();
        let on_exit = move |_, _| sender.send(sched_getaffinity(None).unwrap()).unwrap();
        kring_engine::io::start(&settings, |_| finished(), on_exit).unwrap();
        let mask = masks.recv().unwrap();
        assert!(mask.is_set(core) && mask.count() == 1);

        let shard = ScriptedShard::with(Settings::clone(&settings));
        shard.instruct([run(|| Ok(Box::new(sched_getaffinity(None).unwrap().count())))]);
        let cores = next_is!(shard, Report::JobDone(Ok(cores)) => cores);
        assert_eq!(cores.downcast_ref(), Some(&allowed.count()), "jobs are not pinned");
    });
}

#[test]
fn no_shard_starts_if_one_cannot() {
    for (io, core) in [(Io::Auto, 1023), (Io::Uring, usize::MAX), (Io::Epoll, 1023)] {
        let first = sched_getcpu();
        let settings = Settings { io, shards: 2, cores: vec![first, core], ..Settings::default() };
        let (made, machines) = mpsc::channel();
        let make = move |shard| made.send(shard).map(|()| finished()).unwrap();
        let error = kring_engine::io::start(&Arc::new(settings), make, |_, _| ()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::System);
        assert_mentions(&error, &[&format!("core {core}"), "cpuset"]);
        assert_eq!(machines.try_recv(), Err(mpsc::TryRecvError::Disconnected));
    }
}
