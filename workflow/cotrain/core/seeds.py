"""All randomness derives from what it is for, so that no generator state needs saving."""

import hashlib
import json
import random


def derive_seed(*purpose: int | str) -> int:
    digest = hashlib.sha256(json.dumps(purpose).encode()).digest()
    return int.from_bytes(digest[:8]) >> 1


def rng(*purpose: int | str) -> random.Random:
    return random.Random(derive_seed(*purpose))
