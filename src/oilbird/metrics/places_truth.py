"""Which pairs of frames show the same place. No rule is the right one, so every result states its own."""

from dataclasses import dataclass, replace

import numpy as np

from oilbird.geometry import Array

SAME_VISIT_RADII = 3.0


@dataclass(frozen=True, eq=False, kw_only=True)
class Truth:
    """Pairs up to `tolerance` apart match. Those up to `ignore` further apart count neither way."""

    tolerance: float
    ignore: float = 0.0
    unit = "frames"

    def distances(self, query: int, size: int) -> Array:
        """To each database frame. NaN for a pair that says nothing."""
        return abs(np.arange(size, dtype=np.float32) - query)

    def scaled(self, factor: float) -> "Truth":
        tolerance = (self.tolerance or factor - 1) * (factor if self.tolerance else 1)
        return replace(self, tolerance=max(int(tolerance), 0) if self.unit == "frames" else tolerance)

    def describe(self) -> dict[str, str | float | None]:
        return {
            "source": "frame numbers",
            "tolerance": self.tolerance,
            "ignore": self.ignore,
            "unit": self.unit,
        }


@dataclass(frozen=True, eq=False, kw_only=True)
class PairTruth(Truth):
    """The tolerance widens each listed pair along the database. A query that is not listed is a new place."""

    pairs: Array
    """(N, 2): query and database frame, sorted."""

    def distances(self, query: int, size: int) -> Array:
        listed = self.pairs[slice(*np.searchsorted(self.pairs[:, 0], [query, query + 1])), 1]
        frames, fenced = np.arange(size), np.r_[-np.inf, listed, np.inf]
        after = np.searchsorted(fenced, frames)
        return np.minimum(fenced[after] - frames, frames - fenced[after - 1])

    def describe(self) -> dict[str, str | float | None]:
        return super().describe() | {"source": "a list of pairs"}


@dataclass(frozen=True, eq=False, kw_only=True)
class PoseTruth(Truth):
    T_world_query: Array
    T_world_database: Array
    """(N, 4, 4), NaN where a frame's pose is unknown."""
    angle_deg: float | None = None
    """Pairs that are turned further than this from each other do not match."""
    driven_m: Array | None = None
    """Given for a drive against its own past, in which the road just driven is no revisit."""
    unit = "m"

    def distances(self, query: int, size: int) -> Array:
        pose, others = self.T_world_query[query], self.T_world_database[:size]
        distances = np.linalg.norm(others[:, :3, 3] - pose[:3, 3], axis=1)
        if self.angle_deg is not None:
            cosines = (np.einsum("nij,ij->n", others[:, :3, :3], pose[:3, :3]) - 1) / 2
            distances[cosines < np.cos(np.radians(self.angle_deg)) - 1e-9] = np.inf
        if self.driven_m is not None:
            same_visit = self.driven_m[query] - self.driven_m[:size] < SAME_VISIT_RADII * self.tolerance
            distances[same_visit & (distances <= self.tolerance + self.ignore)] = np.nan
        return distances

    def describe(self) -> dict[str, str | float | None]:
        return super().describe() | {"source": "poses", "angle_deg": self.angle_deg}
