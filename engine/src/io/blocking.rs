//! Drives a machine on the caller's thread, for tools that have requests of their own.

use std::sync::Arc;

use super::{backend::Backend, driver_task::DriverTask, epoll::Epoll};
use crate::{Result, Settings, io_event::Machine};

/// It has a runtime of its own, so it must not be used or dropped in an async task.
pub struct BlockingDriver(DriverTask<Epoll>, Epoll);

impl BlockingDriver {
    pub fn new(settings: Arc<Settings>) -> Result<Self> {
        let backend = Epoll::new()?;
        Ok(Self(backend.0.block_on(async { DriverTask::new(settings) })?, backend))
    }

    pub fn run(&mut self, machine: &mut impl Machine) {
        self.1.0.block_on(async {
            // Learn first whether a broker has closed its connection since the last run.
            Epoll::yield_to_reactor().await;
            self.0.run(machine).await;
        });
    }
}
