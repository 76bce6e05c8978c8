//! Drives one load: starts the senders, watches over them, and verifies what they sent.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use super::assemble::{Outcome, Readings, assemble};
use super::interrupt::{NAP, interrupted, rest};
use super::progress::{Live, Progress};
use super::rig::{MOCK_MEMORY, Rig};
use super::sender::Sender;
use super::usage::Usage;
use crate::exit::Failure;
use crate::load::{Load, Payloads, Plan};
use crate::output::note;
use crate::verify::Verifier;

pub const SECOND: u64 = 1_000_000_000;
/// Time for the senders to start before their first record is due.
const LEAD: Duration = Duration::from_millis(20);

/// What the senders of one load share.
pub struct Job<'a> {
    pub load: &'a Load,
    pub plan: Plan,
    pub payloads: &'a Payloads,
    /// Tells this load's records from all others.
    pub id: u64,
    /// Where each topic's partitions start if all are numbered in a row, and then their count.
    pub lines: Vec<usize>,
    pub live: Live,
    origin: Instant,
    stopped: AtomicBool,
}

impl Job<'_> {
    /// Nanoseconds since the start.
    #[inline]
    pub fn now(&self) -> u64 {
        self.origin.elapsed().as_nanos() as u64
    }

    pub fn wait_for_start(&self) {
        rest(self.origin.saturating_duration_since(Instant::now()));
    }

    pub fn stop(&self) {
        self.stopped.store(true, Relaxed);
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.load(Relaxed) || interrupted()
    }
}

impl Rig {
    /// With `verbose`, progress is shown in a pipe as well as on a terminal.
    pub fn drive(&mut self, load: &Load, verbose: bool) -> Result<Outcome, Failure> {
        let layout = self.admin.describe(&load.topics)?;
        let verifier = load.verify.then(|| Verifier::new(&mut self.admin, &layout)).transpose()?;
        let mut lines = vec![0];
        for topic in &layout.topics {
            lines.push(lines[lines.len() - 1] + topic.leaders.len().max(1));
        }
        let (origin, started_at) = start_time(load.start_at);
        let job = Job {
            load,
            plan: load.plan(),
            payloads: &self.payloads,
            id: fastrand::u64(..),
            lines,
            live: Live::default(),
            origin,
            stopped: AtomicBool::new(false),
        };
        let mut readings = self.send(&job, verbose)?;
        let ledgers = readings.senders.iter_mut().flat_map(|(tally, _)| tally.ledgers.drain(..));
        let (id, ledgers) = (job.id, ledgers.collect());

        let mut outcome = assemble(&job, &readings, &layout);
        let result = &mut outcome.result;
        let since_1970 = started_at.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        result.started_at_ms = since_1970.as_millis() as u64;
        result.io = format!("{:?}", self.clients[0].0.io()).to_lowercase();
        result.topics = self.topics.clone();
        if let Some(verifier) = verifier {
            match verifier.verify(&mut self.admin, id, ledgers, load.settings.transaction_timeout) {
                Ok(found) => result.verification = Some(found),
                Err(error) => result.missed_goals.push(format!("--verify did not finish: {error}")),
            }
        }
        Ok(outcome)
    }

    fn send(&self, job: &Job<'_>, verbose: bool) -> Result<Readings, Failure> {
        let threads = job.load.threads;
        let before = self.usage();
        thread::scope(|scope| {
            let (running, finished) = mpsc::channel::<()>();
            let (mut senders, mut streams) = (Vec::new(), 0);
            for index in 0..threads {
                let outlets = self.outlets(index, threads);
                let (running, first_stream) = (running.clone(), streams);
                streams += outlets.len() as u32;
                let spawned = thread::Builder::new().name(format!("sender-{index}")).spawn_scoped(
                    scope,
                    move || {
                        let _running = running;
                        let share = job.load.worker.split(index, threads);
                        Sender::new(job, share, outlets, first_stream).run()
                    },
                );
                senders.push(spawned.map_err(|error| {
                    job.stop();
                    Failure::usage(format!("--threads: cannot start a thread: {error}"))
                })?);
            }
            drop(running);
            let mut usage = self.watch(job, &finished, before, verbose);
            usage.resize(job.plan.stretches.len() + 1, self.usage());
            let senders = senders.into_iter().map(|sender| sender.join().expect("a sender failed"));
            Ok(Readings { senders: senders.collect(), usage })
        })
    }

    /// Waits for the senders. Gives the usage at the start of each stretch that was reached.
    fn watch(
        &self,
        job: &Job<'_>,
        finished: &mpsc::Receiver<()>,
        before: Usage,
        verbose: bool,
    ) -> Vec<Usage> {
        let (mut usage, mut progress) = (vec![before], Progress::new(verbose));
        let mock = self.mock.as_ref().filter(|_| job.load.verify);
        let stored = || mock.map_or(0, |mock| mock.counters().bytes);
        let mock_full = stored() + MOCK_MEMORY;
        loop {
            let now = job.now();
            let next_stretch = job.plan.stretches.get(usage.len()).map(|stretch| stretch.start);
            if next_stretch.is_some_and(|start| start <= now) {
                usage.push(self.usage());
                continue;
            }
            if stored() > mock_full && !job.is_stopped() {
                note("The load ends here: the embedded mock keeps at most 1 GiB for --verify.");
                job.stop();
            }
            let phase = match job.plan.stretches[job.plan.first_measured].start {
                _ if job.is_stopped() => "  (flushing)",
                start if now < start + NAP * 2 => "  (warm-up)",
                _ => "",
            };
            // Senders report each second just after it ends.
            progress.show(now.saturating_sub(NAP / 2) / SECOND, &job.live, phase);
            let sleep =
                Duration::from_nanos(next_stretch.map_or(NAP, |start| NAP.min(start - now)));
            if finished.recv_timeout(sleep) == Err(RecvTimeoutError::Disconnected) {
                return usage;
            }
        }
    }
}

fn start_time(wanted: Option<SystemTime>) -> (Instant, SystemTime) {
    let (now, wall) = (Instant::now(), SystemTime::now());
    let wait = match wanted.map(|wanted| wanted.duration_since(wall)) {
        None => LEAD,
        Some(Ok(wait)) => {
            note(format_args!("Waiting {:.1} s for --start-at.", wait.as_secs_f64()));
            wait
        }
        Some(Err(late)) => {
            note(format_args!("Starting {:.1} s after --start-at.", late.duration().as_secs_f64()));
            LEAD
        }
    };
    (now + wait, wall + wait)
}
