"""The figures that a row can take from a run's report."""

from .figures import Metric

TXN_RECORDS = 10
CPU = Metric("ns", lambda run: run["cpu_seconds"] * 1e9 / run["records"])
RATE = Metric("records/s", lambda run: run["records"] / run["seconds"], higher_is_better=True)
COMMITS = Metric("per second", lambda run: RATE.of(run) / TXN_RECORDS, higher_is_better=True)
REFUSALS = Metric("refusals", lambda run: run["refusals"] * TXN_RECORDS / run["records"])
MEMORY = Metric("MiB", lambda run: run["peak_rss_bytes"] / 2**20)
P50 = Metric("us", lambda run: run["p50_us"])
P99 = Metric("us", lambda run: run["p99_us"])
P50_MS = Metric("ms", lambda run: run["p50_us"] / 1e3)
P99_MS = Metric("ms", lambda run: run["p99_us"] / 1e3)
WAKEUPS = Metric("wake-ups", lambda run: run["wakeups"])
SYSCALLS = Metric("per request", lambda run: run["syscalls"] / run["requests"])
SENDMSG_CALLS = Metric("per request", lambda run: run["sendmsg_calls"] / run["requests"])
ALLOCATIONS = Metric("per 1,000 calls", lambda run: run["allocations"] * 1000 / run["records"])
