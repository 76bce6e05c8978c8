"""The rows on loopback, and the order of all sections."""

from dataclasses import replace

from .cases import BARE, KAFKA, KAFKA_3, KRING, PEERS, Case, Cluster, Load, Peer, flags
from .figures import Entries, Row
from .link_rows import LINK_SECTIONS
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
from .local_rows import LOCAL_SECTIONS
from .metrics import COMMITS, CPU, MEMORY, P50, P99, RATE, REFUSALS, WAKEUPS

SMALL_LZ4 = replace(SMALL, name="100 B lz4", compression="lz4")
SMALL_TLS = replace(SMALL, name="100 B over TLS", tls=True)
LARGE_LZ4 = replace(LARGE, name="1 KiB lz4", compression="lz4")
LARGE_ZSTD = replace(LARGE, name="1 KiB zstd", compression="zstd")
TXN_3 = Load("three brokers", KAFKA_3, "txn", partitions=6, stretch=3)
ONE_PARTITION = Load("one partition", KAFKA, "paced", partitions=1, rate=20_000)
IDLE = Load("idle", KAFKA, "single", stretch=2)
# In the usual heap, Java's long queues would cost it a full collection every second.
GROWN = Load("", KAFKA, "flat", stretch=2, java_heap=("-Xms2g", "-Xmx2g"))
MANY_PARTITIONS = replace(GROWN, name="1,000 partitions", partitions=1000)
MANY_TOPICS = replace(GROWN, name="1,000 topics", partitions=1, topics=1000)
MANY_THREADS = replace(GROWN, name="16 threads", threads=16)
MOCK_SMALL = Load("mock 100 B", MOCK, "flat")
MOCK_LARGE = Load("mock 1 KiB", MOCK, "flat", size=1024)
MOCK_SINGLE = Load("mock one at a time", MOCK, "single")

NOT_DRIVEN = "not driven: its driver is written for one thread and one small topic"
# In records of 100 B. The long queue holds about as much as kring's budget.
SHORT_QUEUE, LONG_QUEUE = 50_000, 500_000


def cpu(name: str, load: Load) -> Row:
    return Row(name, f"CPU per record, {load.name}", CPU, everyone(load))


def real_kafka() -> list[Row]:
    single = everyone(SINGLE) | {"kring": threaded_single()}
    return [
        cpu("cpu-100b", SMALL),
        cpu("cpu-100b-lz4", SMALL_LZ4),
        cpu("cpu-1k", LARGE),
        cpu("cpu-1k-lz4", LARGE_LZ4),
        cpu("cpu-1k-zstd", LARGE_ZSTD),
        cpu("cpu-100b-tls", SMALL_TLS),
        Row("rate-100b", "Throughput, 100 B", RATE, everyone(SMALL)),
        Row("single-p50", "One record at a time, p50", P50, single),
        Row("single-p99", "One record at a time, p99", P99, single),
        Row("paced-10k", f"p99 at {PACED_10K.name}", P99, everyone(PACED_10K)),
        Row("paced-100k", f"p99 at {PACED_100K.name}", P99, everyone(PACED_100K)),
        Row("memory-100b", "Peak memory, 100 B", MEMORY, everyone(SMALL)),
        Row("memory-1k", "Peak memory, 1 KiB", MEMORY, everyone(LARGE)),
    ]


def queued(load: Load, peer: Peer, records: int, batch_kib: int = 0) -> Case:
    variant, tuning = f"queue {records:,}", flags(outstanding=records)
    if batch_kib:
        variant += f", batch {batch_kib} KiB"
        tuning += flags(batch=batch_kib << 10)
    if peer.driver == "rdkafka":
        tuning += flags(handles="")
    return Case(load, peer, variant, tuning)


def growth(name: str, load: Load) -> list[Row]:
    # Java sets a whole batch aside for each partition, and they must all fit in its buffer.
    usual, other = (16, 8) if load.all_partitions > 100 else (256, 64)
    java = (SHORT_QUEUE, usual), (LONG_QUEUE, usual), (LONG_QUEUE, other)
    entries: Entries = {}
    for peer in PEERS:
        if peer == KRING:
            entries[peer.name] = kring(load, shared="")
        elif peer.name == "java":
            entries[peer.name] = [queued(load, peer, *variant) for variant in java]
        elif peer.name in ("rdkafka", "franz-go"):
            entries[peer.name] = [queued(load, peer, size) for size in (SHORT_QUEUE, LONG_QUEUE)]
        else:
            entries[peer.name] = peer.why_not_others if peer.driver == "rdkafka" else NOT_DRIVEN
    return [
        Row(f"{name}-cpu", f"CPU per record, {load.name}", CPU, entries),
        Row(f"{name}-rate", f"Throughput, {load.name}", RATE, entries),
    ]


def transactions() -> list[Row]:
    one, three = everyone(TXN_1), everyone(TXN_3)
    return [
        Row("txn-1-rate", "Commits, one broker", COMMITS, one),
        Row("txn-1-p99", "p99 of a transaction, one broker", P99, one),
        Row("txn-3-rate", "Commits, three brokers", COMMITS, three),
        Row("txn-3-p99", "p99 of a transaction, three brokers", P99, three),
    ]


def own_transactions(load: Load) -> list[Row]:
    name, where = f"txn-{load.cluster.brokers}", load.name
    shards: Entries = {"4 shards": kring(load, "4 shards", shards=4), "1 shard": kring(load)}
    alone: Entries = {"1 shard": kring(load)}
    return [
        Row(f"{name}-refusals", f"Refusals per transaction, {where}", REFUSALS, alone),
        Row(f"{name}-shards", f"Commits with four shards, {where}", COMMITS, shards),
    ]


def kring_alone() -> list[Row]:
    large: Entries = {
        "transactions": kring(SMALL, "transactions", txn_records=200_000),
        "idempotent": kring(SMALL),
    }
    two: Entries = {
        "two": kring(MOCK_SMALL, "two of each", threads=2, shards=2),
        "one": kring(MOCK_SMALL),
    }
    flat: Entries = {"flat out": kring(SMALL, "calls", time_calls="")}
    paced: Entries = {PACED_10K.name: kring(PACED_10K, "calls", time_calls="")}
    lanes: Entries = {"16": kring(ONE_PARTITION, "16 lanes", lanes=16), "1": kring(ONE_PARTITION)}
    idle: Entries = {"idle": kring(IDLE, idle="")}
    full: Entries = {"1 KiB": kring(LARGE, "full budget", outstanding=200_000)}
    return [
        Row("large-txn", "CPU per record in transactions of 200,000", CPU, large),
        Row("two-shards", "CPU per record by lanes and shards (mock)", CPU, two),
        Row("call-flat", "p99 inside try_send", P99, flat),
        Row("call-paced", "p99 inside try_send", P99, paced),
        Row("lanes", "p99 by lanes, on one partition", P99, lanes),
        Row("idle", "Shards and other threads at rest", WAKEUPS, idle),
        Row("budget", "Peak memory with a full budget", MEMORY, full),
        *own_transactions(TXN_1),
        *own_transactions(TXN_3),
    ]


def on_the_mock() -> list[Row]:
    return [
        cpu("mock-cpu-100b", MOCK_SMALL),
        cpu("mock-cpu-1k", MOCK_LARGE),
        Row("mock-rate-100b", "Throughput, mock 100 B", RATE, everyone(MOCK_SMALL)),
        Row("mock-rate-1k", "Throughput, mock 1 KiB", RATE, everyone(MOCK_LARGE)),
    ]


def back_ends(cluster: Cluster) -> list[Row]:
    name, where = f"io-{cluster.brokers}", connections(cluster)

    def both(load: Load) -> Entries:
        return {io: kring(load, io, io=io) for io in ("uring", "epoll")}

    flat = both(Load(f"{where} flat out", cluster, "flat", partitions=32))
    paced = both(paced_on_mock(cluster))
    return [
        Row(f"{name}-cpu", f"CPU per record flat out, {where}", CPU, flat),
        Row(f"{name}-paced-cpu", f"CPU per record at 50,000/s, {where}", CPU, paced),
        Row(f"{name}-paced-p99", f"p99 at 50,000/s, {where}", P99, paced),
    ]


def hop(name: str, title: str, cases: list[Case]) -> Row:
    entries: Entries = {"through a shard": cases, "bare socket": [Case(MOCK_SINGLE, BARE)]}
    return Row(name, title, P50, entries)


SECTIONS = {
    "On real Kafka": real_kafka(),
    "As a service grows, on real Kafka": [
        *growth("partitions-1000", MANY_PARTITIONS),
        *growth("topics-1000", MANY_TOPICS),
        *growth("threads-16", MANY_THREADS),
    ],
    "Back-to-back transactions on real Kafka": transactions(),
    "kring alone": kring_alone(),
    "On the mock": on_the_mock(),
    "io_uring against epoll, on the mock": back_ends(MOCK) + back_ends(MOCK_32),
    "The hop to the shard and back, on the mock": [
        hop("hop", "One record at a time, p50", kring(MOCK_SINGLE)),
        hop("hop-spin", "The same with spin", kring(MOCK_SINGLE, "spin", spin_us=SPIN_US)),
    ],
    **LOCAL_SECTIONS,
    **LINK_SECTIONS,
}
ROWS = [row for rows in SECTIONS.values() for row in rows]
