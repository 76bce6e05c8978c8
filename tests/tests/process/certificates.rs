//! Certificate files that are slow to read.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::sync::mpsc;
use std::thread;

use kring::{KeyStore, Tls};
use kring_engine::security::tls_session;

use crate::own_process::in_own_process;
use crate::support::{PATIENCE, wait_until};

/// While a file has a write lease, whoever else opens it blocks, as on a mount that hangs.
fn lease(file: &File, command: libc::c_int) -> libc::c_int {
    // SAFETY: both lease commands take an integer, and touch no memory.
    unsafe { libc::fcntl(file.as_raw_fd(), command, libc::F_WRLCK) }
}

#[test]
fn a_read_that_blocks_holds_up_no_later_connection() {
    in_own_process([()], |()| {
        // SAFETY: ignoring is valid for SIGIO, by which the kernel asks for a lease back.
        unsafe { libc::signal(libc::SIGIO, libc::SIG_IGN) };
        let directory = tempfile::tempdir().unwrap();
        let [path, next] = ["ca.pem", "next.pem"].map(|name| directory.path().join(name));
        for file in [&path, &next] {
            fs::write(file, rcgen::generate_simple_self_signed([]).unwrap().cert.pem()).unwrap();
        }
        let tls = Tls::new().trust(KeyStore::path(&path));
        let start_session = || {
            let (tls, (sender, outcome)) = (tls.clone(), mpsc::channel());
            thread::spawn(move || sender.send(tls_session(&tls, "broker").map(drop)));
            outcome
        };
        let held = File::open(&path).unwrap();
        assert_eq!(lease(&held, libc::F_SETLEASE), 0);
        let blocked = start_session();
        wait_until("the read blocks", || lease(&held, libc::F_GETLEASE) != libc::F_WRLCK);

        fs::rename(&next, &path).unwrap();
        start_session().recv_timeout(PATIENCE).unwrap().unwrap();
        assert!(blocked.try_recv().is_err(), "the later session waited for the first");
        drop(held);
        blocked.recv_timeout(PATIENCE).unwrap().unwrap();
    });
}
