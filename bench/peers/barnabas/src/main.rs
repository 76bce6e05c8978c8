//! barnabas on glommio: a record at a time, or with `--bulk`, a vector of records to a call.
//! It has no result per record: a call fails if any batch that it sent did.

use std::time::Instant;

use barnabas_client::{Producer, Transport};
use barnabas_glommio::tls::GlommioTls;
use barnabas_glommio::{CompressionCodec, Glommio, Partitioner, ProducerRecord};
use bytes::Bytes;
use glommio::LocalExecutor;
use harness::{
    Arguments, Latencies, Load, Mode, Result, TXN_PARTITIONS, TXN_RECORDS, Tally, Window, measure,
    sleep_until,
};
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

/// A bulk call holds as many bytes as this many full batches.
const BULK_BATCHES: usize = 4;

fn main() -> Result<()> {
    let mut args = Arguments::from_env();
    let bulk = args.contains("--bulk");
    let load = Load::parse(args)?;
    let Some(ca) = &load.ca else { return run(Glommio, &load, bulk) };
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(ca)?)?;
    run(GlommioTls::with_roots(roots), &load, bulk)
}

fn run(transport: impl Transport, load: &Load, bulk: bool) -> Result<()> {
    let executor = LocalExecutor::default();
    let mut driver = executor.run(Driver::connect(transport, load))?;
    let settings = format!(
        "barnabas 0.2.0 on glommio, idempotent acks=all linger={:?} batch_size={} \
         max_in_flight=5 compression={} murmur2 bulk={bulk}",
        load.linger, load.batch, load.compression
    );
    let outcome = measure(load, &settings, |window| match (load.mode, bulk) {
        (Mode::Flat, true) => executor.run(driver.bulk(window)),
        (Mode::Flat, false) => executor.run(driver.flat(window)),
        (Mode::Single, _) => executor.run(driver.single(window)),
        (Mode::Paced, _) => executor.run(driver.paced(window)),
        (Mode::Txn, _) => executor.run(driver.transact(window)),
    });
    executor.run(async { drop(driver) });
    outcome
}

struct Driver<'a, T: Transport> {
    load: &'a Load,
    producer: Producer<T>,
}

impl<'a, T: Transport> Driver<'a, T> {
    async fn connect(transport: T, load: &'a Load) -> Result<Self> {
        let compression = match load.compression.as_str() {
            "none" => CompressionCodec::None,
            "lz4" => CompressionCodec::Lz4,
            "zstd" => CompressionCodec::Zstd,
            other => return Err(format!("unknown compression {other}").into()),
        };
        let mut builder = Producer::builder(transport)
            .bootstrap(load.bootstrap.split(','))
            .client_id("compare")
            .compression(compression)
            .partitioner(Partitioner::Murmur2);
        if load.mode == Mode::Txn {
            builder = builder.transactional_id(load.transactional_id());
        }
        let mut producer = builder.build().await?;
        producer.set_batch_size(load.batch);
        producer.set_linger(load.linger);
        Ok(Self { load, producer })
    }

    fn record(&self, index: usize) -> ProducerRecord {
        let [key, value] = [self.load.key(index), self.load.value(index)].map(Bytes::from_static);
        ProducerRecord::new(Some(key), Some(value))
    }

    async fn flat(&mut self, window: Window) -> Result<Tally> {
        let mut records = 0;
        for index in window.flat() {
            self.producer.produce(&self.load.topic, self.record(index)).await?;
            records += 1;
        }
        self.producer.flush().await?;
        Ok(Tally::counted(records))
    }

    async fn bulk(&mut self, window: Window) -> Result<Tally> {
        let per_call =
            (BULK_BATCHES * self.load.batch / self.load.size).clamp(1, self.load.outstanding);
        let (mut indexes, mut call, mut records) = (window.flat(), Vec::new(), 0);
        loop {
            call.clear();
            call.extend(indexes.by_ref().take(per_call).map(|index| self.record(index)));
            self.producer.send_keyed(&self.load.topic, &call).await?;
            records += call.len();
            if call.len() < per_call {
                return Ok(Tally::counted(records));
            }
        }
    }

    async fn single(&mut self, window: Window) -> Result<Tally> {
        let mut latencies = Latencies::default();
        for index in window.timed(&mut latencies) {
            self.producer.send_keyed(&self.load.topic, &[self.record(index)]).await?;
        }
        Ok(Tally::timed(latencies, 1))
    }

    /// Each call takes all that is due once the oldest record has lingered.
    async fn paced(&mut self, window: Window) -> Result<Tally> {
        let (mut latencies, mut schedule) = (Latencies::default(), window.paced().peekable());
        let (mut call, mut times) = (Vec::new(), Vec::new());
        while let Some(&(_, oldest)) = schedule.peek() {
            sleep_until(oldest + self.load.linger);
            let now = Instant::now();
            while call.len() < self.load.outstanding
                && let Some((index, planned)) = schedule.next_if(|&(_, planned)| planned <= now)
            {
                call.push(self.record(index));
                times.push(planned);
            }
            self.producer.send_keyed(&self.load.topic, &call).await?;
            call.clear();
            times.drain(..).for_each(|planned| latencies.since(planned));
        }
        Ok(Tally::timed(latencies, 1))
    }

    /// `send_keyed` adds all its partitions to the transaction in one request, where `produce_to`
    /// takes one for each. So the records get keys that land where the other drivers' records do.
    async fn transact(&mut self, window: Window) -> Result<Tally> {
        let (topic, mut records) = (&self.load.topic, Vec::new());
        for index in 0.. {
            let partition = self.producer.partition_for(topic, Some(self.load.key(index))).await?;
            if partition as usize == records.len() % TXN_PARTITIONS {
                records.push(self.record(index));
            }
            if records.len() == TXN_RECORDS {
                break;
            }
        }
        let mut latencies = Latencies::default();
        for _ in window.timed(&mut latencies) {
            self.producer.begin_transaction()?;
            self.producer.send_keyed(topic, &records).await?;
            self.producer.commit_transaction().await?;
        }
        Ok(Tally::timed(latencies, TXN_RECORDS))
    }
}
