"""The points that TI's demo firmware (SDK 3) sends over its data UART, saved as bytes or as decimal text."""

import re
import struct
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from oilbird.errors import InputError
from oilbird.files import StrPath
from oilbird.geometry import Array
from oilbird.sensors import PointScan

MAGIC = bytes([2, 1, 4, 3, 6, 5, 8, 7])
_DECIMAL_MAGIC = re.compile(rb"2, ?1, ?4, ?3, ?6, ?5, ?8, ?7\b")
_DECIMAL_RUN = re.compile(rb"(?<![\d.:-])(?:\d{1,3}, ?)+\d{1,3}(?![\d.:-])")
_HEADER = struct.Struct("<8s8I")
_POINTS, _SIDE_INFO = 1, 7
_CHUNK = 2**16
_LONGEST_MESSAGE = 2**20
_FARTHEST_M = 1000.0
_CLOCK_HZ = 200e6  # SDK 3 stamps frames on the ARM core of every chip, the xWR16xx included


class Message(NamedTuple):
    number: int
    cycles: int
    points: Array
    """(N, 4) x right, y forward, z up, radial velocity."""
    snr_db: Array | None


class UartLog:
    format = "TI UART stream"

    def __init__(self, path: StrPath, frame_period_s: float | None = None) -> None:
        self.path, self.notes = Path(path), []
        found = [message and message[:2] for message in read_messages(self._chunks())]
        headers = np.array([header for header in found if header], np.int64).reshape(-1, 2)
        if not len(headers):
            raise InputError(f"{path}: none of its {len(found)} messages holds points of TI's SDK 3 demo")
        steps, cycles_per_frame = _frame_steps(*headers.T)
        self.numbers = np.concatenate([[0], np.cumsum(steps)])
        self.damaged = len(found) - len(headers)
        self.lost = int(self.numbers[-1]) + 1 - len(headers)
        """Frames without a usable message, between the first and the last."""
        if self.damaged or self.lost:
            self.notes.append(f"Damaged messages left out: {self.damaged}. Frames missing: {self.lost}.")
        if frame_period_s is None:
            if len(steps) and not cycles_per_frame:
                raise InputError(f"{path} has no usable clock; give the frame period with --chirp CFG")
            frame_period_s = cycles_per_frame / _CLOCK_HZ
            self.notes.append(
                f"The chip's cycle counter gives a frame period of {1e3 * frame_period_s:.2f} ms."
            )
        self.times_ns = self.numbers * round(frame_period_s * 1e9)
        counts = np.sum([(chunk.count(10), chunk.count(13)) for chunk in self._chunks()], axis=0)
        if counts[0] > 100 and not counts[1]:
            self.notes.append(
                "No byte in the log is 13: the serial port turned each into 10, which alters some values. "
                "Open the port in raw mode."
            )

    @staticmethod
    def recognises(path: Path) -> bool:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            start = file.read(_CHUNK)
        return MAGIC in start or bool(_DECIMAL_MAGIC.search(start))

    def __len__(self) -> int:
        return len(self.numbers)

    def __iter__(self) -> Iterator[PointScan]:
        for time_ns, message in zip(self.times_ns, filter(None, read_messages(self._chunks())), strict=False):
            right, forward, up, doppler = message.points.T
            yield PointScan(int(time_ns), np.column_stack([forward, -right, up]), doppler, message.snr_db)

    def _chunks(self) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            is_text = _DECIMAL_MAGIC.search(file.read(_CHUNK))
            file.seek(0)
            if not is_text:
                yield from iter(partial(file.read, _CHUNK), b"")
                return
            for line in file:
                for run in _DECIMAL_RUN.findall(line):
                    yield np.array(run.split(b","), np.int64).astype(np.uint8).tobytes()


def read_messages(chunks: Iterable[bytes]) -> Iterator[Message | None]:
    """One for each magic word, None where the message is damaged. A stated length is never followed."""
    pending = b""
    for chunk in chunks:
        before, *pieces = (pending + chunk).split(MAGIC)
        pending = MAGIC + pieces.pop() if pieces else before[-len(MAGIC) :]
        yield from (_parse(MAGIC + piece) for piece in pieces)
        if len(pending) > _LONGEST_MESSAGE:
            yield _parse(pending)
            pending = pending[-len(MAGIC) + 1 :]
    if pending.startswith(MAGIC):
        yield _parse(pending)


def _parse(data: bytes) -> Message | None:
    if len(data) < _HEADER.size:
        return None
    _, _, length, _, number, cycles, count, record_count, _ = _HEADER.unpack_from(data)
    data += b"\0"  # some loggers drop each message's last byte, which is never part of a point
    if length > len(data):
        return None
    records, at = {}, _HEADER.size
    for _ in range(record_count):
        if at + 8 > length:
            return None
        kind, size = struct.unpack_from("<2I", data, at)
        records[kind], at = data[at + 8 : at + 8 + size], at + 8 + size
    stored, side_info = records.get(_POINTS, b""), records.get(_SIDE_INFO)
    if not 0 <= length - at < 32 or len(stored) % 16 or (count and not stored):
        return None
    with np.errstate(invalid="ignore"):
        points = np.frombuffer(stored, "<f4").reshape(-1, 4).astype(float)
    if not (abs(points) < _FARTHEST_M).all() or (side_info is not None and len(side_info) != 4 * len(points)):
        return None
    snr_db = None if side_info is None else np.frombuffer(side_info, "<i2")[::2] / 10
    return Message(number, cycles, points, snr_db)


def _frame_steps(numbers: Array, cycles: Array) -> tuple[Array, float]:
    """Frames from each message to the next, and cycles a frame. Either counter may be damaged or restart,
    so a gap is believed only where both show it."""
    steps, elapsed = np.diff(numbers), np.diff(cycles) % 2**32
    usual = float(np.median(elapsed[steps > 0] / steps[steps > 0])) if (steps > 0).any() else 0.0
    if usual:
        confirmed = abs((steps * usual - elapsed + 2**31) % 2**32 - 2**31) < usual / 2
    else:
        confirmed = (np.roll(steps, 1) > 0) & (np.roll(steps, -1) > 0)
    return np.where(confirmed & (steps > 0) & (steps < 2**16), steps, 1), usual
