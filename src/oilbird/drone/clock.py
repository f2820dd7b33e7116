"""Pairing two sensors whose clocks differ by an unknown constant."""

import numpy as np

from oilbird.errors import InputError
from oilbird.geometry import Array

LARGEST_START_GAP_S = 60.0

_STEP_S = 0.05
_LONGEST_GAP_S = 0.3
_FEWEST_PAIRS = 40


def interpolate(times_s: Array, known_s: Array, values: Array) -> tuple[Array, Array]:
    """Rows of `values` at these times, and which times fall between two close samples."""
    after = np.clip(np.searchsorted(known_s, times_s), 1, len(known_s) - 1)
    gap = known_s[after] - known_s[after - 1]
    share = (times_s - known_s[after - 1]) / gap
    rows = values[after - 1] + share[:, None] * (values[after] - values[after - 1])
    return rows, (gap < _LONGEST_GAP_S) & (share >= 0) & (share <= 1)


def camera_lead(radar_s: Array, ranges: Array, camera_s: Array, camera_points: Array) -> float:
    """The camera's clock less the radar's. Range is compared, as it does not depend on their rotation."""
    if min(len(radar_s), len(camera_s)) < _FEWEST_PAIRS:
        raise InputError(
            f"the radar saw a drone in {len(radar_s)} frames and the camera in {len(camera_s)}; fly it in "
            "view of both for 20 s or more, and check drone_span_m and the camera's metres_per_unit"
        )
    distances = np.linalg.norm(camera_points, axis=1, keepdims=True)
    stride = 1 + len(radar_s) // 1000
    radar_s, ranges = radar_s[::stride], ranges[::stride]

    def mismatch(lead_s: float) -> tuple[float, int]:
        """The share of the motion in range that the camera does not explain."""
        seen, paired = interpolate(radar_s + lead_s, camera_s, distances)
        if paired.sum() < _FEWEST_PAIRS:
            return np.inf, 0
        gaps = ranges[paired] - seen[paired, 0]
        unexplained = np.minimum(abs(gaps - np.median(gaps)), 0.3).mean()
        return unexplained / (ranges[paired].std() + 1e-3), int(paired.sum())

    leads = camera_s[0] - radar_s[0] + np.arange(-LARGEST_START_GAP_S, LARGEST_START_GAP_S, _STEP_S)
    costs, counts = np.array([mismatch(lead) for lead in leads]).T
    costs[counts < counts.max() / 3] = np.inf
    best = leads[costs.argmin()]
    if not costs.min() < min(0.25, 0.7 * costs[abs(leads - best) > 1].min()):
        raise InputError(
            "the radar's and the camera's ranges match at no single clock offset; start both within "
            f"{LARGEST_START_GAP_S:.0f} s, and fly toward and away from them without a steady rhythm"
        )
    return float(min(best + np.linspace(-_STEP_S, _STEP_S, 51), key=lambda lead: mismatch(lead)[0]))
