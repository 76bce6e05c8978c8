//! Takes the place of `tls` in a build without that feature, where no session can exist.

use std::io;
use std::net::TcpStream;
use std::task::{Context, Poll};

use super::backend::Socket;
use super::outbox::Outbox;
use crate::io_event::Event;
use crate::{Address, Error, Result, Settings};

pub enum TlsSession {}

impl TlsSession {
    pub async fn prepare(_: &Settings, _: &Address) -> Result<Option<Self>> {
        Ok(None)
    }

    pub fn sent(&self) -> u64 {
        match *self {}
    }

    pub fn has_backlog(&self) -> bool {
        match *self {}
    }

    pub fn poll_send(
        &mut self,
        _: &mut Context<'_>,
        _: &mut impl Socket,
        _: &mut Outbox,
    ) -> Poll<io::Result<()>> {
        match *self {}
    }

    pub fn receive(
        &mut self,
        _: &[u8],
        _: &Address,
        _: &mut impl FnMut(Event<'_>),
    ) -> Result<bool> {
        match *self {}
    }

    pub fn explain_end(&self, _: &Address) -> Option<Error> {
        match *self {}
    }

    pub fn send_close_notify(&mut self, _: &TcpStream) {
        match *self {}
    }
}
