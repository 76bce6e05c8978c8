//! The steps that the workloads with and without transactions share.

use std::time::Duration;

use kring::{Error, Fate};

use super::run::{Admitted, RareCase, Run};

impl Run {
    /// A connect may fail only for a fault.
    pub async fn connect<T, F>(&self, connect: impl Fn(kring::Config) -> F) -> (T, usize)
    where
        F: Future<Output = Result<T, Error>>,
    {
        loop {
            if self.random.one_in(4) {
                self.start_faults();
            }
            while self.successors.get() > 0 {
                self.sim.sleep(Duration::from_millis(50)).await;
            }
            let producer = self.sim.producers();
            match connect(self.plan.config(&self.sim)).await {
                Ok(connected) => return (connected, producer),
                Err(error) => {
                    tracing::info!(%error, "connect failed");
                    assert!(!self.plan.is_fault_free(), "connect failed with no fault: {error}");
                    self.sim.sleep(self.plan.delivery_timeout).await;
                }
            }
        }
    }

    /// Demands that the attempt succeeds once connections and backoffs have had time to recover.
    pub async fn make_progress(&self, attempt: impl AsyncFn() -> Result<(), String>) {
        let recovery = self.plan.request_timeout * 4 + Duration::from_secs(5);
        let deadline = self.sim.now() + recovery;
        loop {
            let started = self.sim.now();
            let Err(cause) = attempt().await else { return };
            assert!(started < deadline, "no progress after healing: {cause}");
            self.sim.sleep(Duration::from_millis(500)).await;
        }
    }

    /// Drops a local producer, which must settle every receipt, and log how many failed.
    pub fn drop_local(&self, producer: usize) {
        let admitted = self.admitted.borrow();
        let own = admitted.iter().filter(|record| record.producer == producer);
        let unsettled = Vec::from_iter(own.filter(|record| record.receipt.try_wait().is_none()));
        tracing::info!(producer, "dropping");
        let line = self.sim.drop_local(producer);
        let fails_as = |record: &Admitted, fate| record.result().is_err_and(|it| it.fate == fate);
        let [unsent, in_doubt] = [Fate::NotWritten, Fate::MaybeWritten]
            .map(|fate| unsettled.iter().filter(|record| fails_as(record, fate)).count());
        let counts = format!("({unsent} not written, {in_doubt} in doubt)");
        let is_right = line.as_ref().map_or(unsent + in_doubt == 0, |line| line.contains(&counts));
        assert!(is_right, "a drop logged {line:?}, not {counts}");
        self.reach(RareCase::DroppedUnsent, unsent > 0);
        self.reach(RareCase::DroppedInFlight, in_doubt > 0);
    }

    /// Lets some of the time pass that a timeout needs.
    pub async fn pause(&self) {
        self.sim
            .sleep(self.random.span(self.plan.delivery_timeout.min(Duration::from_secs(10))))
            .await;
    }
}
