//! Runs a test in a child process, and looks at that process through `/proc`.

use std::path::Path;
use std::process::Command;
use std::{env, fs, iter, thread};

use kring_engine::Io;

const CASE: &str = "KRING_TEST_CASE";

/// Runs the calling test again for each case, alone in a new process, where it calls `body`.
pub fn in_own_process<C>(cases: impl IntoIterator<Item = C>, body: impl FnOnce(C)) {
    let mut cases = cases.into_iter();
    if let Some(index) = own_case() {
        return body(cases.nth(index).unwrap());
    }
    for index in 0..cases.count() {
        println!("case {index}:");
        assert_passes(&mut this_test(index));
    }
}

/// Runs a command that [`this_test`] gave.
#[track_caller]
pub fn assert_passes(test: &mut Command) {
    let child = test.output().unwrap();
    let output = String::from_utf8([child.stdout, child.stderr].concat()).unwrap();
    println!("{output}");
    assert!(child.status.success(), "the test ended with {}", child.status);
    assert!(output.contains(" 1 passed"), "the test did not run");
}

/// The command that runs the calling test again, for the case with this index.
pub fn this_test(case: usize) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args([
        thread::current().name().unwrap(),
        "--exact",
        "--include-ignored",
        "--nocapture",
    ]);
    command.env(CASE, case.to_string());
    command
}

/// The case, if [`this_test`] started this process.
pub fn own_case() -> Option<usize> {
    env::var(CASE).ok().map(|index| index.parse().unwrap())
}

pub const BACK_ENDS: [Io; 2] = [Io::Uring, Io::Epoll];

pub fn descriptors() -> usize {
    fs::read_dir("/proc/self/fd").unwrap().count()
}

/// With those that the kernel starts for a ring.
pub fn threads() -> usize {
    field(&fs::read_to_string("/proc/self/status").unwrap(), "Threads").parse().unwrap()
}

/// The `/proc` status of each of the producer's threads.
pub fn kring_threads() -> Vec<String> {
    let mut statuses = iter::repeat_with(all_threads).flatten().next().unwrap();
    statuses.retain(|status| {
        field(status, "Name").strip_prefix("kring-").is_some_and(|role| role != "mock")
    });
    statuses
}

/// Gives `None` unless the list is whole: when a thread ends while the kernel lists
/// `/proc/self/task`, the kernel can leave out another that still runs.
fn all_threads() -> Option<Vec<String>> {
    let status = |task: &Path| fs::read_to_string(task.join("status")).ok();
    let tasks = fs::read_dir("/proc/self/task").unwrap().map(|task| Some(task.ok()?.path()));
    let tasks: Vec<_> = tasks.collect::<Option<_>>()?;
    let count = threads();
    // A thread that is listed before the count, and read after it, is one of those counted.
    let statuses: Vec<_> = tasks.iter().map(|task| status(task)).collect::<Option<_>>()?;
    (statuses.len() == count).then_some(statuses)
}

/// Without the pages of the program itself, which depend on the build and on the kernel.
pub fn peak_resident_bytes() -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let kib = |name| field(&status, name).trim_end_matches(" kB").parse::<usize>().unwrap();
    (kib("VmHWM") - kib("RssFile")) << 10
}

pub fn field<'a>(status: &'a str, name: &str) -> &'a str {
    status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap().trim()
}
