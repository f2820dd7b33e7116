"""Decoding is most of a run on Oxford or Boreas. Their kind of PNG takes under half libpng's time here."""

import struct
from contextlib import suppress

import numpy as np
from isal import isal_zlib
from numba import njit

from oilbird.geometry import Array

_PLAIN_GREY = [8, 0, 0, 0, 0]
_LESS_LEFT = 1  # the filter that stores each pixel less its left neighbour


def decode_differences(header: bytes, data: bytes) -> Array | None:
    """From the IHDR and IDAT chunks. None for any other kind of PNG."""
    width, height, *layout = struct.unpack_from(">II5B", header)
    if layout != _PLAIN_GREY or not width * height:
        return None
    with suppress(isal_zlib.error, ValueError):  # type: ignore[arg-type]
        for count in (min(height, 4), height):  # a few rows give most other kinds away
            inflated = isal_zlib.decompressobj().decompress(data, count * (width + 1))
            rows = np.frombuffer(inflated, np.uint8).reshape(count, width + 1)
            if (rows[:, 0] != _LESS_LEFT).any():
                return None
        return _running_sums(rows)
    return None


@njit(cache=True, nogil=True)
def _running_sums(rows: Array) -> Array:
    pixels = np.empty((rows.shape[0], rows.shape[1] - 1), np.uint8)
    for row in range(len(rows)):
        total, steps, sums = 0, rows[row, 1:], pixels[row]
        for k in range(len(sums)):
            total += steps[k]
            sums[k] = total
    return pixels
