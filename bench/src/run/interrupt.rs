//! Ctrl-C and SIGTERM end a load in good order. A second one ends the process at once.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

/// The longest sleep in nanoseconds, and so the longest that a signal goes unnoticed.
pub const NAP: u64 = 100_000_000;

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(|| {
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_default(signal, interrupted.clone())
            .and_then(|_| flag::register(signal, interrupted.clone()))
            .expect("these signals can be caught");
    }
    interrupted
});

/// Until the first call, there is nothing to report, and a signal simply ends the process.
pub fn interrupted() -> bool {
    INTERRUPTED.load(Relaxed)
}

/// Sleeps, unless interrupted.
pub fn rest(time: Duration) {
    let end = Instant::now() + time;
    while let Some(left) = end.checked_duration_since(Instant::now())
        && !interrupted()
    {
        std::thread::sleep(left.min(Duration::from_nanos(NAP)));
    }
}
