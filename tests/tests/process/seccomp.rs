//! Changes the kernel's answers to this thread, and to those that it starts.

use std::{mem, thread};

use rustix::thread::set_no_new_privs;

/// Makes a system call fail, as a container would.
pub fn forbid(system_call: libc::c_long, errno: i32) {
    assert_eq!(filter([system_call; 2], libc::SECCOMP_RET_ERRNO | errno as u32, 0), 0);
}

/// Acts as a kernel that counts rings against a limit of locked memory, which not all do, and
/// that has not yet freed any ring that was closed.
pub fn charge_for_rings(mut pages_left: u64) {
    const REGISTER_BUFFERS: u64 = 0;
    let calls = [libc::SYS_io_uring_setup, libc::SYS_io_uring_register];
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
    let listener = filter(calls, libc::SECCOMP_RET_USER_NOTIF, flags);
    assert!(listener > 0);
    thread::spawn(move || {
        loop {
            // SAFETY: it is all integers, and the kernel wants them zero.
            let mut call: libc::seccomp_notif = unsafe { mem::zeroed() };
            // SAFETY: the request writes one `seccomp_notif`.
            if unsafe { libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) } != 0 {
                continue;
            }
            let (needs, keeps) = match (call.data.nr.into(), call.data.args) {
                (libc::SYS_io_uring_setup, _) => (2, 2),
                (_, [_, REGISTER_BUFFERS, _, buffers, ..]) => (buffers, 0),
                _ => (0, 0),
            };
            let mut answer =
                libc::seccomp_notif_resp { id: call.id, val: 0, error: -libc::ENOMEM, flags: 0 };
            if needs <= pages_left {
                pages_left -= keeps;
                (answer.error, answer.flags) = (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32);
            }
            // SAFETY: the request reads one `seccomp_notif_resp`.
            unsafe { libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &mut answer) };
        }
    });
}

fn filter(system_calls: [libc::c_long; 2], action: u32, flags: libc::c_ulong) -> libc::c_int {
    let step = |code: u32, jt, jf, k| libc::sock_filter { code: code as u16, jt, jf, k };
    let mut steps = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, 1, 0, system_calls[0] as u32),
        step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, 0, 1, system_calls[1] as u32),
        step(libc::BPF_RET | libc::BPF_K, 0, 0, action),
        step(libc::BPF_RET | libc::BPF_K, 0, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    set_no_new_privs(true).unwrap();
    let mode = libc::c_ulong::from(libc::SECCOMP_SET_MODE_FILTER);
    // SAFETY: the program and its steps outlive the call, which copies them.
    unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &program) as libc::c_int }
}
