//! The argument of a SENDMSG on a ring, with all that it points to.

use std::mem;

use bytes::Bytes;

use super::outbox::{IOV_MAX, Outbox};

pub struct SendMsgArgs {
    pub header: libc::msghdr,
    slices: Vec<libc::iovec>,
    parts: Vec<Bytes>,
}

impl SendMsgArgs {
    pub fn empty() -> Box<Self> {
        // SAFETY: `msghdr` is integers and raw pointers, for which zero is valid. Some targets
        // give it private padding, so it cannot be written as a literal.
        let header = unsafe { mem::zeroed() };
        Box::new(Self { header, slices: Vec::new(), parts: Vec::new() })
    }

    pub fn take_from(&mut self, outbox: &mut Outbox) {
        self.parts.extend(outbox.parts.drain(..outbox.parts.len().min(IOV_MAX)));
        self.slices.clear();
        self.slices.extend(self.parts.iter().map(|part| libc::iovec {
            iov_base: part.as_ptr().cast_mut().cast(),
            iov_len: part.len(),
        }));
        self.header.msg_iov = self.slices.as_mut_ptr();
        self.header.msg_iovlen = self.slices.len() as _;
    }

    pub fn len(&self) -> usize {
        self.parts.iter().map(Bytes::len).sum()
    }

    pub fn return_to(&mut self, outbox: &mut Outbox) {
        self.parts.drain(..).rev().for_each(|part| outbox.parts.push_front(part));
    }
}
