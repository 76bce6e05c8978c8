"""The loads and cases that sections share. Equal cases run once, whichever rows ask for them."""

from .cases import KAFKA, KRING, PEERS, Case, Cluster, Load, flags
from .figures import Entries

MOCK, MOCK_32 = Cluster("mock", 1, mock=True), Cluster("mock-32", 32, mock=True)

SMALL = Load("100 B", KAFKA, "flat")
LARGE = Load("1 KiB", KAFKA, "flat", size=1024)
SINGLE = Load("one at a time", KAFKA, "single")
PACED_10K = Load("10,000 records/s", KAFKA, "paced")
PACED_100K = Load("100,000 records/s", KAFKA, "paced", rate=100_000)
TXN_1 = Load("one broker", KAFKA, "txn", partitions=6, stretch=2)

SPIN_US = 500


def kring(load: Load, variant: str = "", **values: object) -> list[Case]:
    return [Case(load, KRING, variant, flags(**values))]


def everyone(load: Load) -> Entries:
    entries: Entries = {}
    for peer in PEERS:
        if load.mode not in peer.modes:
            entries[peer.name] = peer.why_not_others
        elif load.mode == "paced" and peer != KRING:
            entries[peer.name] = [
                Case(load, peer, f"linger {ms} ms", flags(linger_us=ms * 1000)) for ms in (0, 1, 5)
            ]
        else:
            entries[peer.name] = [Case(load, peer)]
    return entries


def threaded_single() -> list[Case]:
    return kring(SINGLE) + kring(SINGLE, "spin", spin_us=SPIN_US)


def connections(cluster: Cluster) -> str:
    return "1 connection" if cluster.brokers == 1 else f"{cluster.brokers} connections"


def paced_on_mock(cluster: Cluster) -> Load:
    return Load(f"{connections(cluster)} paced", cluster, "paced", partitions=32, rate=50_000)
