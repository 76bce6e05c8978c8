"""What can be run: a case is one client, with one set of flags, under one load."""

from dataclasses import dataclass, replace
from typing import Literal

Mode = Literal["flat", "single", "paced", "txn"]
MODES: tuple[Mode, ...] = ("flat", "single", "paced", "txn")
# Pairs of flag and value. A switch has an empty value.
Flags = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Cluster:
    name: str
    brokers: int
    mock: bool = False
    # The mock's time for each request. With one, it works on several of a connection's at once.
    service_ms: int = 0


@dataclass(frozen=True)
class Peer:
    name: str
    driver: str
    flags: tuple[str, ...] = ()
    modes: tuple[Mode, ...] = MODES
    why_not_others: str = ""


@dataclass(frozen=True)
class Load:
    """The cases of one load run in turns."""

    name: str
    cluster: Cluster
    mode: Mode
    # Of each topic.
    partitions: int = 16
    topics: int = 1
    threads: int = 1
    size: int = 100
    compression: str = "none"
    rate: int = 10_000
    tls: bool = False
    # Whether each transaction also commits a consumed offset.
    offsets: bool = False
    # Above 0, the clients reach real Kafka through the proxy.
    round_trip_ms: int = 0
    # Loads with few events a second, or with long queues to fill, get longer windows.
    stretch: float = 1
    # For a load that only waits: its cases run at the same time, and not in turns.
    at_once: bool = False
    java_heap: tuple[str, ...] = ("-Xmx512m",)

    @property
    def all_partitions(self) -> int:
        return self.topics * self.partitions

    @property
    def reply_ms(self) -> int:
        """The least time that a request takes."""
        return self.round_trip_ms + self.cluster.service_ms


@dataclass(frozen=True)
class Case:
    load: Load
    peer: Peer
    variant: str = ""
    # These take the place of the load's.
    flags: Flags = ()
    # kring's, each as key=value.
    properties: tuple[str, ...] = ()
    # Leaves out the load's linger and its bound on outstanding records.
    own_defaults: bool = False

    @property
    def key(self) -> str:
        return ": ".join(filter(None, [self.load.name, self.peer.name, self.variant]))

    @property
    def topic(self) -> str:
        return f"compare-{self.load.partitions}"

    @property
    def topics(self) -> list[str]:
        """As the drivers name them."""
        count = self.load.topics
        return [self.topic] if count == 1 else [f"{self.topic}-{n}" for n in range(count)]

    @property
    def before(self) -> "Case":
        """The same, through an older driver of kring's."""
        # Older drivers do not name the partitioner, which kring asks for beside their TLS key.
        missing = ("partitioner=murmur2_random",) if self.load.tls else ()
        return replace(self, peer=BEFORE, properties=self.properties + missing)

    def options(self) -> dict[str, str]:
        load = self.load
        # Not every driver takes these.
        counts = {"--topics": load.topics, "--threads": load.threads}
        tuning = {
            "--linger-us": "5000" if load.mode == "flat" else "0",
            "--outstanding": "50000" if load.size <= 100 else "10000",
        }
        return {
            "--topic": self.topic,
            "--mode": load.mode,
            "--size": str(load.size),
            "--compression": load.compression,
            "--rate": str(load.rate),
            **({} if self.own_defaults else tuning),
            **({"--offsets": "compare"} if load.offsets else {}),
            **{flag: str(count) for flag, count in counts.items() if count > 1},
            **dict(self.flags),
        }


def flags(**values: object) -> Flags:
    return tuple(("--" + name.replace("_", "-"), str(value)) for name, value in values.items())


KAFKA, KAFKA_3 = Cluster("kafka", 1), Cluster("kafka-3", 3)

KRING = Peer("kring", "kring")
BEFORE = Peer("kring before", "before")
RDKAFKA = Peer("rdkafka", "rdkafka")
JAVA = Peer("java", "java")
FRANZ_GO = Peer("franz-go", "franz-go")
BULK = Peer(
    "barnabas-bulk",
    "barnabas",
    ("--bulk",),
    ("flat",),
    "the barnabas figure already uses this call",
)
PEERS = (
    KRING,
    RDKAFKA,
    Peer(
        "rdkafka-future",
        "rdkafka",
        ("--future",),
        ("flat", "single"),
        "not driven: the same library as rdkafka, behind a slower API",
    ),
    JAVA,
    FRANZ_GO,
    Peer("krafka", "krafka"),
    Peer("barnabas", "barnabas"),
    BULK,
)
BARE = Peer("bare", "bare")
