//! Micro-benchmarks of a record's path with no sockets: append, seal, and request building.
//!
//! With no argument it prints the median time of each scenario. With a scenario's name it runs
//! that alone and briefly, for `scripts/instructions` to count what `measured` executes.

use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use kring_engine::io::clock::Clock;
use kring_engine::metadata::{Leader, TopicSnapshot};
use kring_engine::producer::batch::ProducerBatch;
use kring_engine::producer::delivery::Written;
use kring_engine::producer::source::BatchSource;
use kring_engine::protocol::{Header, ProduceWriter, TopicId};
use kring_engine::record::codec::Compressor;
use kring_engine::record::encoding::{Content, Value};
use kring_engine::record::header::{self, HEADER_LEN};
use kring_engine::runtime::admission::Admission;
use kring_engine::runtime::inbox::Mail;
use kring_engine::runtime::lane::Lane;
use kring_engine::runtime::lane_source::LaneSource;
use kring_engine::runtime::producer_record::ProducerRecord;
use kring_engine::runtime::shared::SharedProducer;
use kring_engine::runtime::topic::Topic;
use kring_engine::time::Time;
use kring_engine::{Compression, Settings};

const RECORDS: usize = 10_000;

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Append,
    Seal,
    Request,
    Settle,
}

/// A name, the stage that is measured, the size of a value, the partitions and the codec.
const SCENARIOS: [(&str, Stage, usize, usize, Compression); 9] = [
    ("append_100b", Stage::Append, 100, 16, Compression::None),
    ("append_1kib", Stage::Append, 1024, 16, Compression::None),
    ("append_1000_partitions", Stage::Append, 100, 1000, Compression::None),
    ("seal_100b", Stage::Seal, 100, 16, Compression::None),
    ("seal_100b_lz4", Stage::Seal, 100, 16, Compression::Lz4),
    ("seal_1000_partitions", Stage::Seal, 100, 1000, Compression::None),
    ("request_16_partitions", Stage::Request, 100, 16, Compression::None),
    ("request_1000_partitions", Stage::Request, 100, 1000, Compression::None),
    ("settle_1000_partitions", Stage::Settle, 100, 1000, Compression::None),
];

fn main() {
    let only = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let rounds = if only.is_some() { 1 } else { 101 };
    for (name, stage, value_len, partitions, codec) in SCENARIOS {
        if only.as_ref().is_none_or(|only| only == name) {
            let mut harness = Harness::new(value_len, partitions, codec);
            // Fills the pool, and lets each partition learn its batch size.
            (0..3).for_each(|_| _ = harness.round(None));
            let mut times: Vec<_> = (0..rounds).map(|_| harness.round(Some(stage))).collect();
            times.sort();
            println!(
                "{name} {:.1} ns per record",
                times[rounds / 2].as_nanos() as f64 / RECORDS as f64
            );
        }
    }
}

#[inline(never)]
fn measured(work: &mut dyn FnMut()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

struct Harness {
    admission: Arc<Admission>,
    source: LaneSource,
    lane: Arc<Lane>,
    topic: Arc<Topic>,
    compressor: Option<Compressor>,
    text: Vec<u8>,
    value_len: usize,
    batches: Vec<(u32, ProducerBatch, [u8; HEADER_LEN])>,
}

impl Harness {
    fn new(value_len: usize, partitions: usize, codec: Compression) -> Self {
        let producer = SharedProducer::new(Settings::default(), None, Clock::System, 0).unwrap();
        let admission = producer.admission.clone();
        let topic = admission.topics.get_or_add("bench").unwrap();
        let leaders = vec![Leader { node: 0, epoch: 0 }; partitions];
        topic.publish(Arc::new(TopicSnapshot { leaders, ..(*topic.snapshot()).clone() }));
        let mut random = fastrand::Rng::with_seed(0);
        let line = |_| {
            format!(r#"{{"order":{},"cents":{},"state":"paid"}}"#, random.u32(..), random.u16(..))
        };
        let text = (0..RECORDS * 2).map(line).collect::<String>().into_bytes();
        let compressor =
            (codec != Compression::None).then(|| Compressor::new(codec, None).unwrap());
        let source = LaneSource::new(producer.settlement.clone(), admission.topics.clone(), false);
        Self {
            admission,
            source,
            lane: producer.lanes.add(),
            topic,
            compressor,
            text,
            value_len,
            batches: Vec::new(),
        }
    }

    fn round(&mut self, wanted: Option<Stage>) -> Duration {
        let mut time = Duration::ZERO;
        for stage in [Stage::Append, Stage::Seal, Stage::Request, Stage::Settle] {
            let mut work = || match stage {
                Stage::Append => self.append(),
                Stage::Seal => self.seal(),
                Stage::Request => self.request(),
                Stage::Settle => self.settle(),
            };
            if wanted == Some(stage) { time = measured(&mut work) } else { work() }
        }
        time
    }

    fn append(&self) {
        for number in 0..RECORDS {
            let (key, value) =
                ((number as u128).to_le_bytes(), &self.text[number * 64..][..self.value_len]);
            let content =
                Content { key: Some(&key), value: Value::Borrowed(value), ..Content::default() };
            let record = ProducerRecord {
                topic: &self.topic,
                topic_index: 0,
                content,
                partition: None,
                timestamp: None,
            };
            black_box(self.admission.try_send(&self.lane, black_box(&record)).unwrap());
        }
    }

    fn seal(&mut self) {
        let mut mail = Vec::new();
        self.admission.inboxes.first().collect(Time(0), &mut mail);
        let opened = mail.into_iter().filter_map(|mail| match mail {
            Mail::BatchOpened(lane, batch) => {
                Some((batch.tp.index, self.source.add(lane, batch.tp)))
            }
            _ => None,
        });
        let opened: Vec<_> = opened.collect();
        self.source.take_ready(|take| {
            for (index, id) in opened {
                let (mut batch, _) = take(id);
                let compressed = self.compressor.as_mut().map(|it| it.compress(&batch.body.parts));
                batch.compressed = compressed.map(Bytes::copy_from_slice);
                let header = header::encode(&batch.body.span, 0, None, batch.payload());
                self.batches.push((index, batch, header));
            }
        });
    }

    fn request(&self) {
        let header = Header { version: 12, correlation: 0, client_id: "bench" };
        let mut request = ProduceWriter::new(header, None, -1, Duration::from_secs(30), 1);
        request.topic(&self.topic.name, TopicId::default(), self.batches.len());
        for (index, batch, header) in &self.batches {
            request.partition(*index as i32, header, batch.payload());
        }
        black_box(request.finish());
    }

    fn settle(&mut self) {
        let written = self.batches.drain(..).map(|(partition, batch, _)| {
            (batch, Ok(Written { partition, first_offset: Some(0), append_time: None }))
        });
        self.source.settle(written, 0);
    }
}
