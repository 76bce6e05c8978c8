//! `mock`: serves the mock cluster on loopback.

mod event;
mod fault;
mod parse;

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use kring_mock::{Api, Cluster, Error, Fault};

use crate::exit::{Exit, Failure};
use crate::output::{note, print};
use crate::run::{interrupted, sleep_unless_interrupted};
use crate::units::{self, show_bytes, show_count};
use event::Event;
use parse::{number, split};

#[derive(clap::Args)]
#[command(after_help = format!("{}\n\n{}", fault::HELP, event::HELP))]
pub struct MockArgs {
    /// How many brokers. Their ids count from 0
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=1000))]
    brokers: u16,
    /// Broker 0's port; the others take the ports after it [default: free ports]
    #[arg(long)]
    port: Option<u16>,
    /// Start with this topic. Repeatable. Others are created when a client asks
    #[arg(long, value_name = "NAME:PARTITIONS", value_parser = topic)]
    topic: Vec<(String, u32)>,
    /// The transaction protocol
    #[arg(long, value_name = "1|2", default_value_t = 2)]
    #[arg(value_parser = clap::value_parser!(i16).range(1..=2))]
    transaction_version: i16,
    /// How much the cluster keeps before it drops its oldest batches
    #[arg(long, value_name = "SIZE", value_parser = units::size, default_value = "256MiB")]
    retention_bytes: usize,
    /// Keep nothing, and look at no record: the cheapest mode
    #[arg(long, conflicts_with = "retention_bytes")]
    discard: bool,
    /// Stop after this long [default: at Ctrl-C]
    #[arg(long, value_name = "TIME", value_parser = units::positive_duration)]
    duration: Option<Duration>,

    /// The most records per second that the cluster acknowledges, or one broker. Repeatable
    #[arg(long, value_name = "[ID=]N", help_heading = "Ceilings")]
    #[arg(value_parser = |text: &str| per_broker(text, units::count))]
    capacity: Vec<(Option<i32>, u64)>,
    /// The bytes per second above which each broker throttles its clients
    #[arg(long, value_name = "SIZE", value_parser = quota, help_heading = "Ceilings")]
    quota: Option<u64>,
    /// How long every broker takes over a request other than ApiVersions, or one broker. Repeatable
    #[arg(long, value_name = "[ID=]TIME", help_heading = "Ceilings")]
    #[arg(value_parser = |text: &str| per_broker(text, units::duration))]
    delay: Vec<(Option<i32>, Duration)>,
    /// The network's round trip to every broker, or to one. Repeatable
    #[arg(long, value_name = "[ID=]TIME", help_heading = "Ceilings")]
    #[arg(value_parser = |text: &str| per_broker(text, units::duration))]
    network_delay: Vec<(Option<i32>, Duration)>,
    /// Serve a connection's requests side by side, as Redpanda and WarpStream do
    #[arg(long, help_heading = "Ceilings")]
    overlap_requests: bool,

    /// Strike requests, as described below. Repeatable
    #[arg(long, value_parser = fault::fault, help_heading = "Faults")]
    fault: Vec<(Fault, Option<i32>)>,
    /// Change the cluster while it runs, as described below. Repeatable
    #[arg(long, value_name = "EVENT", value_parser = Event::parse, help_heading = "Faults")]
    at: Vec<Event>,
    /// Serve only these versions of a request, as in produce:3-9. Repeatable
    #[arg(long, value_name = "REQUEST:MIN-MAX", help_heading = "Faults")]
    #[arg(value_parser = fault::versions)]
    limit_versions: Vec<(Api, RangeInclusive<i16>)>,
}

pub fn execute(args: &MockArgs) -> Result<Exit, Failure> {
    let events = args.checked_events()?;
    let cluster = args.start(args.port.unwrap_or(0))?;
    let started = Instant::now();
    let sleep_until = |at: Duration| {
        sleep_unless_interrupted(at.saturating_sub(started.elapsed()));
        !interrupted()
    };
    // This also starts to catch signals, which may come as soon as the address is known.
    if sleep_until(Duration::ZERO) {
        print(format_args!("{}\n", cluster.bootstrap_servers()))?;
    }
    for event in events.into_iter().take_while(|event| sleep_until(event.at)) {
        event
            .apply(&cluster)
            .map_err(|error| Failure::failed(error.to_string()).about(&event.text))?;
        note(&event.text);
    }
    match args.duration {
        Some(duration) => _ = sleep_until(duration),
        None => while sleep_until(started.elapsed() + Duration::from_secs(3600)) {},
    }
    let seen = cluster.counters();
    note(format_args!(
        "records: {} ({}), duplicate batches: {}, commits: {}, aborts: {}, faults fired: {}",
        show_count(seen.records),
        show_bytes(seen.bytes as f64),
        seen.duplicate_batches,
        seen.commits,
        seen.aborts,
        seen.faults_fired,
    ));
    Ok(Exit::Success)
}

impl MockArgs {
    /// The events in order, tried on a cluster of their own so that a bad one shows at once.
    fn checked_events(&self) -> Result<Vec<&Event>, Failure> {
        let mut events = Vec::from_iter(&self.at);
        events.sort_by_key(|event| event.at);
        let Some(last) = events.last() else { return Ok(events) };
        if self.duration.is_some_and(|duration| duration < last.at) {
            return Err(Failure::usage(format!("--at {} is later than --duration", last.text)));
        }
        let scratch = self.start(0)?;
        for event in &events {
            event.apply(&scratch).map_err(flag_error(format_args!("--at {}", event.text)))?;
        }
        Ok(events)
    }

    fn start(&self, port: u16) -> Result<Cluster, Failure> {
        let cluster = Cluster::builder()
            .brokers(self.brokers.into())
            .port(port)
            .transaction_version(self.transaction_version)
            .retention_bytes(if self.discard { 0 } else { self.retention_bytes as u64 })
            .overlap_requests(self.overlap_requests)
            .start()
            .map_err(flag_error("--port"))?;
        for (name, partitions) in &self.topic {
            cluster.create_topic(name, *partitions).map_err(flag_error("--topic"))?;
        }
        for &(broker, rate) in &self.capacity {
            let set = match broker {
                Some(broker) => cluster.set_broker_capacity(broker, rate),
                None => cluster.set_capacity(rate),
            };
            set.map_err(flag_error("--capacity"))?;
        }
        cluster.set_quota(self.quota).map_err(flag_error("--quota"))?;
        self.set_delays(&self.delay, |id, delay| cluster.set_broker_delay(id, delay))
            .map_err(flag_error("--delay"))?;
        self.set_delays(&self.network_delay, |id, delay| cluster.set_network_delay(id, delay))
            .map_err(flag_error("--network-delay"))?;
        for (api, versions) in &self.limit_versions {
            cluster
                .limit_versions(*api, versions.clone())
                .map_err(flag_error("--limit-versions"))?;
        }
        for (fault, broker) in &self.fault {
            broker.map(|id| cluster.address(id)).transpose().map_err(flag_error("--fault"))?;
            cluster.inject(fault.clone());
        }
        Ok(cluster)
    }

    /// Sets each delay on the broker that it names, or else on all.
    fn set_delays(
        &self,
        delays: &[(Option<i32>, Duration)],
        set: impl Fn(i32, Duration) -> Result<(), Error>,
    ) -> Result<(), Error> {
        delays.iter().try_for_each(|&(broker, delay)| {
            let mut brokers = broker.map_or(0..=i32::from(self.brokers) - 1, |id| id..=id);
            brokers.try_for_each(|id| set(id, delay))
        })
    }
}

fn flag_error(flag: impl Display) -> impl FnOnce(Error) -> Failure {
    move |error| Failure::usage(error.to_string()).about(flag)
}

fn topic(text: &str) -> Result<(String, u32), String> {
    let (name, partitions) = split(text, ':', "NAME:PARTITIONS")?;
    Ok((name.into(), number(partitions)?))
}

fn quota(text: &str) -> Result<u64, String> {
    match units::size(text.strip_suffix("/s").unwrap_or(text))? {
        0 => Err("must be above zero".into()),
        bytes => Ok(bytes as u64),
    }
}

fn per_broker<T>(
    text: &str,
    parse: fn(&str) -> Result<T, String>,
) -> Result<(Option<i32>, T), String> {
    match text.split_once('=') {
        Some((broker, value)) => Ok((Some(number(broker)?), parse(value)?)),
        None => Ok((None, parse(text)?)),
    }
}
