"""How much each detection counts when it is matched to the map."""

import numpy as np

from oilbird.geometry import Array
from oilbird.odometry.doppler.algebra import kernel

SECTORS, RINGS, RING_STEP = 180, 60, 0.1  # the rings are even in the logarithm of range
SHADOW_RINGS = 6  # a shadow starts at 1.8 times its caster's range, so a slanting wall does not shade itself
SHADOW_MEMORY, STRENGTH_MEMORY = 0.7, 0.99  # per scan
USUAL_POINTS = 150


def empty_memory() -> tuple[Array, Array]:
    """Where a radar's recent detections lay, and the count, sum and sum of squares of their strengths."""
    return np.zeros((SECTORS, RINGS), np.float32), np.zeros(3)


@kernel
def weigh(
    occupied: Array, moments: Array, radars: Array, points: Array, strengths: Array, fits: Array
) -> Array:
    """Strong detections in the open count most. Those behind others are often mirror images, which
    pass for standing by their Doppler and yet slide along as the vehicle moves."""
    radar, count = radars[0], len(points)
    for k in range(3):
        moments[k] *= STRENGTH_MEMORY
    for sector in range(SECTORS):
        for ring in range(RINGS):
            occupied[sector, ring] *= np.float32(SHADOW_MEMORY) * (occupied[sector, ring] > 1e-6)
    sectors, rings, weights = np.zeros(count, np.int64), np.zeros(count, np.int64), np.zeros(count)
    for i in range(count):
        ratio = max((points[i, 0] ** 2 + points[i, 1] ** 2) / radar.min_range**2, 1.0)
        rings[i] = min(int(np.log(ratio) / (2 * RING_STEP)), RINGS - 1)
        sectors[i] = int((np.arctan2(points[i, 1], points[i, 0]) / (2 * np.pi) + 0.5) * SECTORS) % SECTORS
        occupied[sectors[i], rings[i]] += (1 - SHADOW_MEMORY) * fits[i] * min(USUAL_POINTS / count, 1.0)
        moments[0] += 1
        moments[1] += strengths[i]
        moments[2] += strengths[i] ** 2
    mean = moments[1] / moments[0]
    spread = np.sqrt(abs(moments[2] / moments[0] - mean**2)) + 1e-3
    for i in range(count):
        casters = 0.0
        for ring in range(rings[i] - SHADOW_RINGS + 1):
            casters += occupied[sectors[i], ring]
        weights[i] = (1 + np.tanh((strengths[i] - mean) / (2 * spread))) / (1 + casters) ** 2
    return weights
