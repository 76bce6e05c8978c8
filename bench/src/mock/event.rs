//! Changes to the cluster that `--at` schedules.

use std::time::Duration;

use kring_mock::{Cluster, Error};

use super::parse::{number, split};
use crate::units;

pub const HELP: &str = "\
An event is TIME:CHANGE, counted from the start, as in 10s:stop-broker=1.
  Changes: stop-broker=ID, crash-broker=ID, start-broker=ID, disconnect=ID, pause=TIME,
           move-leader=TOPIC:PARTITION:ID, move-coordinator=ID, capacity=N, clear-faults";

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub at: Duration,
    /// As it was typed.
    pub text: String,
    change: Change,
}

#[derive(Clone, Debug, PartialEq)]
enum Change {
    Stop(i32),
    Crash(i32),
    Start(i32),
    Disconnect(i32),
    Pause(Duration),
    MoveLeader(String, u32, i32),
    MoveCoordinator(i32),
    Capacity(u64),
    ClearFaults,
}

impl Event {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (at, change) = split(text, ':', "TIME:CHANGE")?;
        let change = match change.split_once('=').unwrap_or((change, "")) {
            ("stop-broker", id) => Change::Stop(number(id)?),
            ("crash-broker", id) => Change::Crash(number(id)?),
            ("start-broker", id) => Change::Start(number(id)?),
            ("disconnect", id) => Change::Disconnect(number(id)?),
            ("pause", time) => Change::Pause(units::positive_duration(time)?),
            ("move-leader", place) => {
                let (topic, rest) = split(place, ':', "TOPIC:PARTITION:ID")?;
                let (partition, id) = split(rest, ':', "TOPIC:PARTITION:ID")?;
                Change::MoveLeader(topic.into(), number(partition)?, number(id)?)
            }
            ("move-coordinator", id) => Change::MoveCoordinator(number(id)?),
            ("capacity", rate) => Change::Capacity(units::count(rate)?),
            ("clear-faults", "") => Change::ClearFaults,
            (name, _) => return Err(format!("{name}: not a change; --help lists them")),
        };
        Ok(Self { at: units::duration(at)?, text: text.into(), change })
    }

    pub fn apply(&self, cluster: &Cluster) -> Result<(), Error> {
        match self.change {
            Change::Stop(id) => cluster.stop_broker(id)?,
            Change::Crash(id) => cluster.crash_broker(id)?,
            Change::Start(id) => cluster.start_broker(id)?,
            Change::Disconnect(id) => cluster.disconnect_broker(id)?,
            Change::Pause(time) => cluster.pause(time),
            Change::MoveLeader(ref topic, partition, id) => {
                cluster.move_leader(topic, partition, id)?;
            }
            Change::MoveCoordinator(id) => {
                cluster.move_transaction_coordinator(id)?;
                cluster.move_group_coordinator(id)?;
            }
            Change::Capacity(rate) => cluster.set_capacity(rate)?,
            Change::ClearFaults => cluster.clear_faults(),
        }
        Ok(())
    }
}
