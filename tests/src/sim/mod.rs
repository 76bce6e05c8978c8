//! Real producers against the mock cluster, in one thread, on virtual time.
//!
//! Nothing happens except inside [`Sim::wait`], [`Sim::run_for`] and [`Sim::run_until`]. Shards and
//! futures run only when woken, so a missed wake-up shows as a hang. A hang or a spin is a panic.
//! Never call a blocking `.wait()` of the producer here: pass the future to [`Sim::wait`].

mod intercept;
mod local;
pub mod log;
mod network;
mod scheduler;
mod step;
mod tasks;
mod thread;
mod world;

pub use intercept::Intercepted;
pub use local::LocalIo;
pub use scheduler::Delays;
pub use tasks::Task;
pub use world::{DAY_MS, Sim};
