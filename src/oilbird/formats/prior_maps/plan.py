"""What every kind of foreign map is reduced to."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from oilbird.errors import InputError, OilbirdError
from oilbird.geometry import Array

SPACING_M = 0.25
MAX_POINTS = 50_000_000
NEARBY_DEG = 1.0


@dataclass(frozen=True, eq=False)
class Plan:
    """What stands at a radar's height, seen from above."""

    points: Array
    """(N, 2) float64, in metres in the map's own frame, no further apart along a wall than SPACING_M."""
    notes: tuple[str, ...] = ()
    """How the file was understood."""
    origin: tuple[float, float, float] | None = None
    """Latitude, longitude and altitude, where the frame is east, north and up from there."""
    guessed: bool = False
    """Whether it was inferred from a photograph, so that parts are missing, invented or a metre aside."""

    def position(self, x: float, y: float) -> Array:
        """In metres, from metres or, on a geographic map, from a longitude and latitude close to it."""
        if self.origin:
            latitude, longitude, _ = self.origin
            if max(abs(x - longitude), abs(y - latitude)) < NEARBY_DEG:
                return east_north(np.array([[x, y]]), self.origin)[0]
            if max(abs(y - longitude), abs(x - latitude)) < NEARBY_DEG:
                raise InputError(f"--near takes the longitude first; try --near {y} {x}")
        return np.array([x, y], float)


def east_north(longitudes_latitudes: Array, origin: tuple[float, float, float]) -> Array:
    import pymap3d

    longitudes, latitudes = longitudes_latitudes.T
    return np.column_stack(pymap3d.geodetic2enu(latitudes, longitudes, origin[2], *origin)[:2])


def check_size(path: Path, points: float) -> None:
    if not points <= MAX_POINTS:
        raise InputError(f"{path} comes to {points:,.0f} points, and the limit is {MAX_POINTS:,}; crop it")


@contextmanager
def decoding(path: Path, kind: str) -> Iterator[None]:
    """Other libraries' parsers fail on a damaged file with any exception at all."""
    try:
        yield
    except OilbirdError:
        raise
    except Exception as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())[:160]
        raise InputError(f"{path} cannot be read as {kind} ({cause}); export it again") from error
