"""What can be run: a case is one client, with one set of flags, under one load."""

from dataclasses import dataclass
from typing import Literal

Mode = Literal["flat", "single", "paced", "txn"]
MODES: tuple[Mode, ...] = ("flat", "single", "paced", "txn")


@dataclass(frozen=True)
class Cluster:
    name: str
    brokers: int
    mock: bool = False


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
    # Loads with few events a second, or with long queues to fill, get longer windows.
    stretch: int = 1
    java_heap: tuple[str, ...] = ("-Xmx512m",)

    @property
    def all_partitions(self) -> int:
        return self.topics * self.partitions


@dataclass(frozen=True)
class Case:
    load: Load
    peer: Peer
    variant: str = ""
    # Pairs of flag and value, which take the place of the load's. A switch has an empty value.
    flags: tuple[tuple[str, str], ...] = ()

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

    def options(self) -> dict[str, str]:
        load = self.load
        # Not every driver takes these.
        counts = {"--topics": load.topics, "--threads": load.threads}
        return {
            "--topic": self.topic,
            "--mode": load.mode,
            "--size": str(load.size),
            "--compression": load.compression,
            "--linger-us": "5000" if load.mode == "flat" else "0",
            "--outstanding": "50000" if load.size <= 100 else "10000",
            "--rate": str(load.rate),
            **{flag: str(count) for flag, count in counts.items() if count > 1},
            **dict(self.flags),
        }


KRING = Peer("kring", "kring")
BULK = Peer(
    "barnabas-bulk",
    "barnabas",
    ("--bulk",),
    ("flat",),
    "the barnabas figure already uses this call",
)
PEERS = (
    KRING,
    Peer("rdkafka", "rdkafka"),
    Peer(
        "rdkafka-future",
        "rdkafka",
        ("--future",),
        ("flat", "single"),
        "not driven: the same library as rdkafka, behind a slower API",
    ),
    Peer("java", "java"),
    Peer("franz-go", "franz-go"),
    Peer("krafka", "krafka"),
    Peer("barnabas", "barnabas"),
    BULK,
)
BARE = Peer("bare", "bare")
