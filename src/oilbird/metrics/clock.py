"""The offset between two trajectories' clocks, from when they speed up, slow down and turn.

What is compared is the straight-line distance covered in a few seconds. That needs no alignment and does
not accumulate error, so no offset can be bought with drift, as it can by minimising ATE.
"""

from dataclasses import dataclass

import numpy as np

from oilbird.geometry import Array, Trajectory
from oilbird.metrics.association import GAP_PERIODS, period, spanned

SEARCH_S = 5.0
_COARSE_STEP_S, _FINE_STEP_S = 0.05, 0.002
_CHORDS_S = (2.0, 6.0)  # the first follows the speed; the second also shortens in turns
_MAX_SAMPLES = 1500
_BLOCK_S = 5.0  # errors within so long are not independent
_MIN_BLOCKS = 3
_MAX_SIGMA_S = 0.25


@dataclass(frozen=True)
class ClockOffset:
    offset_s: float
    """To add to the estimate's stamps."""
    sigma_s: float

    @property
    def significant(self) -> bool:
        return abs(self.offset_s) > 3 * self.sigma_s


def estimate_clock_offset(estimate: Trajectory, reference: Trajectory) -> ClockOffset | None:
    """None where the motion shows no offset within the search: too short, too steady or too unlike."""
    longest_step = GAP_PERIODS * max(period(estimate.times_ns), period(reference.times_ns))
    margin = round(SEARCH_S * 1e9)
    near = (reference.times_ns > estimate.times_ns[0] - margin) & (
        reference.times_ns < estimate.times_ns[-1] + margin
    )
    times = reference.times_ns[near][:: 1 + near.sum() // _MAX_SAMPLES]
    wanted = _chords(reference, times, longest_step)
    known = np.isfinite(wanted[0])
    if not known.any():
        return None
    # Parked, there is only noise to compare.
    moving = known & (wanted[0] > 0.2 * np.percentile(wanted[0, known], 98))
    times, wanted = times[moving], wanted[:, moving]
    _, blocks = np.unique(times // round(_BLOCK_S * 1e9), return_inverse=True)
    if not moving.any() or blocks[-1] + 1 < _MIN_BLOCKS:
        return None
    own_times = estimate.times_ns - times[0]
    own = _chords(estimate, estimate.times_ns, longest_step)

    def mismatch(offsets_s: Array) -> tuple[Array, Array]:
        """(offsets, blocks) summed absolute differences, and how many went into each."""
        queries = times - times[0] - offsets_s[:, None] * 1e9
        found = np.stack([np.interp(queries, own_times, chord, np.nan, np.nan) for chord in own], axis=1)
        valid = np.isfinite(found + wanted)
        found, target = np.where(valid, found, 0), np.where(valid, wanted, 0)
        gain = target.sum(axis=(1, 2), keepdims=True) / found.sum(axis=(1, 2), keepdims=True).clip(1e-9)
        starts = np.flatnonzero(np.diff(blocks, prepend=-1))
        sums, counts = abs(gain * found - target).sum(axis=1), valid.sum(axis=1)
        return np.add.reduceat(sums, starts, axis=1), np.add.reduceat(counts, starts, axis=1)

    offsets = np.arange(-SEARCH_S - 0.5, SEARCH_S + 0.501, _COARSE_STEP_S)
    sums, counts = mismatch(offsets)
    costs = _mean_costs(sums, counts, np.ones((sums.shape[1], 1)))[:, 0]
    best = int(costs.argmin())
    if not _is_clear_minimum(offsets, costs, best, floor=1e-4 * wanted[0].mean()):
        return None
    if np.count_nonzero(counts[best]) < _MIN_BLOCKS:
        return None

    # Redrawing the blocks shows how much the answer rests on any one stretch of the drive.
    block_count = sums.shape[1]
    draws = np.random.default_rng(0).multinomial(block_count, [1 / block_count] * block_count, 200).T
    redrawn = offsets[_mean_costs(sums, counts, draws).argmin(axis=0)]
    spread = np.percentile(abs(redrawn - offsets[best]), 95) / 2
    if spread > _MAX_SIGMA_S:
        return None
    fine = offsets[best] + np.arange(-_COARSE_STEP_S, _COARSE_STEP_S, _FINE_STEP_S)
    costs = _mean_costs(*mismatch(fine), np.ones((block_count, 1)))
    return ClockOffset(
        round(float(fine[costs.argmin()]), 3) + 0.0, float(np.hypot(spread, _COARSE_STEP_S / 5))
    )


def _chords(trajectory: Trajectory, times_ns: Array, longest_step_ns: float) -> Array:
    """(chords, times) metres between the positions shortly before and after; NaN in a gap."""
    stamps = trajectory.times_ns

    def positions(queries: Array) -> Array:
        axes = [np.interp(queries - stamps[0], stamps - stamps[0], axis) for axis in trajectory.positions.T]
        return np.where(spanned(stamps, queries, longest_step_ns), axes, np.nan)

    halves = (round(chord * 5e8) for chord in _CHORDS_S)
    return np.array(
        [np.linalg.norm(positions(times_ns + h) - positions(times_ns - h), axis=0) for h in halves]
    )


def _mean_costs(sums: Array, counts: Array, block_weights: Array) -> Array:
    """(offsets, weightings). An offset may not win by leaving most of the drive out."""
    used = counts @ block_weights
    return np.where(used > used.max(axis=0) / 2, sums @ block_weights / used.clip(1), np.inf)


def _is_clear_minimum(offsets: Array, costs: Array, best: int, floor: float) -> bool:
    """Whether the fit is much worse on both sides, with no rival a lap or a swerve away."""
    away = np.where(np.isfinite(costs), offsets - offsets[best], 0)
    rivals = costs[abs(away) > 1.5]
    inside = away.min() < -0.2 and away.max() > 0.2
    return bool(inside and len(rivals) and rivals.min() > 1.3 * costs[best] + floor)
