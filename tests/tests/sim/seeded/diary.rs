//! The producer's log and the simulation's own, printed against virtual time.

use std::fmt::{Debug, Write};

use kring_engine::time::{Clock, Time};
use kring_tests::sim::Sim;
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

pub fn print(sim: &Sim, during: impl FnOnce()) {
    tracing::subscriber::with_default(Diary(sim.clock()), during);
}

struct Diary(Clock);

impl Subscriber for Diary {
    fn event(&self, event: &Event<'_>) {
        let mut line = format!("{:12.6}", (self.0.now() - Time(0)).as_secs_f64());
        event.record(&mut |field: &Field, value: &dyn Debug| match field.name() {
            "message" => write!(line, " {value:?}").unwrap(),
            name => write!(line, " {name}={value:?}").unwrap(),
        });
        println!("{line}");
    }

    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}
