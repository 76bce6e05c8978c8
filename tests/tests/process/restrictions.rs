//! Hosts that forbid or limit io_uring.

use std::io::stderr;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Mutex, mpsc};
use std::{iter, process, thread};

use kring_engine::io::{probe_uring, start};
use kring_engine::{Error, ErrorKind, Io, Settings};
use rustix::process::{Resource, Rlimit, Uid, geteuid, getrlimit, setrlimit};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities, set_thread_res_uid};
use tracing::{Event, Level, Metadata, Subscriber, span};

use crate::fixture::Fixture;
use crate::own_process::{BACK_ENDS, descriptors, in_own_process, kring_threads};
use crate::scripted::{Report, ScriptedShard, connect, connect_to_name, finished, next_is};
use crate::seccomp::{charge_for_rings, forbid};
use crate::support::{assert_mentions, listener, wait_until};

fn limit(resource: Resource, current: u64) {
    setrlimit(resource, Rlimit { current: Some(current), ..getrlimit(resource) }).unwrap();
}

/// Starts shards that end at once, and waits for that.
pub fn start_shards(io: Io, shards: usize) -> Result<Io, Error> {
    let started = start_all_or_none(io, shards);
    wait_until("the threads are gone", || kring_threads().is_empty());
    started
}

/// Waits until the shards have closed their descriptors, and opens none itself.
fn start_all_or_none(io: Io, shards: usize) -> Result<Io, Error> {
    let ((making, made), (ending, ended)) = (mpsc::channel(), mpsc::channel());
    let make = move |shard| making.send(shard).map(|()| finished()).unwrap();
    let on_exit = move |_, panic| ending.send(panic).unwrap();
    let started = start(&Arc::new(Settings { io, shards, ..Settings::default() }), make, on_exit);
    let count = if started.is_ok() { shards } else { 0 };
    assert_eq!(made.iter().count(), count);
    assert_eq!(Vec::from_iter(ended), vec![None; count]);
    started
}

#[test]
fn where_io_uring_is_forbidden_auto_falls_back_and_uring_says_why_not() {
    let cases = [
        (libc::SYS_io_uring_setup, libc::EPERM),
        (libc::SYS_io_uring_setup, libc::ENOSYS),
        (libc::SYS_io_uring_enter, libc::EPERM),
    ];
    in_own_process(cases, |(system_call, errno)| {
        assert_eq!(start_shards(Io::Auto, 2), Ok(Io::Uring));
        let before = descriptors();
        forbid(system_call, errno);
        let error = start_shards(Io::Uring, 2).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::System);
        assert_mentions(&error, &["io_uring", "seccomp", "profile"]);
        assert_eq!(start_shards(Io::Auto, 2), Ok(Io::Epoll));
        assert_eq!(descriptors(), before);
    });
}

#[test]
fn a_producer_that_falls_back_works_and_says_so_once() {
    in_own_process([()], |()| {
        let warnings = Arc::new(Warnings::default());
        tracing::subscriber::set_global_default(warnings.clone()).unwrap();
        forbid(libc::SYS_io_uring_setup, libc::EPERM);
        for _ in 0..2 {
            let it = Fixture::new(Io::Epoll, |config| config.io(Io::Auto).shards(2));
            assert_eq!(it.deliver("v").offset, Some(0));
        }
        let warnings = warnings.0.lock().unwrap();
        let about_the_ring: Vec<_> = warnings.iter().filter(|it| it.contains("io_uring")).collect();
        assert_eq!(about_the_ring.len(), 1);
        assert_mentions(about_the_ring[0], &["using epoll", "seccomp"]);
    });
}

#[derive(Default)]
pub struct Warnings(pub Mutex<Vec<String>>);

impl Subscriber for Warnings {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        *metadata.level() == Level::WARN
    }

    fn event(&self, event: &Event<'_>) {
        self.0.lock().unwrap().push(format!("{event:?}"));
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

/// Limits locked memory, and tells whether this kernel counts rings against that.
fn limit_locked_memory(bytes: u64) -> bool {
    // A user's processes share the limit. Where it may, the test becomes a user of its own.
    let _ = set_thread_res_uid(Uid::from_raw(60_000 + process::id() % 5000), geteuid(), geteuid());
    // This capability lifts the limit.
    let mut sets = capabilities(None).unwrap();
    sets.effective.remove(CapabilitySet::IPC_LOCK);
    set_capabilities(None, sets).unwrap();
    limit(Resource::Memlock, 0);
    let kernel_charges_for_rings = probe_uring().is_err();
    limit(Resource::Memlock, bytes);
    kernel_charges_for_rings
}

/// Runs `work` with just so many descriptors left to open.
fn with_spare<T>(spare: usize, work: impl FnOnce() -> T) -> T {
    let _taken = take_all_descriptors_but(spare);
    work()
}

pub fn take_all_descriptors_but(spare: usize) -> Vec<OwnedFd> {
    limit(Resource::Nofile, 256);
    let mut taken: Vec<_> = iter::from_fn(|| stderr().as_fd().try_clone_to_owned().ok()).collect();
    taken.truncate(taken.len() - spare);
    taken
}

#[test]
fn a_memlock_limit_that_stops_one_ring_stops_all_and_is_named() {
    in_own_process([()], |()| {
        start_shards(Io::Epoll, 1).unwrap();
        let before = descriptors();
        let kernel_charges_for_rings = limit_locked_memory(64 << 10);
        let started = start_shards(Io::Uring, 32);
        if kernel_charges_for_rings {
            assert_mentions(&started.unwrap_err(), &["memlock limit of 64 KiB", "ulimit -l"]);
            assert_eq!(start_shards(Io::Auto, 32), Ok(Io::Epoll));
        } else {
            assert_eq!(started, Ok(Io::Uring));
        }
        assert_eq!(descriptors(), before);
    });
}

#[test]
fn starts_under_a_memlock_limit_leak_no_descriptor() {
    in_own_process([()], |()| {
        start_shards(Io::Epoll, 1).unwrap();
        let before = descriptors();
        for kib in (4..=64).step_by(4) {
            let kernel_charges_for_rings = limit_locked_memory(kib << 10);
            for shards in [1, 1, 3].repeat(5) {
                let io = start_all_or_none(Io::Auto, shards).unwrap();
                assert!(kernel_charges_for_rings || io == Io::Uring, "{kib} KiB refused no ring");
            }
        }
        assert_eq!(descriptors(), before);
    });
}

#[test]
fn running_out_of_locked_memory_at_any_ring_starts_no_shard_and_leaks_nothing() {
    in_own_process(0..=10, |pages| {
        start_shards(Io::Epoll, 1).unwrap();
        limit(Resource::Memlock, getrlimit(Resource::Memlock).current.unwrap_or(1 << 30));
        charge_for_rings(pages);
        let before = descriptors();
        match start_shards(Io::Uring, 3) {
            Ok(_) => assert_eq!(pages, 10),
            Err(error) => {
                assert!(pages < 10, "{error}");
                assert_mentions(&error, &["ulimit -l"]);
            }
        }
        assert_eq!(descriptors(), before);
    });
}

#[test]
fn running_out_of_descriptors_at_any_step_starts_no_shard_and_leaks_none() {
    in_own_process([Io::Uring, Io::Epoll, Io::Auto], |io| {
        start_shards(io, 1).unwrap();
        let before = descriptors();
        let enough = (0..40).find(|&spare| {
            let started = with_spare(spare, || start_all_or_none(io, 3));
            assert_eq!(descriptors(), before, "with {spare} to spare");
            started.inspect_err(assert_names_the_limit).is_ok()
        });
        assert!(enough.is_some_and(|spare| spare > 12), "{enough:?} were enough");
    });
}

#[test]
fn a_process_whose_first_runtime_lacks_descriptors_gets_the_same_error() {
    in_own_process(0..6, |spare| {
        assert_names_the_limit(&with_spare(spare, || start_all_or_none(Io::Auto, 1)).unwrap_err());
    });
}

#[test]
fn producers_that_compete_for_the_last_descriptors_leak_none() {
    in_own_process([()], |()| {
        start_shards(Io::Uring, 1).unwrap();
        let before = descriptors();
        let compete = || {
            let starts = (0..10).map(|_| start_all_or_none(Io::Uring, 1));
            starts.filter_map(Result::err).for_each(|error| assert_names_the_limit(&error));
        };
        for spare in 6..16 {
            with_spare(spare, || {
                thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(compete))))
            });
        }
        assert_eq!(descriptors(), before);
    });
}

#[test]
fn a_producer_either_fails_at_its_start_or_has_descriptors_for_two_sockets() {
    in_own_process(BACK_ENDS, |io| {
        let (_listener, address) = listener();
        let settings = Settings { io, ..Settings::default() };
        let enough = (0..40).find(|&spare| {
            with_spare(spare, || {
                let started = ScriptedShard::try_with(settings.clone());
                let Ok(shard) = started.inspect_err(assert_names_the_limit) else { return false };
                shard.instruct([connect(1, address), connect(2, address)]);
                (0..2).for_each(|_| next_is!(shard, Report::Connected(_) => ()));
                true
            })
        });
        assert!(enough.is_some());
    });
}

#[test]
fn a_connection_that_lacks_a_descriptor_names_the_limit_and_the_next_one_works() {
    in_own_process(BACK_ENDS, |io| {
        let (shard, (listener, address)) = (ScriptedShard::on(io), listener());
        for instruction in [connect(1, address), connect_to_name(2, "localhost", address.port())] {
            assert_names_the_limit(&with_spare(0, || {
                shard.instruct([instruction]);
                next_is!(shard, Report::Closed(cause) => cause)
            }));
        }
        shard.connect(3, &listener);
    });
}

#[track_caller]
pub fn assert_names_the_limit(error: &Error) {
    assert_eq!(error.kind(), ErrorKind::System, "{error}");
    assert_mentions(error, &["ulimit -n"]);
}
