"""A trained flow network behind NumPy arrays."""

from typing import NamedTuple

import numpy as np
import torch

from oilbird.geometry import Array, se3
from oilbird.models.flow import MOST_POINTS, FlowNet
from oilbird.models.flow_geometry import Cloud, as_rows, stacked, thinned
from oilbird.models.flow_motion import Motion
from oilbird.models.layers import device_of

LEAST_POINTS = 5
SHORTEST_S, LONGEST_S = 1e-3, 0.6  # between two scans


class SceneFlow(NamedTuple):
    flow: Array
    """(N, 3) added to a point, it gives where the same thing lies in the other scan, in that one's frame."""
    standing: Array
    """(N,) the chance that it is a true echo of something that stands."""
    T_other_scan: Array
    dt_s: float
    """From the scan to the other."""


class FlowEstimator:
    """Follows one radar. It remembers the motion from each call to the next."""

    def __init__(self, network: FlowNet) -> None:
        self._network, self._device = network, device_of(network)
        self._motion: Motion | None = None
        self._latest: tuple[float, Array] | None = None

    def add(self, time_s: float, points: Array, doppler: Array, strengths: Array | None) -> SceneFlow | None:
        """The flow back to the scan before. None if there is none that is recent and full enough."""
        rows, earlier = as_rows(points, doppler, strengths, self._network.scale), self._latest
        self._latest = time_s, rows
        if earlier and comparable(rows, earlier[1], earlier[0] - time_s):
            found, scale = self.between(rows, earlier[1], earlier[0] - time_s), self._network.scale
            found.T_other_scan[:3, 3] *= scale
            return found._replace(flow=scale * found.flow)
        self._motion = None
        return None

    @torch.inference_mode()
    def between(self, scan: Array, other: Array, dt_s: float) -> SceneFlow:
        """Both are from `as_rows`, and the answer is at their scale."""
        source, target, asked = (
            Cloud.of(stacked([rows]).to(self._device))
            for rows in (thinned(scan, MOST_POINTS), thinned(other, MOST_POINTS), scan)
        )
        dt, own = source.points.new_tensor([[dt_s]]), torch.zeros(1, dtype=torch.long, device=self._device)
        found = self._network(source, target, asked, dt, self._motion or Motion.unknown(dt), own)
        self._motion = found.motion
        flow = found.carried(asked.points, dt) - asked.points
        pose = se3.from_vector(torch.cat([found.shift[0], found.turn[0]]).cpu().numpy().astype(float))
        flow, standing = (each[0, : len(scan)].cpu().numpy() for each in (flow, found.chances[..., 0]))
        return SceneFlow(flow, standing.astype(np.float64), pose, dt_s)


def comparable(scan: Array, other: Array, dt_s: float) -> bool:
    return min(len(scan), len(other)) >= LEAST_POINTS and SHORTEST_S <= abs(dt_s) <= LONGEST_S
