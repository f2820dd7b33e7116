import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

if TYPE_CHECKING:
    from oilbird.metrics import Evaluation


def command(
    estimate: Path,
    reference: Path,
    /,
    *,
    scale: bool = False,
    clock_offset: Annotated[
        Literal["auto"] | float, Parameter(show_choices=False, metavar="auto|SECONDS")
    ] = 0.0,
    as_json: Annotated[bool, Parameter(name="--json")] = False,
) -> None:
    """Score a trajectory against a reference: ATE, RPE and KITTI drift.

    Parameters
    ----------
    estimate
        A trajectory: TUM, KITTI, EuRoC, a data set's own poses, or a track of positions or GNSS fixes.
    reference
        Another such file, or a recording that has a reference.
    scale
        Also fit the estimate's scale, as for a single camera.
    clock_offset
        Seconds to add to the estimate's stamps, or 'auto' to find up to 5 s either way from the motion.
    as_json
        Print one JSON object.
    """
    from oilbird.workflows.evaluate import evaluate

    result = evaluate(estimate, reference, scale=scale, clock_offset=clock_offset)
    print(json.dumps(result.as_dict()) if as_json else _describe(result))


def _describe(result: "Evaluation") -> str:
    rows = {"Compared": f"{result.pairs} poses, covering {result.coverage:.1%} of the reference"}
    if result.clock_offset_s:
        spread = "" if result.clock_offset_sigma_s is None else f" ± {result.clock_offset_sigma_s:.3f}"
        rows["Clock offset"] = f"{result.clock_offset_s:+.3f}{spread} s, added to the estimate's stamps"
    rows["Alignment"] = f"{result.alignment}, in {'the plane' if result.planar else '3D'}"
    if result.fitted_scale is not None:
        rows["Fitted scale"] = f"{result.fitted_scale:.4f}" + ", not applied" * (result.alignment == "rigid")
    rows["ATE"] = f"{result.ate_m:.4f} m RMS (median {result.ate_median_m:.4f}, max {result.ate_max_m:.4f})"
    if result.rpe_m is not None:
        rows["RPE"] = f"{result.rpe_m:.4f} m and {result.rpe_deg:.4f}° a step (RMS {result.rpe_rmse_m:.4f} m)"
    if result.drift_percent is not None:
        rows["Drift"] = f"{result.drift_percent:.4f} % and {result.drift_deg_per_100m:.4f}°/100 m"
    return "\n".join([*(f"{label:<14}{text}" for label, text in rows.items()), *result.notes])
