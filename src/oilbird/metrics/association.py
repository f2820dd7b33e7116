"""Poses of two trajectories at the same instants."""

from dataclasses import dataclass

import numpy as np

from oilbird.errors import InputError
from oilbird.geometry import Array, Trajectory, format_time

MIN_POSES = 3
GAP_PERIODS = 2.5
"""One missing pose is interpolated; two in a row are a gap."""
_SAME_TIME_NS = 10**6


@dataclass(frozen=True, eq=False)
class Pairs:
    times_ns: Array
    T_world_estimate: Array
    T_world_reference: Array
    follows: Array
    """(N - 1,) whether each pair follows the one before without a gap."""
    coverage: float


def pair_by_row(estimate: Trajectory, reference: Trajectory) -> Pairs:
    if len(estimate) != len(reference):
        raise InputError(
            f"poses without stamps are paired by row, but the estimate has {len(estimate)} rows and the "
            f"reference {len(reference)}; use files with stamps (TUM), or cut both to the same scans"
        )
    times = (reference if reference.timed else estimate).times_ns
    return Pairs(times, estimate.T_world_body, reference.T_world_body, np.ones(len(times) - 1, bool), 1.0)


def pair_by_time(estimate: Trajectory, reference: Trajectory, clock_offset_s: float) -> Pairs:
    """Pair at the reference's stamps, or at the estimate's where it is much the sparser."""
    estimate_ns, reference_ns = estimate.times_ns + round(clock_offset_s * 1e9), reference.times_ns
    longest_step = GAP_PERIODS * max(period(estimate_ns), period(reference_ns))
    covered = spanned(estimate_ns, reference_ns, longest_step)
    if period(estimate_ns) > 1.5 * period(reference_ns):
        times = estimate_ns[spanned(reference_ns, estimate_ns, longest_step)]
    else:
        times = reference_ns[covered]
    if len(times) < MIN_POSES:
        raise InputError(
            f"the estimate spans {_span(estimate_ns)} and the reference {_span(reference_ns)}, which leaves "
            f"{len(times)} poses to compare; check that they are of the same drive, or give the clock offset"
        )
    return Pairs(
        times,
        _interpolate(estimate_ns, estimate.T_world_body, times),
        _interpolate(reference_ns, reference.T_world_body, times),
        np.diff(times) <= longest_step,
        float(covered.mean()),
    )


def period(times_ns: Array) -> float:
    return float(np.median(np.diff(times_ns)))


def spanned(times_ns: Array, queries_ns: Array, longest_step_ns: float) -> Array:
    """Which queries fall on a stamp, or between two that are close enough to interpolate."""
    before = _interval(times_ns, queries_ns)
    since, until = queries_ns - times_ns[before], times_ns[before + 1] - queries_ns
    inside = (since >= 0) & (until >= 0) & (since + until <= longest_step_ns)
    return inside | (abs(since) <= _SAME_TIME_NS) | (abs(until) <= _SAME_TIME_NS)


def _interval(times_ns: Array, queries_ns: Array) -> Array:
    return (np.searchsorted(times_ns, queries_ns, side="right") - 1).clip(0, len(times_ns) - 2)


def _interpolate(times_ns: Array, poses: Array, queries_ns: Array) -> Array:
    from scipy.spatial.transform import Rotation

    before = _interval(times_ns, queries_ns)
    share = ((queries_ns - times_ns[before]) / np.diff(times_ns)[before]).clip(0, 1)
    result = poses[before + (share == 1)]
    if (between := (share > 0) & (share < 1)).any():
        first, second, share = poses[before[between]], poses[before[between] + 1], share[between, None]
        turn = Rotation.from_matrix(first[:, :3, :3].mT @ second[:, :3, :3]).as_rotvec()
        result[between, :3, :3] = first[:, :3, :3] @ Rotation.from_rotvec(share * turn).as_matrix()
        result[between, :3, 3] += share * (second[:, :3, 3] - first[:, :3, 3])
    return result


def _span(times_ns: Array) -> str:
    first, last = (format_time(time)[:-6] for time in times_ns[[0, -1]])
    return f"{first} to {last} s"
