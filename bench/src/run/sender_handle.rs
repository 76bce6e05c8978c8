//! Starts a sender thread, and keeps its connecting and closing out of the measured load.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, Scope, ScopedJoinHandle};

use kring::Io;

use super::context::RunContext;
use super::harness::Producers;
use super::local_producer::LocalProducer;
use super::send_target::SendTarget;
use super::sender::{SenderThread, SenderTimes};
use super::sender_stats::SenderStats;
use crate::exit::Failure;
use crate::load::Load;

/// Dropping it before `start` ends the thread.
pub struct SenderHandle<'scope, 'env> {
    thread: ScopedJoinHandle<'scope, Option<(SenderStats<'env>, SenderTimes)>>,
    connected: Receiver<Result<Io, Failure>>,
    start: Sender<Arc<RunContext<'env>>>,
}

impl<'scope, 'env> SenderHandle<'scope, 'env> {
    /// The thread drops `running` once all its records have their results.
    pub fn spawn(
        scope: &'scope Scope<'scope, 'env>,
        load: &'env Load,
        producers: &'env Producers,
        index: u32,
        running: Sender<()>,
    ) -> Result<Self, Failure> {
        let (report, connected) = mpsc::channel();
        let (start, started) = mpsc::channel::<Arc<RunContext<'_>>>();
        let body = move || {
            let local = load.local.then(|| LocalProducer::connect(&producers.config, load, index));
            let local = local.transpose().map_err(|failure| report.send(Err(failure))).ok()?;
            let (io, targets, first_stream) = match &local {
                Some(producer) => (producer.io, vec![SendTarget::local(producer)], index),
                None => {
                    let earlier = (0..index).flat_map(|it| producers.of_thread(it, load.threads));
                    let first = earlier.count() as u32;
                    let own = producers.of_thread(index, load.threads).zip(first..);
                    let targets = own.map(|((it, topics), at)| it.target(topics.clone(), load, at));
                    (producers.io(), targets.collect(), first)
                }
            };
            report.send(Ok(io)).ok()?;
            let (context, part) = (started.recv().ok()?, load.worker.split(index, load.threads));
            let sent =
                SenderThread::new(&context, part, targets, first_stream, local.as_ref()).run();
            drop(running);
            // Until `join`, so that the CPU time of closing is not counted.
            let _ = started.recv();
            Some(sent)
        };
        let thread = (thread::Builder::new().name(format!("sender-{index}")))
            .spawn_scoped(scope, body)
            .map_err(|error| {
                Failure::usage(format!("--threads: cannot start a thread: {error}"))
            })?;
        Ok(Self { thread, connected, start })
    }

    /// Waits until the thread can send, and tells which I/O back end its producers use.
    pub fn await_connected(&self) -> Result<Io, Failure> {
        self.connected.recv().expect("a sender failed")
    }

    pub fn start(&self, context: Arc<RunContext<'env>>) {
        self.start.send(context).expect("a sender failed");
    }

    pub fn join(self) -> (SenderStats<'env>, SenderTimes) {
        drop(self.start);
        self.thread.join().ok().flatten().expect("a sender failed")
    }
}
