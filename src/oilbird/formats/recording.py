"""What every reader is asked for, and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from oilbird.errors import InputError
from oilbird.files import StrPath
from oilbird.geometry import Array, Trajectory
from oilbird.sensors import GnssTrack, Measurement, Rig


@dataclass(frozen=True)
class Request:
    """The caller's choices, as passed to `open_recording`."""

    rig: StrPath | Rig | None = None
    jump: int = 0
    n_scans: int | None = None
    imu: bool = True
    topics: tuple[str, ...] = ()
    camera: bool = True
    """Whether to read a camera that comes with a radar."""

    def __post_init__(self) -> None:
        if self.jump < 0 or (self.n_scans is not None and self.n_scans < 1):
            raise InputError("jump must be 0 or more, and n_scans 1 or more")

    def selection(self, path: Path, available: int) -> slice:
        if self.jump >= available:
            raise InputError(f"{path} has {available} scans, so the first (-j) must be below {available}")
        return slice(self.jump, None if self.n_scans is None else self.jump + self.n_scans)


class Recording(ABC):
    """Measurements in time order. Each iteration reads them afresh, in constant memory."""

    path: Path
    format: str
    rig: Rig
    notes: list[str]
    """Everything assumed or missing. `reference` and `gnss` add to it when their files are damaged."""
    scan_times_ns: Array
    """(scans,) int64, never decreasing: the stated middle of each selected sweep."""
    imu_times_ns: Array = np.empty(0, np.int64)
    """The stamps of the IMU samples that iteration yields."""

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def scan_count(self) -> int:
        return len(self.scan_times_ns)

    def __iter__(self) -> Iterator[Measurement]:
        return self.stream()

    @abstractmethod
    def stream(self, threads: int = 1) -> Iterator[Measurement]:
        """With more than one thread, the others may decode ahead. The measurements are the same."""

    def reference(self) -> Trajectory | None:
        """Where the body frame really was, for scoring only."""
        return None

    def gnss(self) -> GnssTrack | None:
        return None

    def rig_tables(self) -> dict[str, Any]:
        """The rig file that describes this recording as it is being read."""
        from oilbird.formats.rig_file import rig_tables

        return rig_tables(self.rig)


class IncompleteRigError(InputError):
    """The recording needs a rig file. `tables` is a start on one, with None for each unknown value."""

    def __init__(self, message: str, tables: dict[str, Any], notes: list[str]) -> None:
        super().__init__(message)
        self.tables = tables
        self.notes = notes

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.tables, self.notes)


@contextmanager
def noting_damage(notes: list[str], what: str) -> Iterator[None]:
    """Turn a failure to read something optional into a note."""
    try:
        yield
    except (InputError, OSError) as error:
        note = f"The {what} is left out: {error}"
        if note not in notes:
            notes.append(note)
