"""The regression of Paredes et al., from the radar's profiles straight to the camera's coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oilbird.drone.process import Process
from oilbird.drone.radar import Observation
from oilbird.drone.spherical import to_spherical
from oilbird.geometry import Array

_MOST_PAIRS = 400


@dataclass(frozen=True, eq=False)
class PaperRegression:
    processes: tuple[Process, ...]
    """To range from range alone (equation 10), and to each angle from all features (7 and 8)."""

    @classmethod
    def fit(cls, observations: Sequence[Observation], camera_points: Array) -> "PaperRegression":
        chosen = np.unique(np.linspace(0, len(observations) - 1, _MOST_PAIRS).astype(int))
        inputs, targets = _inputs([observations[k] for k in chosen]), to_spherical(camera_points[chosen]).T
        return cls(
            tuple(
                Process.fit(x, y, (x.std(axis=0) + 1e-9) * np.sqrt(x.shape[1]) / 4)
                for x, y in zip(inputs, targets, strict=True)
            )
        )

    def predict(self, observations: Sequence[Observation]) -> Array:
        """(N, 3) range, azimuth and elevation."""
        pairs = zip(self.processes, _inputs(observations), strict=True)
        return np.column_stack([process.predict(inputs) for process, inputs in pairs])


def _inputs(observations: Sequence[Observation]) -> list[Array]:
    features = np.array([[each.direct[0], *each.splines] for each in observations])
    return [features[:, :1], features, features]
