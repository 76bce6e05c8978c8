//! Starts and ends the shards' threads.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::task::Poll;

use super::backend::Backend;
use super::descriptors;
use super::driver_task::DriverTask;
use super::epoll::Epoll;
use super::offload::{catch, pin_to, spawn};
use super::probe::{Probe, on_chosen};
use super::uring::Uring;
use super::waker::DriverWaker;
use crate::io_event::Machine;
use crate::security::fork::PerProcess;
use crate::{Error, Io, Result, Settings};

const SHARD: &str = "a shard";

/// Producers start one at a time, so that none takes the room that another has just checked.
static STARTING: PerProcess<Vec<()>> = PerProcess::empty();

/// Starts a detached thread for every shard, or none, and tells which back end they use.
///
/// Each thread drives the machine that `make` gives it. Last of all, with the machine dropped and
/// its descriptors closed, it calls `on_exit`, with an error if it panicked.
pub fn start<M: Machine + 'static>(
    settings: &Arc<Settings>,
    make: impl Fn(usize) -> M + Send + Sync + 'static,
    on_exit: impl Fn(usize, Option<Error>) + Send + Sync + 'static,
) -> Result<Io> {
    let launcher =
        Launcher { settings: settings.clone(), make: Arc::new(make), on_exit: Arc::new(on_exit) };
    let on_uring = || {
        let _lock = STARTING.lock();
        let probe = Arc::new(Probe::new()?);
        launcher.launch(move || Uring::new(&probe)).map(|()| Io::Uring)
    };
    let on_epoll = || {
        let _lock = STARTING.lock();
        launcher.launch(Epoll::new).map(|()| Io::Epoll)
    };
    on_chosen(settings.io, on_uring, on_epoll)
}

struct Launcher<M> {
    settings: Arc<Settings>,
    make: Arc<dyn Fn(usize) -> M + Send + Sync>,
    on_exit: Arc<dyn Fn(usize, Option<Error>) + Send + Sync>,
}

impl<M: Machine + 'static> Launcher<M> {
    fn launch<B: Backend>(
        &self,
        open: impl Fn() -> Result<B> + Clone + Send + 'static,
    ) -> Result<()> {
        let mut waiting = Vec::new();
        // One at a time, so that the first failure is the only one.
        let prepared = (0..self.settings.shards).try_for_each(|shard| {
            let (report, readiness) = mpsc::channel();
            let (go, permission) = mpsc::channel();
            let body = self.thread_body(open.clone(), shard, report, permission);
            waiting.push((spawn(format!("kring-shard-{shard}"), body)?, go));
            readiness.recv().expect("a shard reports even if it panics")
        });
        for (thread, go) in waiting {
            if prepared.is_ok() {
                let _ = go.send(());
            } else {
                drop(go);
                let _ = thread.join();
            }
        }
        prepared
    }

    fn thread_body<B: Backend, O: FnOnce() -> Result<B> + Send>(
        &self,
        open: O,
        shard: usize,
        report: mpsc::Sender<Result<()>>,
        permission: mpsc::Receiver<()>,
    ) -> impl FnOnce() + Send + use<B, O, M> {
        let (settings, make, on_exit) =
            (self.settings.clone(), self.make.clone(), self.on_exit.clone());
        move || {
            let prepared = catch(SHARD, || prepare(open, settings, shard)).and_then(|ready| ready);
            let _ = report.send(prepared.as_ref().map(drop).map_err(Error::clone));
            if let (Ok((backend, driver)), Ok(())) = (prepared, permission.recv()) {
                let waker = driver.waker.clone();
                let task = serve(driver, move || make(shard));
                let ended = catch(SHARD, || backend.block_on(&waker, task));
                drop(backend);
                on_exit(shard, ended.and_then(|served| served).err());
            }
        }
    }
}

fn prepare<B: Backend>(
    open: impl FnOnce() -> Result<B>,
    settings: Arc<Settings>,
    shard: usize,
) -> Result<(B, DriverTask<B>)> {
    if let Some(&core) = settings.cores.get(shard) {
        pin_to(core)?;
    }
    let backend = open()?;
    let driver = backend.block_on(&DriverWaker::default(), async { DriverTask::new(settings) })?;
    // A producer needs a socket for metadata and one for records.
    descriptors::check_spare(2)
        .map_err(|cause| descriptors::failure("cannot open sockets to brokers", &cause))?;
    Ok((backend, driver))
}

/// Runs a machine, and closes its connections in good order even if it panics.
async fn serve<M: Machine>(
    mut driver: DriverTask<impl Backend>,
    make: impl FnOnce() -> M,
) -> Result<()> {
    let mut machine = catch(SHARD, make)?;
    let outcome = {
        let mut run = pin!(driver.run(&mut machine));
        poll_fn(|cx| match catch(SHARD, || run.as_mut().poll(cx)) {
            Ok(progress) => progress.map(Ok),
            Err(panic) => Poll::Ready(Err(panic)),
        })
        .await
    };
    driver.close().await;
    outcome.and(catch(SHARD, || drop(machine)))
}
