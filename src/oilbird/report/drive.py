"""The report of `run` and `localize`."""

from pathlib import Path
from typing import Any

import numpy as np

from oilbird.estimate import Estimate, Status
from oilbird.formats.map_exports import Grid
from oilbird.geometry import Array, se3
from oilbird.metrics import Evaluation
from oilbird.report import findings
from oilbird.report.maps import draw_loops, map_chart
from oilbird.report.page import BLUE, GREY, ORANGE, RED, chart, embedded, write_page
from oilbird.slam.system import Solution

MARKS = {Status.DEGENERATE: ORANGE, Status.COASTING: "#9b59b6", Status.LOST: RED, Status.SKIPPED: GREY}
TIME = "Time since the first scan, s"


def write_drive_report(
    path: Path,
    summary: dict[str, Any],
    estimates: list[Estimate],
    milliseconds: list[float],
    grid: Grid,
    evaluation: Evaluation | None,
    solution: Solution | None = None,
) -> None:
    start_ns = estimates[0].time_ns
    seconds = np.array([(estimate.time_ns - start_ns) / 1e9 for estimate in estimates])
    timing = chart(2.0, TIME, "CPU time, ms")
    timing.plot(seconds, milliseconds, color=BLUE, linewidth=0.7)
    timing.set_ylim(bottom=0)
    write_page(
        path,
        "drive.html",
        summary=summary,
        verdict=findings.verdict(summary),
        accuracy=findings.accuracy(summary),
        findings=findings.sensor_findings(summary),
        map=_map(grid, estimates, evaluation, solution),
        errors=evaluation and _errors(evaluation, start_ns),
        speed=_speed(seconds, estimates, grid.unit),
        unit=grid.unit,
        timing=embedded(timing),
        loops=_loops(solution, seconds, estimates) if solution else None,
    )


def _map(
    grid: Grid, estimates: list[Estimate], evaluation: Evaluation | None, solution: Solution | None
) -> str:
    axes = map_chart(grid)
    used = [estimate for estimate in estimates if estimate.status is not Status.SKIPPED]
    plane = list(grid.axes)
    track = np.array([e.T_world_body[plane, 3] if e.placed else [np.nan] * 2 for e in used]).reshape(-1, 2)
    if evaluation:
        reference = se3.transform(
            np.linalg.inv(evaluation.T_reference_estimate), evaluation.reference_positions
        )
        axes.plot(
            *reference[:, plane].T,
            color=RED,
            linewidth=1,
            linestyle="--",
            label="Reference, aligned",
            zorder=3,
        )
    if solution and solution.loops and not solution.georeference:
        odometry = np.array([estimate.T_odom_body[plane, 3] for estimate in used])
        axes.plot(*odometry.T, color=GREY, linewidth=1, label="Before loops")
    axes.plot(*track.T, color=BLUE, linewidth=1.8, label="Estimate")
    if solution:
        draw_loops(axes, solution.map.loops, solution.map.T_world_submap, grid.axes)
    for status in (Status.DEGENERATE, Status.COASTING):
        if (marked := np.array([estimate.status is status for estimate in used], bool)).any():
            axes.plot(*track[marked].T, ".", color=MARKS[status], label=status.capitalize())
    axes.plot(*track[np.isfinite(track[:, 0])][:1].T, "k^", markersize=8, label="Start", zorder=4)
    axes.legend(loc="upper right", ncols=6, fontsize="small")
    return embedded(axes)


def _errors(evaluation: Evaluation, start_ns: int) -> str:
    axes = chart(2.2, TIME, "Position error, m")
    seconds = (evaluation.times_ns - start_ns) / 1e9 - evaluation.clock_offset_s
    axes.plot(seconds, evaluation.errors_m, color=BLUE, linewidth=1)
    axes.set_ylim(bottom=0)
    return embedded(axes)


def _speed(seconds: Array, estimates: list[Estimate], unit: str) -> str:
    axes = chart(2.2, TIME, f"Speed, {unit}/s")
    speeds = np.array([np.linalg.norm(estimate.velocity[:3]) for estimate in estimates])
    axes.plot(seconds, speeds, color=BLUE, linewidth=1)
    for status, colour in MARKS.items():
        if (marked := np.array([estimate.status is status for estimate in estimates])).any():
            axes.plot(seconds[marked], speeds[marked], ".", color=colour, label=status.capitalize())
            axes.legend(loc="upper right", ncols=4, fontsize="small")
    axes.set_ylim(bottom=0)
    return embedded(axes)


def _loops(solution: Solution, seconds: Array, estimates: list[Estimate]) -> dict[str, Any]:
    used = np.array([estimate.status is not Status.SKIPPED for estimate in estimates])
    node_s = seconds[used][[submap.scan for submap in solution.map.submaps]]
    rows = [
        {
            "earlier_s": node_s[loop.edge.first],
            "later_s": node_s[loop.edge.second],
            "heading_deg": np.degrees(se3.size(loop.edge.T_first_second)[1]),
        }
        | loop.evidence
        for loop in solution.loops
    ]
    shifts = (np.linalg.norm(e.T_world_body[:3, 3] - e.T_odom_body[:3, 3]) for e in estimates if e.placed)
    return {"rows": rows, "correction_m": None if solution.georeference else max(shifts, default=0.0)}
