"""Submaps, cut from the local map."""

import numpy as np

from oilbird.geometry import Array, se3
from oilbird.odometry.doppler.local_map import STRENGTH, WEIGHT
from oilbird.protocols import Submap

LENGTH_M = 15.0  # between two submaps, at a car's scale
REACH_M = 45.0  # a submap holds all that was seen over this way, as a short one shows too little
MOST_POINTS = 2500
HALF_WEIGHT = 1.0  # of a landmark, for one half in a submap


def as_submap(scan: int, landmarks: Array, T_body_map: Array, up: Array | None) -> Submap:
    """`up` is in the body frame. A planar rig has none."""
    if len(landmarks) > MOST_POINTS:
        landmarks = landmarks[np.argpartition(-landmarks[:, WEIGHT], MOST_POINTS)[:MOST_POINTS]]
    extras = {"strength_db": landmarks[:, STRENGTH].astype(np.float32)}
    if up is not None:
        extras["up"] = np.broadcast_to(up.astype(np.float32), (len(landmarks), 3))
    weights = landmarks[:, WEIGHT] / (landmarks[:, WEIGHT] + HALF_WEIGHT)
    return Submap(
        scan,
        se3.transform(T_body_map, landmarks[:, :3]).astype(np.float32),
        weights.astype(np.float32),
        extras,
    )
