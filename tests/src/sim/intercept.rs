//! Replies that no correct broker gives: the test takes one off the wire, and sends what it likes.

use std::time::Duration;

use kring_mock::{Api, Effect, Fault};

use super::scheduler::Scheduler;
use super::step::{NetworkStep, SocketId, Step};
use super::world::Sim;

/// A reply that has not reached the producer, and never will unless it is sent on.
pub struct Intercepted {
    /// Without its length prefix.
    pub frame: Vec<u8>,
    sim: Sim,
    socket: SocketId,
}

impl Sim {
    /// Runs the world until a request of this kind is answered. Nothing else may be held.
    pub fn intercept(&self, api: Api) -> Intercepted {
        self.inject(Fault::new(api, Effect::HoldReply));
        self.run_until(|| self.counters().held == 1);
        let (world, mut aside) = (&mut *self.world.borrow_mut(), Scheduler::new(0));
        world.network.collect_replies(&mut world.scheduler);
        self.release();
        world.network.collect_replies(&mut aside);
        let (mut bytes, mut socket) = (Vec::new(), None);
        while let Some(Step::Network(NetworkStep::ToShard(to, Some(piece)))) =
            aside.next(Duration::MAX, None)
        {
            bytes.extend(piece);
            socket = Some(to);
        }
        let socket = socket.expect("the request has a reply");
        Intercepted { frame: bytes.split_off(4), sim: self.clone(), socket }
    }
}

impl Intercepted {
    /// Sends the frame as it is now, with a true length prefix.
    pub fn send_on(&self) {
        self.send_raw(&[&(self.frame.len() as u32).to_be_bytes()[..], &self.frame].concat());
    }

    pub fn send_raw(&self, bytes: &[u8]) {
        let step = NetworkStep::ToShard(self.socket, Some(bytes.to_vec().into()));
        self.sim.world.borrow_mut().scheduler.schedule_soon(Step::Network(step));
    }
}
