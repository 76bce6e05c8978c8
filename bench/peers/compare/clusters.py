"""Starts real Kafka or the mock on loopback, each in processes of its own."""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .build import CACHE, KAFKA_SCRIPT
from .cases import Case, Cluster
from .proxy import Proxy
from .wire import BrokerError, count_records, create_topics

STORE_PASSWORD = "loopback"


@dataclass(frozen=True)
class Running:
    cluster: Cluster
    address: str
    tls_address: str = ""
    certificate: str = ""
    proxy: Proxy | None = None

    def options(self, case: Case) -> dict[str, str]:
        if case.load.tls:
            return {"--bootstrap": self.tls_address, "--ca": self.certificate}
        if self.proxy and case.load.round_trip_ms:
            return {"--bootstrap": self.proxy.address}
        return {"--bootstrap": self.address}

    def set_round_trip(self, milliseconds: int) -> None:
        if self.proxy:
            self.proxy.set_round_trip(milliseconds)

    def prepare(self, case: Case) -> None:
        if self.cluster.mock:
            return
        # A flat-out load writes hundreds of megabytes a second. This keeps about a gigabyte.
        size = max(1 << 20, (512 << 20) // max(16, case.load.all_partitions))
        configs = {
            "segment.bytes": size,
            "retention.bytes": size,
            "segment.index.bytes": 1 << 20,
            "file.delete.delay.ms": 0,
        }
        create_topics(
            self.address, case.topics, case.load.partitions, self.cluster.brokers, configs
        )
        self.written(case)

    def written(self, case: Case) -> int | None:
        """The records in the case's topics, where we can tell. Waits for new topics' leaders."""
        if self.cluster.mock or self.cluster.brokers > 1:
            return None
        deadline = time.monotonic() + 120
        while True:
            try:
                return count_records(self.address, case.topics, case.load.partitions)
            except BrokerError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.1)


@contextmanager
def mock(cluster: Cluster, cases: Sequence[Case], command: Sequence[str]) -> Iterator[Running]:
    topics = {f"{topic}:{case.load.partitions}" for case in cases for topic in case.topics}
    arguments = [*command, str(cluster.brokers), str(cluster.service_ms), *topics]
    # It serves until its input closes.
    pipe = subprocess.PIPE
    with subprocess.Popen(arguments, stdin=pipe, stdout=pipe, text=True) as process:
        if not (address := process.stdout and process.stdout.readline().strip()):
            raise BrokerError("the mock did not start")
        yield Running(cluster, address)


@contextmanager
def kafka(cluster: Cluster, cases: Sequence[Case], proxy: Proxy | None) -> Iterator[Running]:
    with tempfile.TemporaryDirectory(dir=CACHE, prefix="run-") as scratch:

        def script(command: str, *args: str) -> str:
            arguments = [str(KAFKA_SCRIPT), command, "--dir", f"{scratch}/cluster", *args]
            return subprocess.check_output(arguments, text=True).strip()

        options = ["--brokers", str(cluster.brokers), "--port", "free", "--full-jit"]
        certificate = Path(scratch, "broker.pem")
        if tls := any(case.load.tls for case in cases):
            options += tls_listener(certificate)
        if proxy:
            options += ["--listener", f"LINK:PLAINTEXT:{proxy.ports}"]
        try:
            address = script("start", "--owner", str(os.getpid()), *options)
            tls_address = script("address", "TLS") if tls else ""
            if proxy:
                proxy.forward_to(script("address", "LINK"))
            yield Running(cluster, address, tls_address, str(certificate), proxy)
        finally:
            script("stop")


def tls_listener(certificate: Path) -> list[str]:
    store = certificate.with_suffix(".p12")
    keytool = ["keytool", "-keystore", str(store), "-storepass", STORE_PASSWORD, "-alias", "broker"]
    identity = ["-keyalg", "EC", "-dname", "CN=127.0.0.1", "-ext", "SAN=ip:127.0.0.1"]
    subprocess.run([*keytool, "-genkeypair", *identity], check=True, capture_output=True)
    certificate.write_bytes(subprocess.check_output([*keytool, "-exportcert", "-rfc"]))
    return [
        *("--listener", "TLS:SSL"),
        *("--property", f"ssl.keystore.location={store}"),
        *("--property", f"ssl.keystore.password={STORE_PASSWORD}"),
        *("--property", "ssl.keystore.type=PKCS12"),
    ]
