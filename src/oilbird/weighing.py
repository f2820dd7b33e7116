"""The door by which a learned mask, or a user's own labels, weights a spinning radar's returns."""

from typing import NamedTuple, Protocol

from oilbird.geometry import Array
from oilbird.sensors import PolarScan


class Echoes(NamedTuple):
    """The returns found in one scan, as measured."""

    points: Array
    """(N, 2) metres in the radar's frame, with no correction for motion."""
    weights: Array
    """(N,) from 0 to 1, by strength."""
    beams: Array
    bins: Array
    """(N,) where each lies in the scan's `power`."""


class PointWeigher(Protocol):
    def weigh(self, scan: PolarScan, echoes: Echoes) -> Array:
        """(N,) the weights to use instead. A return of weight 0 is dropped."""
