"""The file that every driver sends: 65,536 keys of 16 bytes, and then JSON to slice into values."""

import json
import random
from pathlib import Path

KEYS, TEXT_BYTES = 1 << 16, 4 << 20


def write_payload(path: Path) -> None:
    rng = random.Random(1)
    keys = "".join(f"{rng.getrandbits(64):016x}" for _ in range(KEYS))
    text, time = bytearray(), 1_700_000_000_000
    while len(text) < TEXT_BYTES:
        time += rng.randrange(50)
        event = {
            "id": f"{rng.getrandbits(64):016x}",
            "time": time,
            "user": f"user-{rng.randrange(100_000)}",
            "action": rng.choice(["view", "click", "add_to_cart", "purchase", "refund"]),
            "sku": f"SKU-{rng.randrange(5000):05}",
            "quantity": rng.randrange(1, 10),
            "price": round(rng.uniform(1, 500), 2),
            "region": rng.choice(["eu-west", "eu-north", "us-east", "us-west", "ap-south"]),
            "mobile": rng.random() < 0.6,
        }
        text += json.dumps(event, separators=(",", ":")).encode()
    # Another comparison may be reading the file.
    draft = path.with_suffix(".part")
    draft.write_bytes(keys.encode() + text[:TEXT_BYTES])
    draft.replace(path)
