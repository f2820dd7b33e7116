"""The reports of `drone calibrate` and `drone track`."""

from pathlib import Path
from typing import Any

import numpy as np

from oilbird.drone.calibration import Calibrated
from oilbird.drone.spherical import to_spherical
from oilbird.geometry import Array
from oilbird.report.page import BLUE, GREY, ORANGE, chart, embedded, write_page

_SPHERICAL = {"Range, m": 1.0, "Azimuth, °": 180 / np.pi, "Elevation, °": 180 / np.pi}


def write_calibration_report(path: Path, summary: dict[str, Any], result: Calibrated) -> None:
    series = (
        ("Radar, before", result.raw_points, ORANGE),
        ("Radar, calibrated", result.fitted_points, BLUE),
        ("Camera", result.camera_points, "black"),
    )
    pictures = {}
    for axis, (label, unit) in enumerate(_SPHERICAL.items()):
        axes = chart(2.4, "Time, s", label)
        for name, points, colour in series:
            axes.plot(
                result.times_s, unit * to_spherical(points)[:, axis], ".", ms=2, color=colour, label=name
            )
        if not axis:
            axes.legend(markerscale=4, ncols=3)
        pictures[label] = embedded(axes)
    write_page(path, "drone_calibration.html", summary=summary, pictures=pictures)


def write_track_report(
    path: Path, summary: dict[str, Any], times_s: Array, rows: Array, truth: tuple[Array, Array] | None
) -> None:
    """`rows` holds position, velocity and standard deviations, or NaN where there is no target."""
    above = chart(4.5, "Left, m", "Forward, m")
    if truth:
        above.plot(truth[1][:, 1], truth[1][:, 0], color=GREY, linewidth=1, label="Truth")
    above.plot(rows[:, 1], rows[:, 0], color=BLUE, label="Estimate")
    above.plot(0, 0, "k^", label="Sensors")
    above.set_aspect("equal", "datalim")
    above.invert_xaxis()
    above.legend()
    pictures = {"From above": embedded(above)}
    for axis, label in enumerate(["Forward, m", "Left, m", "Up, m"]):
        axes, value, margin = chart(2.0, "Time, s", label), rows[:, axis], 2 * rows[:, 6 + axis]
        if truth:
            axes.plot(truth[0], truth[1][:, axis], color=GREY, linewidth=1)
        axes.fill_between(times_s, value - margin, value + margin, color=BLUE, alpha=0.2, linewidth=0)
        axes.plot(times_s, value, color=BLUE, linewidth=1)
        axes.set_xlim(times_s[0] - 0.1, times_s[-1] + 0.1)
        pictures[label] = embedded(axes)
    write_page(path, "drone_track.html", summary=summary, pictures=pictures)
