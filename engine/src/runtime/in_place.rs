//! Admits a record whose value the caller's code writes.

use std::cell::Cell;
use std::sync::Arc;

use super::admission::{Admission, Refusal, try_append};
use super::budget_waiters::Caller;
use super::lane::Lane;
use super::lane_lock::runs_callers_code;
use super::producer_record::ProducerRecord;
use super::receipt::Receipt;
use crate::record::buffer::Entry;
use crate::record::encoding::{Content, Value};
use crate::record::value_writer::Encoder;

/// The most that a value's length takes.
const LENGTH_LEN: usize = 5;

// It grows to the longest value, so it is within `max_record_size`.
thread_local!(static VALUE_ASIDE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) });

impl Admission {
    #[inline(never)]
    pub(super) fn admit_encoded(
        &self,
        lane: &Arc<Lane>,
        encoded: (&ProducerRecord<'_>, Encoder<'_>),
        caller: Caller<'_>,
    ) -> Result<Receipt, Refusal> {
        let admit = || self.encode_and_admit(lane, encoded, caller);
        self.rejecting_panics(lane, "the encoder of a value", admit)
    }

    /// Has the value written in an open batch if that has room for the longest, and else aside.
    #[inline(always)]
    fn encode_and_admit(
        &self,
        lane: &Arc<Lane>,
        (record, encoder): (&ProducerRecord<'_>, Encoder<'_>),
        mut caller: Caller<'_>,
    ) -> Result<Receipt, Refusal> {
        let (content, content_len) = (&record.content, record.content.encoded_len());
        self.check(lane, record, content_len)?;
        let route = self.route(lane, record, &mut caller)?;

        let longest = encoder.max_len.saturating_add(content_len + LENGTH_LEN);
        // A thread runs a caller's code under one lane's lock at most.
        if longest <= self.surely_fits && !runs_callers_code() {
            let (mut state, timestamp) = self.lock_and_date(lane, record);
            let mut failure = None;
            let entry = Entry { content, content_len, timestamp };
            let longest = Entry { content_len: longest, ..entry };
            let receipt =
                try_append(&mut state, (record, longest), (route, &caller), |it, limit| {
                    let encoded =
                        lane.state.run_callers_code(|| it.try_encode(entry, encoder, limit));
                    encoded?.map_err(|error| failure = Some(error)).ok()
                });
            drop(state);
            if let Some(ended) = receipt.map(Ok).or(failure.map(Err)) {
                return Ok(ended.map_err(|error| self.reject(lane, error))?);
            }
        }
        let mut aside = VALUE_ASIDE.try_with(Cell::take).unwrap_or_default();
        let value = encoder.write_aside(&mut aside, self.settings.max_record_size);
        let admitted = value.map_err(|error| self.reject(lane, error).into()).and_then(|value| {
            let content = Content { value: Value::Borrowed(value), ..content.clone() };
            let record = ProducerRecord { content, ..*record };
            let content_len = record.content.encoded_len();
            self.check(lane, &record, content_len)?;
            self.admit_routed(lane, (&record, content_len), route, caller)
        });
        let _ = VALUE_ASIDE.try_with(|kept| kept.set(aside));
        admitted
    }
}
