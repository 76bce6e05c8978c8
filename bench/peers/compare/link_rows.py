"""The rows in which a reply takes milliseconds. kring has its defaults, and the peers are tuned."""

from collections.abc import Callable
from dataclasses import replace

from .cases import FRANZ_GO, JAVA, KAFKA, KAFKA_3, KRING, RDKAFKA, Case, Cluster, Load, Peer, flags
from .figures import Entries, Row
from .metrics import COMMITS, P50_MS, P99_MS, RATE

OVERLAPPING = Cluster("mock-overlapping", 1, mock=True, service_ms=400)
# Just under the most that a broker takes by default.
BATCH_BYTES = 1_000_000


def defaults(load: Load, *properties: str) -> list[Case]:
    # With --shared, only the memory budget bounds the outstanding records.
    switches = flags(shared="") if load.mode == "flat" else ()
    return [Case(load, KRING, ", ".join(properties), switches, properties, own_defaults=True)]


def against_peers(load: Load, tuned: Callable[[Load, Peer], list[Case]]) -> Entries:
    peers: Entries = {peer.name: tuned(load, peer) for peer in (RDKAFKA, JAVA, FRANZ_GO)}
    return {KRING.name: defaults(load), **peers}


def lingers(load: Load, peer: Peer) -> list[Case]:
    """With a fifth of the reply time, five requests in flight leave at even intervals."""
    fifth = load.reply_ms * 200
    # Java counts in whole milliseconds.
    choices = 0, max(fifth, 1000) if peer == JAVA else fifth
    return [Case(load, peer, f"linger {us / 1000:g} ms", flags(linger_us=us)) for us in choices]


def large_batches(load: Load, peer: Peer) -> list[Case]:
    tuning = flags(batch=BATCH_BYTES, outstanding=100_000 if load.partitions == 1 else 500_000)
    if peer == JAVA:
        tuning += flags(request=16 << 20, budget=256 << 20)
    return [Case(load, peer, flags=tuning)]


def no_linger(load: Load, peer: Peer) -> list[Case]:
    """A linger makes no peer's transactions faster."""
    return [Case(load, peer)]


def paced(round_trip_ms: int, rate: int, stretch: float) -> list[Row]:
    where = f"{round_trip_ms} ms, {rate:,} records/s"
    load = Load(where, KAFKA, "paced", 6, rate=rate, round_trip_ms=round_trip_ms, stretch=stretch)
    name, entries = f"link-paced-{round_trip_ms}ms-{rate}", against_peers(load, lingers)
    return [
        Row(f"{name}-p50", f"p50 at {where}", P50_MS, entries),
        Row(f"{name}-p99", f"p99 at {where}", P99_MS, entries),
    ]


def overlap() -> Row:
    load = Load("overlapping requests", OVERLAPPING, "paced", 6, rate=200, stretch=2, at_once=True)
    title = f"p50 at {load.reply_ms} ms a request, {load.rate} records/s (mock)"
    return Row("link-overlap", title, P50_MS, against_peers(load, lingers))


def flat_load(round_trip_ms: int, partitions: int) -> Load:
    where = f"{round_trip_ms} ms, {partitions} partition{'s' * (partitions > 1)}"
    heap = "-Xms2g", "-Xmx2g"
    return Load(where, KAFKA, "flat", partitions, round_trip_ms=round_trip_ms, java_heap=heap)


def flat(load: Load) -> Row:
    name = f"link-flat-{load.round_trip_ms}ms-{load.partitions}"
    return Row(name, f"Throughput at {load.name}", RATE, against_peers(load, large_batches))


def unordered() -> Row:
    load = flat_load(20, 1)
    properties = "acks=1", "enable.idempotence=false", "kring.keep.order=false"
    entries: Entries = {"acks=1, any order": defaults(load, *properties)}
    entries["idempotent"] = defaults(load)
    return Row("link-unordered", f"Throughput at {load.name}", RATE, entries)


def txn_loads(cluster: Cluster, *round_trips_ms: int, offsets: bool = False) -> list[Load]:
    brokers = "one broker" if cluster.brokers == 1 else "three brokers"
    load = Load("", cluster, "txn", 6, offsets=offsets, stretch=0.5)
    name = "{}, {}" + ", with offsets" * offsets
    return [
        replace(load, name=name.format(brokers, f"{ms} ms" if ms else "loopback"), round_trip_ms=ms)
        for ms in round_trips_ms
    ]


def txn_row(prefix: str, load: Load, entries: Entries) -> Row:
    name = f"{prefix}-{load.cluster.brokers}-{load.round_trip_ms}ms"
    return Row(name, f"Commits, {load.name}", COMMITS, entries)


def commits(prefix: str, loads: list[Load]) -> list[Row]:
    return [txn_row(prefix, load, against_peers(load, no_linger)) for load in loads]


def add_form(load: Load) -> Row:
    forced: Entries = {on: defaults(load, f"kring.explicit.add={on}") for on in ("true", "false")}
    return txn_row("add-form", load, {"unset": defaults(load), **forced})


LINK_SECTIONS = {
    "Latency over a delayed link": [
        *paced(2, 5000, stretch=0.5),
        *paced(10, 200, stretch=1),
        *paced(10, 2000, stretch=0.5),
        *paced(60, 2000, stretch=1),
        overlap(),
    ],
    "Throughput over a delayed link": [
        flat(flat_load(ms, partitions)) for partitions in (1, 16) for ms in (10, 60)
    ],
    "kring without order over a delayed link": [unordered()],
    "Back-to-back transactions over a delayed link": [
        *commits("link-txn", txn_loads(KAFKA, 1, 10, 40)),
        *commits("link-txn", txn_loads(KAFKA_3, 0, 1, 10)),
        *commits("link-offsets", txn_loads(KAFKA, 0, 1, 10, offsets=True)),
        *commits("link-offsets", txn_loads(KAFKA_3, 0, 1, 10, offsets=True)),
    ],
    "kring by the value of kring.explicit.add": [
        add_form(load) for cluster in (KAFKA, KAFKA_3) for load in txn_loads(cluster, 0, 1, 10)
    ],
}
