//! Hosts that forbid or limit io_uring.

use std::sync::{Arc, Mutex, mpsc};

use kring_engine::io::{probe_uring, start};
use kring_engine::{Error, ErrorKind, Io, Settings};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities, set_no_new_privs};
use tracing::{Event, Level, Metadata, Subscriber, span};

use crate::fixture::Fixture;
use crate::own_process::{descriptors, in_own_process, kring_threads};
use crate::puppet::finished;
use crate::support::{assert_mentions, wait_until};

/// Makes a system call fail on this thread and on those that it starts, as a container would.
fn forbid(system_call: libc::c_long, errno: i32) {
    let step = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut steps = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, 1, system_call as u32),
        step(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ERRNO | errno as u32),
        step(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    set_no_new_privs(true).unwrap();
    let mode = libc::c_ulong::from(libc::SECCOMP_MODE_FILTER);
    // SAFETY: the program and its steps outlive the call, which copies them.
    assert_eq!(unsafe { libc::prctl(libc::PR_SET_SECCOMP, mode, &program) }, 0);
}

fn limit(resource: Resource, current: u64) {
    setrlimit(resource, Rlimit { current: Some(current), ..getrlimit(resource) }).unwrap();
}

/// Starts shards that end at once, and waits for that.
pub fn start_shards(io: Io, shards: usize) -> Result<Io, Error> {
    let started = start_all_or_none(io, shards);
    wait_until("the threads are gone", || kring_threads().is_empty());
    started
}

fn start_all_or_none(io: Io, shards: usize) -> Result<Io, Error> {
    let (sender, made) = mpsc::channel();
    let make = move |shard| sender.send(shard).map(|()| finished()).unwrap();
    let started = start(&Arc::new(Settings { io, shards, ..Settings::default() }), make, |_, _| ());
    assert_eq!(made.iter().count(), if started.is_ok() { shards } else { 0 });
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
struct Warnings(Mutex<Vec<String>>);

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

#[test]
fn a_memlock_limit_that_stops_one_ring_stops_all_and_is_named() {
    in_own_process([()], |()| {
        // This capability lifts the limit.
        let mut sets = capabilities(None).unwrap();
        sets.effective.remove(CapabilitySet::IPC_LOCK);
        set_capabilities(None, sets).unwrap();
        limit(Resource::Memlock, 0);
        let kernel_charges_for_rings = probe_uring().is_err();

        limit(Resource::Memlock, 64 << 10);
        let started = start_shards(Io::Uring, 32);
        if kernel_charges_for_rings {
            assert_mentions(&started.unwrap_err(), &["memlock limit of 64 KiB", "ulimit -l"]);
            assert_eq!(start_shards(Io::Auto, 32), Ok(Io::Epoll));
        } else {
            assert_eq!(started, Ok(Io::Uring));
        }
    });
}

#[test]
fn running_out_of_descriptors_at_any_step_starts_no_shard() {
    in_own_process([Io::Uring, Io::Epoll], |io| {
        start_shards(io, 1).unwrap();
        for spare in 0..9 {
            limit(Resource::Nofile, descriptors() as u64 + spare);
            let error = start_all_or_none(io, 8).unwrap_err();
            limit(Resource::Nofile, 256);
            wait_until("the threads are gone", || kring_threads().is_empty());
            assert_eq!(error.kind(), ErrorKind::System);
            assert_mentions(&error, &["ulimit -n"]);
        }
    });
}
