"""The rows for `kring::local`. A case that another section also has runs once for both."""

from dataclasses import replace

from .cases import BARE, KRING, Case, Cluster, Load
from .figures import Entries, Row
from .loads import (
    LARGE,
    MOCK,
    MOCK_32,
    PACED_10K,
    PACED_100K,
    SINGLE,
    SMALL,
    SPIN_US,
    TXN_1,
    connections,
    everyone,
    kring,
    paced_on_mock,
    threaded_single,
)
from .metrics import ALLOCATIONS, COMMITS, CPU, P50, P99, SENDMSG_CALLS, SYSCALLS

# So slow that each record is a request of its own.
PACED_500 = replace(PACED_10K, name="500 records/s", rate=500, stretch=2)
UNTIL_REPLY = "polled, until reply"
# Where the peers take part, the ratio is to the best of them.
NOT_PEERS = "polled, spin", "polled, encode", UNTIL_REPLY, "local async", "threaded", "bare"


def polled(load: Load, variant: str = "", **values: object) -> list[Case]:
    return kring(load, ", ".join(filter(None, ["polled", variant])), local="", **values)


def in_tokio(load: Load) -> list[Case]:
    return kring(load, "local async", local_async="")


def others(load: Load) -> Entries:
    """The threaded producer, and every peer."""
    entries = everyone(load)
    return {"threaded": entries.pop(KRING.name), **entries}


def system_calls() -> list[Row]:
    def counted(label: str, **values: object) -> list[Case]:
        return kring(PACED_500, f"{label}, system calls", count_syscalls="", **values)

    entries: Entries = {
        "polled, uring": counted("polled, uring", local="", io="uring"),
        "polled, epoll": counted("polled, epoll", local="", io="epoll"),
        "local async": counted("local async", local_async=""),
        "threaded, uring": counted("uring", io="uring"),
    }
    where = f"at {PACED_500.name}"
    return [
        Row("local-syscalls", f"System calls {where}", SYSCALLS, entries),
        Row("local-syscalls-sendmsg", f"Calls of sendmsg {where}", SENDMSG_CALLS, entries),
    ]


def single() -> list[Row]:
    entries: Entries = {
        "polled": polled(SINGLE),
        "polled, spin": polled(SINGLE, "spin", spin_us=SPIN_US),
        "local async": in_tokio(SINGLE),
        **others(SINGLE),
        "threaded": threaded_single(),
        "bare": [Case(SINGLE, BARE)],
    }
    return [
        Row("local-single-p50", "One record at a time, p50", P50, entries, NOT_PEERS),
        Row("local-single-p99", "One record at a time, p99", P99, entries, NOT_PEERS),
    ]


def polled_at_a_rate(load: Load) -> Entries:
    return {"polled": polled(load), UNTIL_REPLY: polled(load, "until reply", until_reply="")}


def paced(name: str, load: Load) -> list[Row]:
    entries: Entries = polled_at_a_rate(load) | others(load)
    return [
        Row(f"{name}-p50", f"p50 at {load.name}", P50, entries, NOT_PEERS),
        Row(name, f"p99 at {load.name}", P99, entries, NOT_PEERS),
    ]


def paced_cpu(load: Load) -> Row:
    entries = polled_at_a_rate(load)
    for label, entry in others(load).items():
        entries[label] = entry if isinstance(entry, str) else [c for c in entry if no_linger(c)]
    title = f"CPU per record at {load.name}, no linger"
    return Row("local-paced-cpu", title, CPU, entries, NOT_PEERS)


def no_linger(case: Case) -> bool:
    return case.options()["--linger-us"] == "0"


def flat(name: str, load: Load) -> Row:
    entries: Entries = {
        "polled": polled(load),
        "polled, encode": polled(load, "encode", encode=""),
        "local async": in_tokio(load),
        **others(load),
        "bare": [Case(load, BARE)],
    }
    return Row(name, f"CPU per record, {load.name}", CPU, entries, NOT_PEERS)


def back_ends(cluster: Cluster) -> list[Row]:
    # At the rate of the shards' rows, one thread may never sleep, and both back ends take a core.
    load = replace(paced_on_mock(cluster), name=f"{connections(cluster)} at 10,000/s", rate=10_000)
    name = f"local-io-{cluster.brokers}"
    where = f"at {load.rate:,}/s, {connections(cluster)} (mock)"
    entries: Entries = {io: polled(load, io, io=io) for io in ("uring", "epoll")}
    return [
        Row(f"{name}-cpu", f"CPU per record {where}", CPU, entries),
        Row(f"{name}-p99", f"p99 {where}", P99, entries),
    ]


def calls(name: str, load: Load) -> list[Row]:
    where = "flat out" if load.mode == "flat" else f"at {load.name}"
    entries: Entries = {"polled": polled(load, "calls", time_calls="")}
    return [
        Row(f"local-call-{name}-p99", f"p99 inside try_send {where}", P99, entries),
        Row(f"local-call-{name}-allocs", f"Allocations in try_send {where}", ALLOCATIONS, entries),
    ]


def commits(load: Load) -> Row:
    entries: Entries = {"polled": polled(load), "threaded": kring(load)}
    return Row("local-txn", f"Commits, {load.name}", COMMITS, entries)


LOCAL_SECTIONS = {
    "On the caller's core": [
        *system_calls(),
        *single(),
        *paced("local-paced-10k", PACED_10K),
        *paced("local-paced-100k", PACED_100K),
        paced_cpu(PACED_10K),
        flat("local-cpu-100b", SMALL),
        flat("local-cpu-1k", LARGE),
        *back_ends(MOCK),
        *back_ends(MOCK_32),
        *calls("500", PACED_500),
        *calls("10k", PACED_10K),
        *calls("100k", PACED_100K),
        *calls("flat", SMALL),
        commits(TXN_1),
    ]
}
