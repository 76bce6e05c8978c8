//! What the process and its producers have used so far.

use std::collections::BTreeMap;
use std::fs;

use kring::Stats;
use rustix::time::{ClockId, clock_gettime};

/// Running totals. Times are nanoseconds.
#[derive(Clone, Default)]
pub struct ResourceUsage {
    /// Of the whole process, less the embedded mock and the readers.
    pub cpu: u64,
    pub reader_cpu: u64,
    /// By thread id, with the waits for a core.
    shard_cpu: BTreeMap<String, u64>,
    pub acked: u64,
    pub raw_bytes: u64,
    pub wire_bytes: u64,
    pub batches: u64,
    pub requests: u64,
    /// By broker.
    pub throttled: BTreeMap<i32, u64>,
}

impl ResourceUsage {
    pub fn read(producers: impl Iterator<Item = Stats>) -> Self {
        let mut usage = Self { cpu: cpu_clock(ClockId::ProcessCPUTime), ..Self::default() };
        for (id, name, (cpu, waited)) in threads() {
            if name.starts_with("kring-mock") {
                usage.cpu = usage.cpu.saturating_sub(cpu);
            } else if name.starts_with("reader-") {
                usage.cpu = usage.cpu.saturating_sub(cpu);
                usage.reader_cpu += cpu;
            } else if name.starts_with("kring-shard") {
                usage.shard_cpu.insert(id, cpu + waited);
            }
        }
        producers.for_each(|stats| usage.add(&stats));
        usage
    }

    /// Adds one producer's traffic.
    pub fn add(&mut self, stats: &Stats) {
        let total = stats.total();
        self.acked += total.acknowledged;
        self.raw_bytes += total.raw_bytes;
        self.wire_bytes += total.wire_bytes;
        self.batches += total.batches;
        self.requests += total.requests;
        for (&broker, traffic) in stats.shards.iter().flat_map(|shard| &shard.brokers) {
            *self.throttled.entry(broker).or_default() += traffic.throttle_time.as_nanos() as u64;
        }
    }

    pub fn since(&self, earlier: &Self) -> Self {
        fn each<K: Ord + Clone>(
            now: &BTreeMap<K, u64>,
            then: &BTreeMap<K, u64>,
        ) -> BTreeMap<K, u64> {
            let growth = |key: &K, value: u64| value.saturating_sub(*then.get(key).unwrap_or(&0));
            now.iter().map(|(key, &value)| (key.clone(), growth(key, value))).collect()
        }
        Self {
            cpu: self.cpu.saturating_sub(earlier.cpu),
            reader_cpu: self.reader_cpu.saturating_sub(earlier.reader_cpu),
            shard_cpu: each(&self.shard_cpu, &earlier.shard_cpu),
            acked: self.acked - earlier.acked,
            raw_bytes: self.raw_bytes - earlier.raw_bytes,
            wire_bytes: self.wire_bytes - earlier.wire_bytes,
            batches: self.batches - earlier.batches,
            requests: self.requests - earlier.requests,
            throttled: each(&self.throttled, &earlier.throttled),
        }
    }

    pub fn busiest_shard_cpu(&self) -> u64 {
        self.shard_cpu.values().copied().max().unwrap_or(0)
    }
}

/// For how long the calling thread has run, or waited for a core.
pub fn thread_busy_time() -> u64 {
    let times =
        fs::read_to_string("/proc/thread-self/schedstat").ok().and_then(|it| run_and_wait(&it));
    cpu_clock(ClockId::ThreadCPUTime) + times.map_or(0, |(_, waited)| waited)
}

fn run_and_wait(schedstat: &str) -> Option<(u64, u64)> {
    let mut times = schedstat.split(' ').map(|time| time.parse().ok());
    Some((times.next()??, times.next()??)).filter(|&(cpu, _)| cpu > 0)
}

fn cpu_clock(clock: ClockId) -> u64 {
    let time = clock_gettime(clock);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// The id and name of each thread, its CPU time, and its waits for a core.
fn threads() -> impl Iterator<Item = (String, String, (u64, u64))> {
    fs::read_dir("/proc/self/task").into_iter().flatten().filter_map(|entry| {
        let entry = entry.ok()?;
        let read = |file| fs::read_to_string(entry.path().join(file)).ok();
        let exact = read("schedstat").and_then(|line| run_and_wait(&line));
        let times = exact.or_else(|| Some((cpu_in_ticks(&read("stat")?)?, 0)))?;
        Some((entry.file_name().into_string().ok()?, read("comm")?, times))
    })
}

/// For kernels that keep no `schedstat`: user and system time, in ticks of 10 ms.
fn cpu_in_ticks(stat: &str) -> Option<u64> {
    let times = stat.rsplit_once(") ")?.1.split(' ').skip(11).take(2);
    times.map(|ticks| Some(ticks.parse::<u64>().ok()? * 10_000_000)).sum()
}

/// Zero if the kernel does not tell.
pub fn peak_rss_bytes() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    line.and_then(|line| line.split_whitespace().next()?.parse().ok()).unwrap_or(0u64) * 1024
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_read_past_a_name_with_spaces() {
        let stat = "7 (a) b) S 1 7 7 0 -1 4194560 90 0 0 0 25 17 3 4 20 0 1 0";
        assert_eq!(cpu_in_ticks(stat), Some(420_000_000));
    }
}
