//! Drives one load: starts the senders and readers, shows their progress, and verifies what they sent.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use kring_mock::Cluster;

use super::assemble::{RawMeasurements, RunOutcome, assemble};
use super::context::{DrainStage, RunContext, SECOND};
use super::harness::{Harness, MOCK_MEMORY, Producers};
use super::interrupt::MAX_SLEEP;
use super::progress::Progress;
use super::readers::Readers;
use super::resource_usage::ResourceUsage;
use super::sender_handle::SenderHandle;
use crate::admin::ClusterMetadata;
use crate::exit::Failure;
use crate::load::Load;
use crate::output::note;
use crate::unique_id::unique_id;
use crate::verify::{SentLog, Verifier};

/// Time for the senders to start before their first record is due.
const START_DELAY: Duration = Duration::from_millis(20);

impl Harness {
    /// With `verbose`, progress is shown in a pipe as well as on a terminal.
    pub fn drive(&mut self, load: &Load, verbose: bool) -> Result<RunOutcome, Failure> {
        let metadata = self.admin.describe(&load.topics)?;
        let id = unique_id()?;
        let verifier =
            load.verify.then(|| Verifier::new(&mut self.admin, &metadata)).transpose()?;
        let (mut outcome, sent_logs) = self.send((load, id), &metadata, verbose)?;
        let result = &mut outcome.result;
        result.topics = self.topics.clone();
        result.workload_changes = self.workload_changes.clone();
        if let Some(verifier) = verifier {
            match verifier.verify(&mut self.admin, id, sent_logs, load.settings.transaction_timeout)
            {
                Ok(found) => result.verification = Some(found),
                Err(error) => result.missed_goals.push(format!("--verify did not finish: {error}")),
            }
        }
        Ok(outcome)
    }

    /// Gives the outcome, and for `--verify` what each stream sent.
    fn send(
        &mut self,
        (load, id): (&Load, u64),
        metadata: &ClusterMetadata,
        verbose: bool,
    ) -> Result<(RunOutcome, Vec<SentLog>), Failure> {
        let Self { admin, settings, producers, contents, mock, .. } = self;
        let (settings, producers, contents) = (&*settings, &*producers, &*contents);
        thread::scope(|scope| {
            let readers = (load.reading.as_ref()).map(|reading| {
                Readers::connect(scope, (load, reading), (admin, settings), metadata)
            });
            let mut readers = readers.transpose().map_err(|failure| failure.about("readers"))?;
            let (running, finished) = mpsc::channel::<()>();
            let spawn = |index| SenderHandle::spawn(scope, load, producers, index, running.clone());
            let senders: Vec<_> = (0..load.threads).map(spawn).collect::<Result<_, _>>()?;
            drop(running);
            let io: Vec<_> =
                senders.iter().map(SenderHandle::await_connected).collect::<Result<_, _>>()?;

            let (origin, started_at) = start_time(load.start_at);
            let started_at = started_at.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
            let context =
                Arc::new(RunContext::new((load, id), contents, metadata, (origin, started_at)));
            let before = producers.usage();
            readers.iter().for_each(|readers| readers.start(&context));
            senders.iter().for_each(|sender| sender.start(context.clone()));
            let mut usage = watch(
                &context,
                &finished,
                Watched { producers, mock, readers: &mut readers },
                before,
                verbose,
            );
            usage.resize(context.plan.phases.len() + 1, producers.usage());

            let mut senders = Vec::from_iter(senders.into_iter().map(SenderHandle::join));
            let mut sent_logs = Vec::new();
            for (stats, _) in &mut senders {
                usage.iter_mut().zip(&stats.local_producer).for_each(|(sum, own)| sum.add(own));
                sent_logs.append(&mut stats.sent_logs);
            }
            let phases = senders.iter().flat_map(|(stats, _)| &stats.phases);
            let acked = phases.map(|phase| phase.records.acked).sum();
            let (readers, lag) = readers.map(|it| it.finish(&context, acked)).unwrap_or_default();
            let mut outcome = assemble(&context, &RawMeasurements { senders, readers, lag, usage });
            outcome.result.started_at_ms = started_at.as_millis() as u64;
            outcome.result.io = format!("{:?}", io[0]).to_lowercase();
            Ok((outcome, sent_logs))
        })
    }
}

struct Watched<'a, 'scope, 'env> {
    producers: &'a Producers,
    mock: &'a Option<Cluster>,
    readers: &'a mut Option<Readers<'scope, 'env>>,
}

/// Waits for the senders. Gives the usage at the start of each phase that was reached.
fn watch(
    context: &RunContext<'_>,
    finished: &mpsc::Receiver<()>,
    Watched { producers, mock, readers }: Watched<'_, '_, '_>,
    before: ResourceUsage,
    verbose: bool,
) -> Vec<ResourceUsage> {
    let (mut usage, mut progress) = (vec![before], Progress::new(verbose, readers.is_some()));
    let mock = mock.as_ref().filter(|_| context.load.verify);
    let stored = || mock.map_or(0, |mock| mock.counters().bytes);
    let mock_full = stored() + MOCK_MEMORY;
    loop {
        let now = context.now();
        let next_stretch = context.plan.phases.get(usage.len()).map(|phase| phase.start);
        if next_stretch.is_some_and(|start| start <= now) {
            usage.push(producers.usage());
            continue;
        }
        if stored() > mock_full && !context.is_stopped() {
            note("The load ends here: the embedded mock keeps at most 1 GiB for --verify.");
            context.stop();
        }
        readers.iter_mut().for_each(|readers| readers.watch_drain(context));
        let label = match context.plan.phases[context.plan.first_measured].start {
            _ if context.is_stopped() => "  (flushing)",
            start if now < start + MAX_SLEEP * 2 => "  (warm-up)",
            _ => match context.drain_stage(now) {
                Some(DrainStage::Building) => "  (readers pause)",
                Some(DrainStage::Draining) => "  (draining)",
                _ => "",
            },
        };
        // Senders report each second just after it ends.
        progress.show(now.saturating_sub(MAX_SLEEP / 2) / SECOND, &context.live, label);
        let sleep = Duration::from_nanos(
            next_stretch.map_or(MAX_SLEEP, |start| MAX_SLEEP.min(start - now)),
        );
        if finished.recv_timeout(sleep) == Err(RecvTimeoutError::Disconnected) {
            return usage;
        }
    }
}

fn start_time(wanted: Option<SystemTime>) -> (Instant, SystemTime) {
    let (now, wall) = (Instant::now(), SystemTime::now());
    let wait = match wanted.map(|wanted| wanted.duration_since(wall)) {
        None => START_DELAY,
        Some(Ok(wait)) => {
            note(format_args!("Waiting {:.1} s for --start-at.", wait.as_secs_f64()));
            wait
        }
        Some(Err(late)) => {
            note(format_args!("Starting {:.1} s after --start-at.", late.duration().as_secs_f64()));
            START_DELAY
        }
    };
    (now + wait, wall + wait)
}
