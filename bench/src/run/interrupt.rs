//! Ctrl-C and SIGTERM end a load cleanly. A later one ends the process at once.

use std::io::{self, Read};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::thread;
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;
use signal_hook::low_level::pipe;

/// The longest sleep in nanoseconds, and so the longest that a signal goes unnoticed.
pub const MAX_SLEEP: u64 = 100_000_000;

/// Signals this close to the first count as the same one: `timeout` sends its own twice.
const REPEAT_WINDOW: Duration = Duration::from_millis(250);

static INTERRUPTED: LazyLock<Arc<AtomicBool>> =
    LazyLock::new(|| catch_signals().expect("these signals can be caught"));

fn catch_signals() -> io::Result<Arc<AtomicBool>> {
    let [interrupted, next_is_fatal]: [Arc<AtomicBool>; 2] = Default::default();
    let (mut reader, writer) = io::pipe()?;
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_default(signal, next_is_fatal.clone())?;
        flag::register(signal, interrupted.clone())?;
        pipe::register(signal, writer.try_clone()?)?;
    }
    thread::Builder::new().name("signals".into()).spawn(move || {
        let _ = reader.read_exact(&mut [0]);
        thread::sleep(REPEAT_WINDOW);
        next_is_fatal.store(true, Relaxed);
    })?;
    Ok(interrupted)
}

/// Until the first call, there is nothing to report, and a signal simply ends the process.
pub fn interrupted() -> bool {
    INTERRUPTED.load(Relaxed)
}

/// Sleeps, unless interrupted.
pub fn sleep_unless_interrupted(time: Duration) {
    wait_unless_interrupted(time, thread::sleep);
}

/// Passes the time in calls of `wait`, which may return early.
pub fn wait_unless_interrupted(time: Duration, mut wait: impl FnMut(Duration)) {
    let end = Instant::now() + time;
    while let Some(left) = end.checked_duration_since(Instant::now())
        && !interrupted()
    {
        wait(left.min(Duration::from_nanos(MAX_SLEEP)));
    }
}
