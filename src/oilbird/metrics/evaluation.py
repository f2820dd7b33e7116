"""Every score that a pair of trajectories supports."""

from dataclasses import asdict, dataclass, fields
from typing import Any, Literal

import numpy as np

from oilbird.errors import InputError
from oilbird.geometry import Array, Trajectory
from oilbird.metrics import alignment
from oilbird.metrics.association import MIN_POSES, Pairs, pair_by_row, pair_by_time
from oilbird.metrics.clock import SEARCH_S, estimate_clock_offset
from oilbird.metrics.relative import SEGMENT_LENGTHS_M, Drift, drift_by_length, motion, motion_errors

_MAX_CLOCK_OFFSET_S = 4e9
_MAX_MOUNT_ANGLE_DEG = 10.0


@dataclass(frozen=True, eq=False, kw_only=True)
class Evaluation:
    """A score that the trajectories cannot support is None, and `notes` says why."""

    pairs: int
    coverage: float
    """The share of the reference's poses that the estimate spans without a gap."""
    clock_offset_s: float
    """What was added to the estimate's stamps."""
    clock_offset_sigma_s: float | None
    """None unless the offset was estimated, and the motion could show it."""
    alignment: Literal["rigid", "similarity"]
    planar: bool
    fitted_scale: float | None
    """The factor on the estimate that fits best; applied only by a similarity alignment."""
    ate_m: float
    """RMS of `errors_m`."""
    ate_median_m: float
    ate_max_m: float
    rpe_m: float | None = None
    """Mean error of the motion between consecutive poses."""
    rpe_rmse_m: float | None = None
    rpe_deg: float | None = None
    drift_percent: float | None = None
    drift_deg_per_100m: float | None = None
    drift_by_length: tuple[Drift, ...] = ()
    notes: tuple[str, ...]

    times_ns: Array
    """(pairs,) on the reference's clock; row numbers where neither trajectory has stamps."""
    estimate_positions: Array
    """(pairs, 3) aligned, in the reference's world; z is 0 when scored in the plane."""
    reference_positions: Array
    errors_m: Array
    T_reference_estimate: Array
    """(4, 4) maps the estimate's world into the reference's. It includes the scale, if that was applied."""

    def as_dict(self) -> dict[str, Any]:
        """Everything but the arrays, ready for JSON."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        scores = {name: value for name, value in values.items() if not isinstance(value, np.ndarray)}
        return scores | {
            "drift_by_length": list(map(asdict, self.drift_by_length)),
            "notes": list(self.notes),
        }


def evaluate(
    estimate: Trajectory,
    reference: Trajectory,
    *,
    scale: bool = False,
    clock_offset: float | Literal["auto"] = 0.0,
) -> Evaluation:
    """Score `estimate`. `scale` also fits its size; `clock_offset` is in seconds, added to its stamps."""
    notes: list[str] = []
    for name, trajectory in (("estimate", estimate), ("reference", reference)):
        if len(trajectory) < MIN_POSES:
            raise InputError(f"the {name} has {len(trajectory)} poses; at least {MIN_POSES} are needed")
        if not trajectory.oriented:
            notes.append(f"The {name} has positions only, so there is no RPE or drift.")

    if estimate.timed and reference.timed:
        offset_s, sigma_s = _clock_offset(estimate, reference, clock_offset, notes)
        pairs = pair_by_time(estimate, reference, offset_s)
    else:
        offset_s, sigma_s = 0.0, None
        pairs = pair_by_row(estimate, reference)
        notes.append(
            "Poses without stamps are paired by row" + ", with no clock offset" * bool(clock_offset) + "."
        )

    both = (pairs.T_world_estimate, pairs.T_world_reference)
    flat = [alignment.is_flat(poses) for poses in both]
    planar = any(flat) and all(map(alignment.is_level, both))
    projected = planar and not all(flat)
    if projected:
        name = "estimate" if flat[0] else "reference"
        notes.append(f"Only the {name} is planar, so both are scored in the plane: no height, roll or pitch.")
    axes = 2 if planar else 3
    source, target = (poses[:, :3, 3] * (np.arange(3) < axes) for poses in both)
    fitted_scale = alignment.fit_scale(source[:, :axes], target[:, :axes])
    if fitted_scale is None:
        notes.append("One of the two stands still, so no scale can be fitted.")
    elif alignment.is_straight(target):
        notes.append("The reference is a straight line, so it cannot show which way is left or up.")
    applied_scale = fitted_scale if scale and fitted_scale else 1.0
    transform = alignment.align(source[:, :axes], target[:, :axes], applied_scale)
    transform[:3, :3] *= applied_scale
    aligned = source @ transform[:3, :3].T + transform[:3, 3]
    errors = np.linalg.norm(aligned - target, axis=1)

    oriented = estimate.oriented and reference.oriented
    relative = _relative_scores(pairs, applied_scale, projected, notes) if oriented else {}
    return Evaluation(
        pairs=len(errors),
        coverage=pairs.coverage,
        clock_offset_s=offset_s,
        clock_offset_sigma_s=sigma_s,
        alignment="similarity" if scale and fitted_scale else "rigid",
        planar=planar,
        fitted_scale=fitted_scale,
        ate_m=_rms(errors),
        ate_median_m=float(np.median(errors)),
        ate_max_m=float(errors.max()),
        **relative,
        notes=tuple(notes),
        times_ns=pairs.times_ns,
        estimate_positions=aligned,
        reference_positions=target,
        errors_m=errors,
        T_reference_estimate=transform,
    )


def _clock_offset(
    estimate: Trajectory, reference: Trajectory, asked: float | Literal["auto"], notes: list[str]
) -> tuple[float, float | None]:
    if asked != "auto":
        if not abs(asked) < _MAX_CLOCK_OFFSET_S:
            raise InputError(f"{asked} cannot be a clock offset; give it in seconds")
        return float(asked), None
    found = estimate_clock_offset(estimate, reference)
    if found is None:
        notes.append(
            f"The motion shows no clock offset within {SEARCH_S:g} s either way: it is too short, too steady "
            "or too unlike the reference. None was applied."
        )
        return 0.0, None
    if not found.significant:
        notes.append(
            f"The clock offset found, {found.offset_s:+.3f} s, is within its noise. None was applied."
        )
    return found.offset_s if found.significant else 0.0, found.sigma_s


def _relative_scores(pairs: Pairs, scale: float, projected: bool, notes: list[str]) -> dict[str, Any]:
    estimate, reference = pairs.T_world_estimate.copy(), pairs.T_world_reference
    estimate[:, :3, 3] *= scale
    scores: dict[str, Any] = {}
    if len(first := np.flatnonzero(pairs.follows)):
        true, estimated = motion(reference, first, first + 1), motion(estimate, first, first + 1)
        metres, degrees = motion_errors(true, estimated, projected)
        scores |= {
            "rpe_m": float(metres.mean()),
            "rpe_rmse_m": _rms(metres),
            "rpe_deg": float(degrees.mean()),
        }
        if (angle := _mount_angle_deg(true[:, :3, 3], estimated[:, :3, 3])) > _MAX_MOUNT_ANGLE_DEG:
            notes.append(
                f"In their own axes the two move in directions {angle:.0f}° apart. "
                "If their body frames differ, RPE and drift measure that and not the estimate."
            )
    else:
        notes.append("Gaps separate all the poses, so there is no RPE.")
    if drifts := drift_by_length(estimate, reference, projected):
        segments = [drift.segments for drift in drifts]
        percent, turn = np.average([(d.percent, d.deg_per_100m) for d in drifts], axis=0, weights=segments)
        scores |= {
            "drift_percent": float(percent),
            "drift_deg_per_100m": float(turn),
            "drift_by_length": drifts,
        }
    else:
        notes.append(f"The compared path is shorter than {SEGMENT_LENGTHS_M[0]} m, so there is no drift.")
    return scores


def _mount_angle_deg(true_steps: Array, estimated_steps: Array) -> float:
    """The angle between the two mean directions of travel; 0 where travel has no usual direction."""
    a, b = true_steps.sum(axis=0), estimated_steps.sum(axis=0)
    if np.linalg.norm(a) <= 0.5 * np.linalg.norm(true_steps, axis=1).sum():
        return 0.0
    return float(np.degrees(np.arctan2(np.linalg.norm(np.cross(a, b)), a @ b)))


def _rms(values: Array) -> float:
    return float(np.sqrt(np.mean(values**2)))
