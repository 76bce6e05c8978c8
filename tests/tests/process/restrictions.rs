//! Hosts that forbid or limit io_uring.

use std::sync::{Arc, mpsc};

use kring_engine::io::{probe_uring, start};
use kring_engine::{Error, ErrorKind, Io, Settings};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities, set_no_new_privs};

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

/// Starts shards that end at once, and checks that either all of them ran or none.
pub fn start_shards(io: Io, shards: usize) -> Result<Io, Error> {
    let (sender, made) = mpsc::channel();
    let make = move |shard| sender.send(shard).map(|()| finished()).unwrap();
    let started = start(&Arc::new(Settings { io, shards, ..Settings::default() }), make, |_, _| ());
    assert_eq!(made.iter().count(), if started.is_ok() { shards } else { 0 });
    wait_until("the threads are gone", || kring_threads().is_empty());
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
        for spare in 2..9 {
            limit(Resource::Nofile, 256);
            limit(Resource::Nofile, descriptors() as u64 + spare);
            let error = start_shards(io, 8).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::System);
            assert_mentions(&error, &["ulimit -n"]);
        }
    });
}
