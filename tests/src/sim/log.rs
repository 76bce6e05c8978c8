//! The producer's log and the simulation's own, for the one test that listens.

use std::cell::RefCell;
use std::fmt::{Debug, Write};
use std::rc::Rc;
use std::sync::Once;

use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::subscriber::Interest;
use tracing::{Event, Level, Metadata, Subscriber};

type Listener = Box<dyn FnMut(Level, String)>;

thread_local!(static LISTENERS: RefCell<Vec<Listener>> = const { RefCell::new(Vec::new()) });

/// One subscriber serves every test: `tracing` remembers for all threads whether an event is wanted.
pub(super) fn install() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| tracing::subscriber::set_global_default(ToListener).unwrap());
}

/// Shows `listener` each line that this thread logs during the call.
pub fn listen(listener: impl FnMut(Level, String) + 'static, during: impl FnOnce()) {
    LISTENERS.with_borrow_mut(|all| all.push(Box::new(listener)));
    during();
    LISTENERS.with_borrow_mut(Vec::pop);
}

pub fn warnings(during: impl FnOnce()) -> Vec<String> {
    let lines = Rc::new(RefCell::new(Vec::new()));
    let kept = lines.clone();
    listen(
        move |level, line| kept.borrow_mut().extend((level == Level::WARN).then_some(line)),
        during,
    );
    lines.take()
}

struct ToListener;

impl Subscriber for ToListener {
    fn event(&self, event: &Event<'_>) {
        let mut line = String::new();
        event.record(&mut |field: &Field, value: &dyn Debug| match field.name() {
            "message" => write!(line, " {value:?}").unwrap(),
            name => write!(line, " {name}={value:?}").unwrap(),
        });
        LISTENERS.with_borrow_mut(|all| {
            all.iter_mut().for_each(|listener| listener(*event.metadata().level(), line.clone()));
        });
    }

    fn register_callsite(&self, _: &Metadata<'_>) -> Interest {
        Interest::sometimes()
    }

    fn enabled(&self, _: &Metadata<'_>) -> bool {
        LISTENERS.with_borrow(|all| !all.is_empty())
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}
