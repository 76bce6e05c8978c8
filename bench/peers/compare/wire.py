"""The two Kafka requests that the comparison makes itself. Kafka's tools take seconds to start."""

import socket
import struct
from collections.abc import Mapping

CREATE_TOPICS, LIST_OFFSETS = 19, 2
TOPIC_ALREADY_EXISTS = 36


class BrokerError(Exception):
    pass


def create_topic(
    address: str, name: str, partitions: int, replicas: int, configs: Mapping[str, int]
) -> None:
    topic = string(name) + struct.pack(">ihii", partitions, replicas, 0, len(configs))
    topic += b"".join(string(key) + string(str(value)) for key, value in configs.items())
    body = struct.pack(">i", 1) + topic + struct.pack(">i?", 60_000, False)
    reply = call(address, CREATE_TOPICS, 4, body)
    (code,) = struct.unpack_from(">h", reply, 8 + len(string(name)))
    if code not in (0, TOPIC_ALREADY_EXISTS):
        raise BrokerError(f"creating {name} failed with error {code}")


def count_records(address: str, name: str, partitions: int) -> int:
    """The sum of the end offsets, from a broker that leads every partition."""
    body = struct.pack(">ii", -1, 1) + string(name) + struct.pack(">i", partitions)
    body += b"".join(struct.pack(">iq", partition, -1) for partition in range(partitions))
    reply = call(address, LIST_OFFSETS, 1, body)
    total = 0
    for partition, code, _, offset in struct.iter_unpack(">ihqq", reply[8 + len(string(name)) :]):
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
