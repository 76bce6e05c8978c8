"""Controls the proxy that puts a round trip between the clients and real Kafka."""

import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO

from .wire import BrokerError


class Proxy:
    def __init__(self, commands: IO[str], replies: IO[str]) -> None:
        self._commands, self._replies = commands, replies
        self.address = self._reply()

    @property
    def ports(self) -> str:
        return ",".join(address.rpartition(":")[2] for address in self.address.split(","))

    def forward_to(self, brokers: str) -> None:
        print(brokers, file=self._commands, flush=True)

    def set_round_trip(self, milliseconds: int) -> None:
        print(milliseconds * 1000, file=self._commands, flush=True)
        self._reply()

    def _reply(self) -> str:
        if not (line := self._replies.readline().strip()):
            raise BrokerError("the proxy has stopped")
        return line


@contextmanager
def proxy(command: Sequence[str], brokers: int) -> Iterator[Proxy]:
    # It serves until its input closes.
    pipe = subprocess.PIPE
    with subprocess.Popen([*command, str(brokers)], stdin=pipe, stdout=pipe, text=True) as process:
        assert process.stdin and process.stdout
        yield Proxy(process.stdin, process.stdout)
