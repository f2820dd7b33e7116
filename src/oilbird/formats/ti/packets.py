"""The DCA1000's packets as they arrived: out of order, repeated, cut or missing.

Each has a uint32 number counted from 1, a uint32 length if TI's recorder saved it, the uint48 count of
bytes sent before it, and the samples. The count must fit the number, which is how a header is recognised.
"""

import numpy as np
from numba import njit

from oilbird.formats.ti.parts import Parts
from oilbird.geometry import Array

PAYLOAD = 1456
_HEADER_SIZES = (14, 10)
_CHUNK = 2**24


class Packets:
    def __init__(self, parts: Parts, header: int) -> None:
        self._parts, position = parts, 0
        found = [np.empty((0, 3), np.int64)]
        while position < parts.size:
            chunk = np.frombuffer(parts.read(position, _CHUNK), np.uint8)
            is_last = position + len(chunk) >= parts.size or not len(chunk)
            rows, used = _scan(chunk, header, len(chunk) if is_last else len(chunk) - 2 * PAYLOAD)
            found.append(rows + np.array([0, position, 0]))
            position = parts.size if is_last else position + used
        table = np.concatenate(found)
        table = table[np.unique(table[:, 0], return_index=True)[1]]
        self.offsets, self._positions, self.lengths = table.T.copy()
        self.lost = int(np.ptp(self.offsets) // PAYLOAD + 1 - len(table)) if len(table) else 0
        """Packets between the first and the last that are missing or unusable."""

    @classmethod
    def recognise(cls, parts: Parts) -> "Packets | None":
        start = np.frombuffer(parts.read(0, 16 * PAYLOAD), np.uint8)
        for header in _HEADER_SIZES:
            # The first packet's header is mostly zeros, and proves little.
            if len(start) > PAYLOAD and (_scan(start, header, len(start))[0][:, 0] > 0).any():
                return cls(parts, header)
        return None

    def read(self, start: int, count: int) -> tuple[Array, Array]:
        """Bytes of the stream that was sent, with zeros for those lost, and which those are."""
        data, lost = np.zeros(count, np.uint8), np.ones(count, bool)
        first, end = np.searchsorted(self.offsets, [start - PAYLOAD + 1, start + count])
        breaks = np.flatnonzero(~np.isin(np.diff(self._positions[first:end]) - PAYLOAD, _HEADER_SIZES)) + 1
        for run in np.split(np.arange(first, end), breaks) if end > first else []:
            base = int(self._positions[run[0]])
            saved = np.frombuffer(self._parts.read(base, len(run) * (PAYLOAD + _HEADER_SIZES[0])), np.uint8)
            _place(
                saved, self._positions[run] - base, self.offsets[run] - start, self.lengths[run], data, lost
            )
        return data, lost


@njit(cache=True, nogil=True)
def _scan(data: Array, header: int, stop: int) -> tuple[Array, int]:
    """The stream offset, position and length of the packets that begin before `stop`; and where to go on."""
    rows, count, at = np.empty((len(data) // header + 1, 3), np.int64), 0, 0
    while at < stop:
        offset = _offset(data, at, header)
        if offset < 0:
            at += 1
            continue
        body = at + header
        length = min(_integer(data, at + 4, 4) if header == 14 else PAYLOAD, len(data) - body)
        end = at = body + length
        # Unless a header follows, bytes may be missing from this packet, and its samples shifted.
        if end + header <= len(data) and _offset(data, end, header) < 0:
            at = body
            while at < end and _offset(data, at, header) < 0:
                at += 1
        else:
            rows[count, 0], rows[count, 1], rows[count, 2] = offset, body, length
            count += 1
    return rows[:count], at


@njit(cache=True, nogil=True)
def _offset(data: Array, at: int, header: int) -> int:
    """What the header at this place states, or -1 if there is none."""
    if at + header > len(data) or (header == 14 and not 0 < _integer(data, at + 4, 4) <= PAYLOAD):
        return -1
    offset = _integer(data, at + header - 6, 6)
    return offset if offset == (_integer(data, at, 4) - 1) * PAYLOAD else -1


@njit(cache=True, nogil=True)
def _integer(data: Array, at: int, size: int) -> int:
    value = np.int64(0)
    for k in range(size):
        value |= np.int64(data[at + k]) << (8 * k)
    return int(value)


@njit(cache=True, nogil=True)
def _place(saved: Array, sources: Array, targets: Array, lengths: Array, data: Array, lost: Array) -> None:
    for k in range(len(sources)):
        end = min(lengths[k], len(data) - targets[k], len(saved) - sources[k])
        for n in range(max(-targets[k], 0), end):
            data[targets[k] + n], lost[targets[k] + n] = saved[sources[k] + n], False
