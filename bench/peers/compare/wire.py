"""The two Kafka requests that the comparison makes itself. Kafka's tools take seconds to start."""

import io
import socket
import struct
from collections.abc import Mapping, Sequence
from typing import Any

CREATE_TOPICS, LIST_OFFSETS = 19, 2
TOPIC_ALREADY_EXISTS = 36


class BrokerError(Exception):
    pass


def create_topics(
    address: str, names: Sequence[str], partitions: int, replicas: int, configs: Mapping[str, int]
) -> None:
    layout = struct.pack(">ihi", partitions, replicas, 0)
    layout += array([string(key) + string(str(value)) for key, value in configs.items()])
    body = array([string(name) + layout for name in names]) + struct.pack(">i?", 60_000, False)
    reply = io.BytesIO(call(address, CREATE_TOPICS, 4, body))
    _throttle, topics = read(reply, ">ii")
    for _ in range(topics):
        name, (code,), message = read_string(reply), read(reply, ">h"), read_string(reply)
        if code not in (0, TOPIC_ALREADY_EXISTS):
            raise BrokerError(f"creating {name} failed with error {code}: {message}")


def count_records(address: str, names: Sequence[str], partitions: int) -> int:
    """The sum of the end offsets, from a broker that leads every partition."""
    ends = array([struct.pack(">iq", partition, -1) for partition in range(partitions)])
    body = struct.pack(">i", -1) + array([string(name) + ends for name in names])
    reply = io.BytesIO(call(address, LIST_OFFSETS, 1, body))
    total = 0
    for _ in range(*read(reply, ">i")):
        name = read_string(reply)
        for _ in range(*read(reply, ">i")):
            partition, code, _timestamp, offset = read(reply, ">ihqq")
            if code:
                raise BrokerError(f"partition {partition} of {name} answered error {code}")
            total += offset
    return total


def call(address: str, api: int, version: int, body: bytes) -> bytes:
    host, _, port = address.partition(",")[0].rpartition(":")
    request = struct.pack(">hhi", api, version, 0) + string("compare") + body
    with socket.create_connection((host, int(port)), timeout=90) as connection:
        connection.sendall(struct.pack(">i", len(request)) + request)
        with connection.makefile("rb") as stream:
            reply = stream.read(int.from_bytes(stream.read(4), "big"))
    if not reply:
        raise BrokerError(f"{address} closed the connection")
    return reply[4:]


def string(value: str) -> bytes:
    return struct.pack(">h", len(value)) + value.encode()


def array(items: Sequence[bytes]) -> bytes:
    return struct.pack(">i", len(items)) + b"".join(items)


def read(reply: io.BytesIO, layout: str) -> tuple[Any, ...]:
    return struct.unpack(layout, reply.read(struct.calcsize(layout)))


def read_string(reply: io.BytesIO) -> str:
    """A null string has the length -1, and is read as an empty one."""
    (length,) = read(reply, ">h")
    return reply.read(max(0, length)).decode()
