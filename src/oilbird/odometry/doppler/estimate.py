"""An estimate that also says which points moved."""

from dataclasses import dataclass

import numpy as np

from oilbird.estimate import Estimate
from oilbird.geometry import Array


@dataclass(frozen=True, eq=False)
class PointEstimate(Estimate):
    detections: int
    packed_moving: bytes
    """A bit for each point, as a long drive's estimates are all kept."""

    @property
    def moving(self) -> Array:
        """(N,) bool, in the scan's order: the Doppler does not fit the standing world. Ghosts count too."""
        return np.unpackbits(np.frombuffer(self.packed_moving, np.uint8), count=self.detections).view(bool)
