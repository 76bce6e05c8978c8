//! What the partitions of one sender have in common, and what they leave for others.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;

use super::in_flight::Order;
use super::message::{HealthReport, ProduceMessage, TxnContext, TxnReport};
use super::source::EndedBatch;
use crate::metadata::{ClusterSnapshot, MetadataMessage};
use crate::metrics::Measurement;
use crate::network::Context;
use crate::protocol::error_action::Mode;
use crate::record::codec::Compressor;
use crate::{Error, Settings};

pub struct ProduceContext {
    pub net: Context,
    pub settings: Arc<Settings>,
    pub order: Order,
    pub shard: usize,
    pub cluster: Arc<ClusterSnapshot>,
    /// The latest transaction that this sender has heard of. Every earlier one is settled.
    pub txn: Option<KnownTxn>,
    pub compressor: Compressor,
    pub is_exiting: bool,
    /// No batch can grow or be sent later, so none waits for the pace.
    pub is_last_turn: bool,
    pub outbox: ProduceOutbox,
}

/// What the transaction manager has told of a transaction.
pub struct KnownTxn {
    pub context: TxnContext,
    pub abortable_error: Option<Error>,
    pub add_error: Option<Error>,
    has_reported_failure: bool,
}

/// The sender passes all this on, and the settled batches last.
#[derive(Default)]
pub struct ProduceOutbox {
    pub to_metadata: Vec<MetadataMessage>,
    /// The topics to look up, and whether each has records to write.
    pub to_refresh: BTreeMap<u32, bool>,
    /// Each with its transaction's serial number.
    pub to_txn: Vec<(u64, TxnReport)>,
    pub to_shards: Vec<(usize, ProduceMessage)>,
    pub health: Vec<HealthReport>,
    pub measurements: Vec<Measurement>,
    pub fatal_error: Option<Error>,
    pub freed_chunks: Vec<Bytes>,
    pub settled: Vec<EndedBatch>,
}

impl ProduceContext {
    pub fn new(net: Context, shard: usize) -> Self {
        let settings = net.settings.clone();
        let compressor = Compressor::new(settings.compression, settings.compression_level);
        let compressor = compressor.expect("the settings were checked");
        let (cluster, txn, is_exiting, is_last_turn, outbox) = Default::default();
        let order = Order::of(&settings);
        Self {
            net,
            settings,
            order,
            shard,
            cluster,
            txn,
            compressor,
            is_exiting,
            is_last_turn,
            outbox,
        }
    }

    pub fn mode(&self) -> Mode {
        match &self.txn {
            Some(txn) => txn.context.mode,
            None if self.raises_epochs() => Mode::Idempotent,
            None => Mode::Plain,
        }
    }

    /// Whether partitions raise their own epochs. With transactions, the coordinator does.
    pub fn raises_epochs(&self) -> bool {
        self.settings.idempotence && self.settings.transactional_id.is_none()
    }

    /// Gives nothing for a transaction that a later one has followed.
    pub fn enter_txn(&mut self, context: TxnContext) -> Option<&mut KnownTxn> {
        let (abortable_error, add_error, has_reported_failure) = Default::default();
        match context.serial.cmp(&self.txn_serial()) {
            Ordering::Less => None,
            Ordering::Equal => self.txn.as_mut(),
            Ordering::Greater => {
                let txn = KnownTxn { context, abortable_error, add_error, has_reported_failure };
                Some(self.txn.insert(txn))
            }
        }
    }

    /// Zero outside transactions.
    pub fn txn_serial(&self) -> u64 {
        self.txn.as_ref().map_or(0, |txn| txn.context.serial)
    }

    pub fn abortable_error(&self) -> Option<&Error> {
        self.txn.as_ref()?.abortable_error.as_ref()
    }

    /// Each partition then fails its batches at its next review, before the manager has heard.
    pub fn fail_txn(&mut self, cause: &Error) {
        if let Some(txn) = self.txn.as_mut().filter(|txn| !txn.has_reported_failure) {
            txn.has_reported_failure = true;
            txn.abortable_error.get_or_insert_with(|| cause.clone());
            self.outbox.to_txn.push((txn.context.serial, TxnReport::BatchFailed(cause.clone())));
        }
    }

    pub fn report_first_batch(&mut self, serial: u64) {
        match self.outbox.to_txn.last_mut().filter(|(of, _)| *of == serial) {
            Some((_, TxnReport::FirstBatchesAcknowledged(count))) => *count += 1,
            _ => self.outbox.to_txn.push((serial, TxnReport::FirstBatchesAcknowledged(1))),
        }
    }

    pub fn refresh_metadata(&mut self, topic: u32, has_records: bool) {
        *self.outbox.to_refresh.entry(topic).or_default() |= has_records;
    }

    pub fn measure(&mut self, measurement: Measurement) {
        self.outbox.measurements.push(measurement);
    }
}
