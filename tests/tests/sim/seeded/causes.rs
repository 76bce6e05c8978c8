//! A good record fails only for a cause of its own.

use kring::{DeliveryError, Error, ErrorKind, Fate};

use super::plan::Mode;
use super::run::{Admitted, RareCase, Run};

/// A batch's header, and a record's framing and key, at most.
const FRAMING: usize = 100;

impl Run {
    pub fn check_cause(&self, record: &Admitted, error: &DeliveryError) {
        let is_alone = record.spec.is_bad && error.fate == Fate::NotWritten;
        self.reach(RareCase::BadRecordFailedAlone, is_alone);
        self.reach(RareCase::TooOldToRepeat, error.to_string().contains("dated too far back"));
        let is_justified = record.spec.is_bad || self.is_own_cause(record, error);
        assert!(
            is_justified,
            "{:?} failed needlessly after {:?}: {error:?}",
            record.spec, record.took
        );
    }

    pub fn check_fatal(&self, cause: &Error) {
        let is_justified =
            self.may_be_fatal.get() || self.may_time_out_for_good() || self.lacks_epoch(cause);
        assert!(is_justified, "needlessly fatal: {cause}");
    }

    /// Only a fault or a refused record can spend an epoch.
    pub fn lacks_epoch(&self, cause: &Error) -> bool {
        let may_be_spent = !self.plan.is_fault_free() || self.plan.has_bad_records;
        self.plan.is_before_2_5() && may_be_spent && cause.to_string().contains("needs a new epoch")
    }

    fn is_own_cause(&self, record: &Admitted, error: &DeliveryError) -> bool {
        let (plan, causes, topic) = (&self.plan, self.causes.borrow(), record.spec.topic);
        let (kind, code) = (error.cause.kind(), error.cause.broker_code());
        let is_in_doubt = error.fate == Fate::MaybeWritten;
        let is_transactional = plan.mode == Mode::Transactional;
        let is_out_of_retries = plan.retries < u32::MAX
            && (kind == ErrorKind::Connection
                || code.is_some_and(|code| {
                    [2, 3, 5, 6, 7, 8, 19, 20, 51, 56, 89, 100].contains(&code)
                }));
        let may_be_fenced = is_transactional
            && (self.may_be_fatal.get()
                || causes.timed_out
                || plan.transaction_timeout == plan.delivery_timeout);
        if is_out_of_retries || code.is_some_and(|code| causes.codes.contains(&code)) {
            return true;
        }
        match kind {
            // With no retries, a batch is not sent again once a later one has been.
            ErrorKind::InvalidRecord if plan.retries == 0 => plan.has_bad_records,
            ErrorKind::TooLarge
                if plan.retries == 0 && causes.smallest_limit.contains_key(topic) =>
            {
                true
            }
            ErrorKind::Closed => true,
            ErrorKind::UnsupportedVersion => {
                let cannot_ask = plan.is_old() && plan.backdates && is_in_doubt;
                cannot_ask || self.lacks_epoch(&error.cause)
            }
            ErrorKind::Aborted => is_transactional,
            ErrorKind::Stopped => plan.stop_on_failure,
            ErrorKind::Fenced => may_be_fenced,
            // The coordinator's own failure ends the producer.
            ErrorKind::Broker => self.may_be_fatal.get(),
            ErrorKind::TimedOut => {
                !plan.is_fault_free()
                    && record.took + self.stalled.get() >= plan.delivery_timeout * 2 / 3
            }
            ErrorKind::Authorization => causes.denied.contains(topic),
            ErrorKind::UnknownPartition => causes.deleted.contains(topic),
            ErrorKind::UnknownTopic => {
                let has_waited = !plan.is_fault_free() && record.took >= plan.delivery_timeout;
                has_waited
                    || causes.deleted.contains(topic)
                        && (is_in_doubt || is_transactional || self.may_be_overtaken(record))
            }
            ErrorKind::TooLarge => {
                let limit = causes.smallest_limit.get(topic);
                is_in_doubt || limit.is_some_and(|limit| record.spec.len + FRAMING > *limit)
            }
            ErrorKind::InvalidRecord => is_in_doubt || plan.stop_on_failure,
            // Under V1 a marker can have a new topic expect the running epoch from sequence 0.
            ErrorKind::OutOfSequence if is_transactional && causes.deleted.contains(topic) => true,
            ErrorKind::OutOfSequence => is_in_doubt || self.may_be_overtaken(record),
            _ => false,
        }
    }

    /// It cannot be sent again, in order, behind a later record that may be in the log.
    fn may_be_overtaken(&self, record: &Admitted) -> bool {
        self.admitted.borrow().iter().any(|other| {
            other.spec.topic == record.spec.topic
                && other.result().is_err_and(|error| error.fate == Fate::MaybeWritten)
        })
    }
}
