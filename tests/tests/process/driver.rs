//! The I/O layer leaves nothing behind, and raises no signal.

use std::io::Read;
use std::time::Duration;

use bytes::Bytes;
use kring_engine::{ErrorKind, Settings};
use rustix::net::sockopt::set_socket_linger;

use crate::own_process::{BACK_ENDS, descriptors, in_own_process, kring_threads};
use crate::restrictions::start_shards;
use crate::scripted::{Instruction, Report, ScriptedShard, close, connect, next_is, write};
use crate::support::{DeadPort, accept, assert_mentions, listener, wait_until};

#[test]
fn giving_up_a_thousand_reads_and_connects_leaks_no_descriptor() {
    in_own_process(BACK_ENDS, |io| {
        let (shard, (listener, _), silent) =
            (ScriptedShard::on(io), listener(), DeadPort::silent());
        let before = descriptors();
        for id in (0..2000).step_by(2) {
            shard.instruct([connect(id, silent.address)]);
            let mut peer = shard.connect(id + 1, &listener);
            shard.instruct([close(id), close(id + 1)]);
            assert_eq!(peer.read_to_end(&mut Vec::new()).unwrap(), 0, "the peer must see the end");
        }
        wait_until("every socket is closed", || descriptors() == before);
    });
}

#[test]
fn a_shard_that_ends_or_panics_with_work_pending_first_reclaims_it() {
    let cases =
        BACK_ENDS.into_iter().flat_map(|io| [(io, Instruction::Finish), (io, Instruction::Panic)]);
    in_own_process(cases, |(io, ending)| {
        let ((listener, _), silent) = (listener(), DeadPort::silent());
        // With some features, the first tokio runtime opens descriptors for good.
        start_shards(io, 1).unwrap();
        let before = descriptors();
        let shard =
            ScriptedShard::with(Settings { io, send_buffer: Some(1), ..Settings::default() });
        let mut peer = shard.connect(1, &listener);
        let blocked = Bytes::from(vec![1; 4 << 20]);
        shard.instruct([connect(2, silent.address), write(1, [blocked.clone()])]);
        peer.read_exact(&mut [0]).unwrap();

        let panics = matches!(ending, Instruction::Panic);
        shard.instruct([ending]);
        let cause = next_is!(shard, Report::Exited(cause) => cause);
        assert_eq!(cause.as_ref().map(|cause| cause.kind()), panics.then_some(ErrorKind::Internal));
        cause.iter().for_each(|cause| assert_mentions(cause, &["as instructed"]));
        assert!(blocked.is_unique());
        drop(peer);
        assert_eq!(descriptors(), before, "although the machine's mailbox still holds its waker");
        wait_until("the thread is gone", || kring_threads().is_empty());
    });
}

#[test]
fn a_reset_in_the_middle_of_a_write_is_an_error_and_not_a_signal() {
    in_own_process(BACK_ENDS, |io| {
        // SAFETY: the default action is valid for SIGPIPE, and no handler is replaced.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
        let (shard, (listener, address)) = (ScriptedShard::on(io), listener());
        let large = Bytes::from(vec![1; 16 << 20]);
        let mut next_id = 0;
        // One connection writes directly, and several through the ring.
        for width in [1, 4].repeat(10) {
            let ids = next_id..next_id + width;
            next_id += width;
            shard.instruct(ids.clone().map(|id| connect(id, address)));
            let peers: Vec<_> = ids.clone().map(|_| accept(&listener)).collect();
            ids.clone().for_each(|_| next_is!(shard, Report::Connected(_) => ()));
            // The shard has no chance to see this FIN. So its write draws a reset, and the next
            // one gets EPIPE.
            let hang_up = Instruction::Call(Box::new(move || drop(peers)));
            shard.instruct(ids.clone().map(|id| write(id, [large.clone()])).chain([hang_up]));
            for _ in ids {
                let cause = next_is!(shard, Report::Closed(cause) => cause);
                assert_eq!(cause.kind(), ErrorKind::Connection);
            }
        }

        let mut peer = shard.connect(next_id, &listener);
        shard.instruct([write(next_id, [large])]);
        peer.read_exact(&mut [0]).unwrap();
        set_socket_linger(&peer, Some(Duration::ZERO)).unwrap();
        drop(peer);
        let cause = next_is!(shard, Report::Closed(cause) => cause);
        assert_mentions(&cause, &[&address.to_string()]);
    });
}
