"""Pairing two sensors whose clocks differ by an unknown constant."""

import numpy as np

from oilbird.errors import InputError
from oilbird.fmcw.angles import steering
from oilbird.geometry import Array

LARGEST_START_GAP_S = 60.0

_STEP_S = 0.1
_LONGEST_GAP_S = 0.3
_FEWEST_PAIRS = 40
_WRONG_RANGE_M = 0.2


def interpolate(times_s: Array, known_s: Array, values: Array) -> tuple[Array, Array]:
    """Rows of `values` at these times, and which times fall between two close samples."""
    after = np.clip(np.searchsorted(known_s, times_s), 1, len(known_s) - 1)
    gap = known_s[after] - known_s[after - 1]
    share = (times_s - known_s[after - 1]) / gap
    rows = values[after - 1] + share[:, None] * (values[after] - values[after - 1])
    return rows, (gap < _LONGEST_GAP_S) & (share >= 0) & (share <= 1)


def channel_errors(snapshots: Array, targets: Array, positions: Array) -> Array:
    """Each echo at unit length, with the direction of its target taken out."""
    errors = snapshots * steering(positions, targets[:, 1:] / np.linalg.norm(targets, axis=1)[:, None]).conj()
    return errors / np.linalg.norm(errors, axis=1, keepdims=True)


def camera_lead(
    radar_s: Array, ranges: Array, snapshots: Array, positions: Array, camera_s: Array, camera_points: Array
) -> float:
    """The camera's clock less the radar's. At that shift the ranges move together, and the echoes differ
    from the camera's directions by one constant error. Neither needs calibrated antennas."""
    if min(len(radar_s), len(camera_s)) < _FEWEST_PAIRS:
        raise InputError(
            f"the radar saw a drone in {len(radar_s)} frames and the camera in {len(camera_s)}; fly it in "
            "view of both for 20 s or more, and check drone_span_m and the camera's metres_per_unit"
        )
    stride = 1 + len(radar_s) // 500
    radar_s, ranges, snapshots = radar_s[::stride], ranges[::stride], snapshots[::stride]

    def mismatch(lead_s: float) -> tuple[float, int]:
        seen, paired = interpolate(radar_s + lead_s, camera_s, camera_points)
        if paired.sum() < _FEWEST_PAIRS:
            return np.inf, 0
        errors = channel_errors(snapshots[paired], seen[paired], positions)
        unshared = 1 - np.linalg.eigvalsh(errors.T @ errors.conj())[-1] / len(errors)
        gaps = ranges[paired] - np.linalg.norm(seen[paired], axis=1)
        return unshared + np.minimum(abs(gaps - np.median(gaps)) / _WRONG_RANGE_M, 1).mean(), len(gaps)

    leads = camera_s[0] - radar_s[0] + np.arange(-LARGEST_START_GAP_S, LARGEST_START_GAP_S, _STEP_S)
    costs, counts = np.array([mismatch(lead) for lead in leads]).T
    costs[counts < counts.max() / 3] = np.inf
    rivals = np.where(abs(leads - leads[costs.argmin()]) > 1.5, costs, np.inf)
    best, rival = (
        min(leads[each.argmin()] + np.linspace(-_STEP_S, _STEP_S, 101), key=mismatch)
        for each in (costs, rivals)
    )
    if not mismatch(best)[0] < min(0.9, 0.8 * mismatch(rival)[0] - 0.02):
        raise InputError(
            "the radar's and the camera's tracks match at no single clock offset; start both within "
            f"{LARGEST_START_GAP_S:.0f} s, and fly near, far and across without a steady rhythm"
        )
    return float(best)
