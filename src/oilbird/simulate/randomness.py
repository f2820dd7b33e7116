"""Independent random streams, so that any part of a world or a drive can be made without the rest."""

from zlib import crc32

import numpy as np


def stream(purpose: str, *keys: int) -> np.random.Generator:
    """The same numbers for the same purpose and keys, which may be negative."""
    return np.random.default_rng([crc32(purpose.encode()), *(int(key) % 2**64 for key in keys)])
