//! kring, which keeps its own default for each setting that no flag gives. Beyond the common
//! flags it takes:
//!
//! - `--shards N`, `--io auto|uring|epoll`, `--spin-us N`, `--request BYTES`, `--in-flight N`,
//!   `--budget BYTES` and any number of `--property key=value` or `-X key=value`: settings.
//! - `--local`: a `local::Polled`, or a `local::PolledTransactional` in the mode `txn`.
//! - `--encode`: with `--local`, write each value through `Record::value_with`.
//! - `--until-reply`: with `--local` in `paced`, sleep past planned sends while a reply is awaited.
//! - `--local-async`: a `local::Producer` on one tokio thread.
//! - `--threads N`: senders, each with lanes of its own and its share of the outstanding records.
//! - `--lanes N`: the lanes that each sender uses in turn.
//! - `--shared`: the senders are clones of the `Producer`, and ignore `--outstanding`.
//! - `--topics N`: with `--shared`, the topics that each sender uses in turn.
//! - `--time-calls`: report the time spent inside `try_send` as the latency, and its allocations.
//! - `--count-syscalls`: report the process's system calls, and the Produce requests.
//! - `--txn-records N`: send flat out, in transactions of this size.
//! - `--offsets GROUP`: each small transaction also commits an offset for this group.
//! - `--idle`: send for a moment, and then count the wake-ups of an idle producer.

mod calls;
mod local_async;
mod polled;
mod sender;
mod shared;
mod syscalls;
mod transactions;

use std::thread;
use std::time::Duration;

use calls::Calls;
use harness::{
    Arguments, Load, Mode, Result, Tally, Window, measure, sleep_until, status_field, together,
};
use kring::{Config, Io, Producer};
use sender::Sender;
use syscalls::Syscalls;

fn main() -> Result<()> {
    let mut args = Arguments::from_env();
    let tuning = Tuning::parse(&mut args)?;
    let threads: usize = args.opt_value_from_str("--threads")?.unwrap_or(1);
    let lanes: usize = args.opt_value_from_str("--lanes")?.unwrap_or(1);
    let shared = args.contains("--shared");
    let topics = if shared { args.opt_value_from_str("--topics")?.unwrap_or(1) } else { 1 };
    let txn_records = args.opt_value_from_str("--txn-records")?;
    let group: Option<String> = args.opt_value_from_str("--offsets")?;
    let (time_calls, idle) = (args.contains("--time-calls"), args.contains("--idle"));
    let (local, local_async) = (args.contains("--local"), args.contains("--local-async"));
    let encode = local && args.contains("--encode");
    let until_reply = local && args.contains("--until-reply");
    let count_syscalls = args.contains("--count-syscalls");
    let load = &Load::parse(args)?;
    let transactional = load.mode == Mode::Txn || txn_records.is_some();
    if count_syscalls && (transactional || shared) {
        return Err("--count-syscalls goes with neither transactions nor --shared".into());
    }
    let only_threaded = threads > 1 || lanes > 1 || shared || idle || txn_records.is_some();
    if (local || local_async) && only_threaded {
        return Err(
            "a local producer has no --threads, --lanes, --shared, --idle or --txn-records".into(),
        );
    }
    if local_async && (local || transactional) {
        return Err("--local-async goes with neither --local nor transactions".into());
    }
    let mut syscalls = if count_syscalls { Syscalls::open()? } else { Syscalls::default() };
    let config = tuning.config(load)?;
    let describe = |io: Io| {
        format!(
            "kring on {io:?}, compression={} threads={threads} lanes={lanes} shared={shared} \
             local={local} local_async={local_async} encode={encode} until_reply={until_reply}, \
             and its defaults but for {tuning:?}",
            load.compression
        )
    };
    let calls = time_calls.then(Calls::default);
    if local && transactional {
        return transactions::run_polled(load, config, group, describe);
    } else if local {
        let manner = polled::Manner { encode, until_reply };
        return polled::run(load, config, manner, calls, syscalls, describe);
    } else if local_async {
        return local_async::run(load, config, calls, syscalls, describe);
    } else if transactional {
        return transactions::run(load, config, txn_records, group, describe);
    }

    let producer = Producer::connect(config).wait()?;
    if shared {
        return shared::run(load, &producer, topics, threads, &describe(producer.io()));
    }
    let topic = producer.topic(&load.topic)?;
    topic.ready().wait()?;
    let mut senders: Vec<_> = (0..threads)
        .map(|_| {
            let lanes = (0..lanes).map(|_| producer.lane()).collect();
            Sender::new(load, &topic, lanes, load.outstanding / threads, time_calls)
        })
        .collect();
    measure(load, &describe(producer.io()), |window| {
        syscalls.start(|| producer.stats())?;
        let mut tally = match senders.as_mut_slice() {
            [sender] if idle => count_wakeups(sender, window),
            [sender] => sender.fill(window),
            senders => together(senders, |sender| sender.fill(window)),
        }?;
        syscalls.report(|| producer.stats(), &mut tally)?;
        Ok(tally)
    })
}

#[derive(Debug)]
struct Tuning {
    linger_us: Option<u64>,
    batch: Option<usize>,
    shards: Option<usize>,
    io: Option<Io>,
    spin_us: Option<u64>,
    request: Option<usize>,
    in_flight: Option<usize>,
    budget: Option<usize>,
    properties: Vec<String>,
}

impl Tuning {
    fn parse(args: &mut Arguments) -> Result<Self> {
        Ok(Self {
            linger_us: args.opt_value_from_str("--linger-us")?,
            batch: args.opt_value_from_str("--batch")?,
            shards: args.opt_value_from_str("--shards")?,
            io: args.opt_value_from_fn("--io", |name| match name {
                "auto" => Ok(Io::Auto),
                "uring" => Ok(Io::Uring),
                "epoll" => Ok(Io::Epoll),
                _ => Err("the choices are auto, uring and epoll"),
            })?,
            spin_us: args.opt_value_from_str("--spin-us")?,
            request: args.opt_value_from_str("--request")?,
            in_flight: args.opt_value_from_str("--in-flight")?,
            budget: args.opt_value_from_str("--budget")?,
            properties: args.values_from_str(["-X", "--property"])?,
        })
    }

    fn config(&self, load: &Load) -> Result<Config> {
        fn maybe<T>(config: Config, set: fn(Config, T) -> Config, value: Option<T>) -> Config {
            value.into_iter().fold(config, set)
        }
        let mut config = Config::new(&load.bootstrap);
        config = config.set("compression.type", &load.compression)?;
        config = maybe(config, Config::linger, self.linger_us.map(Duration::from_micros));
        config = maybe(config, Config::batch_size, self.batch);
        config = maybe(config, Config::shards, self.shards);
        config = maybe(config, Config::io, self.io);
        config = maybe(config, Config::spin, self.spin_us.map(Duration::from_micros));
        config = maybe(config, Config::max_request_size, self.request);
        config = maybe(config, Config::max_in_flight, self.in_flight);
        config = maybe(config, Config::memory_budget, self.budget);
        if let Some(ca) = &load.ca {
            config = config.set("security.protocol", "SSL")?.set("ssl.ca.location", ca)?;
            // kring wants a partitioner named beside a key of librdkafka's. This is its default.
            config = config.set("partitioner", "murmur2_random")?;
        }
        for property in &self.properties {
            let (key, value) = property.split_once('=').ok_or("--property takes key=value")?;
            config = config.set(key, value)?;
        }
        Ok(config)
    }
}

fn count_wakeups(sender: &mut Sender, window: Window) -> Result<Tally> {
    let mut tally = sender.flat(0..1000)?;
    // The shard may still be on its way to sleep.
    thread::sleep(Duration::from_millis(100));
    let before = sleeps_of_other_threads()?;
    sleep_until(window.end);
    tally.extras.push(("wakeups", (sleeps_of_other_threads()? - before) as f64));
    Ok(tally)
}

fn sleeps_of_other_threads() -> Result<u64> {
    let (main, mut sleeps) = (std::process::id().to_string(), 0);
    for task in std::fs::read_dir("/proc/self/task")? {
        let task = task?.path();
        if !task.ends_with(&main) {
            sleeps += status_field(task.join("status"), "voluntary_ctxt_switches:")?;
        }
    }
    Ok(sleeps)
}
