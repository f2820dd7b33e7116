"""What plugs into the back end. Poses are 4 x 4 matrices; in Sim(3) the rotation block carries the scale.

A covariance of a pose is in its own frame, ordered x, y, z, roll, pitch, yaw and, in Sim(3), log scale.
"""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from oilbird.estimate import Estimate
from oilbird.geometry import Array
from oilbird.sensors import Measurement

Group = Literal["SE2", "SE3", "Sim3"]


@dataclass(frozen=True, eq=False)
class Submap:
    """What was seen along a short stretch, in the body frame of one scan."""

    scan: int
    """That scan's index in the front end's history."""
    points: Array
    """(N, 3) float32."""
    weights: Array
    """(N,) float32; 1 for a strong return that every scan saw."""
    extras: dict[str, Array] = field(default_factory=dict)
    """Whatever else the front end wants saved with the map, one row per point."""

    @property
    def depth(self) -> float:
        return float(np.median(np.linalg.norm(self.points, axis=1)))


class Registration(NamedTuple):
    T_target_source: Array
    covariance: Array
    quality: float
    """Compares rival matches of one source; higher is better."""
    evidence: dict[str, float]
    """What the match was judged on, for the report."""
    unit: float = 1.0
    """Where the unit of length is arbitrary, the length that counts as a metre in tolerances."""


class Target(Protocol):
    """A submap made ready to register against. Both methods give None unless the match is verified."""

    def locate(self, source: Submap) -> Registration | None:
        """From any heading, with no guess."""

    def refine(self, source: Submap, T_target_source: Array) -> Registration | None:
        """From a guess that is within a metre or two."""


class Registrar(Protocol):
    def prepare(self, target: Submap) -> Target: ...


class PlaceDescriber(Protocol):
    name: str
    """Saved with a map. Descriptors of different names cannot be compared."""

    def describe(self, submap: Submap) -> Array:
        """A float32 vector of length 1. Similar places have a high dot product."""


class Features(NamedTuple):
    pixels: Array
    """(N, 2) x and y, the most useful first."""
    descriptors: Array
    """(N, width): uint8 for packed bits, else floats that are compared by their angle."""


class FeatureExtractor(Protocol):
    name: str
    """Saved with a map. Features of different names cannot be compared."""

    def extract(self, grey: Array) -> Features:
        """From a (rows, columns) uint8 image. Even with no features, the descriptors have their width."""


class Drift(NamedTuple):
    sigmas: Array
    """The standard deviation of each pose component after one metre. Variance grows with distance."""
    worst_share: float
    """The position error, as a share of the distance driven, that is never exceeded while tracking."""
    submap_length: float
    """The usual distance between submaps. The back end's tolerances scale with it."""
    scene_depth: float | None = None
    """Where the unit of length is arbitrary, the distance to the scene for which the above holds."""

    def at(self, submap: Submap) -> "Drift":
        """In proportion to the scene around a submap."""
        if self.scene_depth is None:
            return self
        unit = submap.depth / self.scene_depth
        sigmas = self.sigmas * unit ** np.where(np.arange(len(self.sigmas)) < 3, 0.5, -0.5)
        return Drift(sigmas, self.worst_share, self.submap_length * unit, submap.depth)


class FrontEnd(Protocol):
    kind: str
    """Names the sensor in a saved map."""
    group: Group
    drift: Drift
    describer: PlaceDescriber
    registrar: Registrar

    def add(self, measurement: Measurement) -> Estimate | None:
        """An estimate in the odom frame for each scan. Those that are not skipped enter the history."""

    def take_submaps(self) -> list[Submap]:
        """Those completed since the last call."""

    def view(self, wide: bool) -> Submap | None:
        """What the last scan saw, in its own frame; if `wide`, with the few before. None if blind."""

    def finish(self) -> None:
        """Complete the last submap."""

    def history(self) -> list[Estimate]:
        """Every scan's estimate, with hindsight."""

    def findings(self) -> dict[str, Any]:
        """What was learned about the sensors and their clocks, ready for JSON."""
