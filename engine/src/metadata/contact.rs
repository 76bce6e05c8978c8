//! Whether any broker answers look-ups.

use crate::network::Context;
use crate::time::Time;
use crate::{Error, ErrorKind};

#[derive(Default)]
pub struct ClusterContact {
    /// When the last look-up that was answered had been sent.
    pub confirmed_at: Option<Time>,
    /// Since then: how many attempts have failed, and when the first did.
    failures: Option<(usize, Time)>,
    /// Why no broker is in reach, and when that was last found.
    pub lost: Option<(Error, Time)>,
    has_changed: bool,
}

impl ClusterContact {
    pub fn on_answer(&mut self, asked: Time) {
        (self.confirmed_at, self.failures) = (Some(asked), None);
        self.has_changed |= self.lost.take().is_some();
    }

    /// Every address gets its turn, unless they are silent and each takes a whole timeout.
    pub fn on_failure(&mut self, cx: &Context, error: Error) {
        let (count, since) = self.failures.get_or_insert((0, cx.now));
        *count += 1;
        if *count > cx.brokers.len() + cx.settings.bootstrap.len()
            || cx.now >= *since + cx.settings.connect_timeout.saturating_mul(2)
        {
            let cause = Error::new(ErrorKind::Connection, "no broker is in reach");
            self.has_changed |= self.lost.replace((cause.after(Some(error)), cx.now)).is_none();
        }
    }

    /// If contact was lost or regained since the last call, gives the cause of the loss or none.
    pub fn take_change(&mut self) -> Option<Option<Error>> {
        std::mem::take(&mut self.has_changed).then(|| self.lost.clone().map(|(cause, _)| cause))
    }
}
