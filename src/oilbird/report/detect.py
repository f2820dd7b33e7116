"""The report of `detect`."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from oilbird.fmcw import Maps
from oilbird.geometry import Array
from oilbird.report.page import chart, embedded, write_page
from oilbird.sensors import PointScan


def write_detect_report(
    path: Path, summary: dict[str, Any], points: Array, shown: tuple[int, PointScan], maps: Maps | None
) -> None:
    """`points` has rows of time, x, y, z and Doppler. `shown` is the frame that the maps are of."""
    seconds, x, y, z, doppler = points.T
    above = chart(5.0, "Left, m", "Forward, m")
    history = chart(3.0, "Time, s" if summary["timed"] else "Frame", "Range, m")
    has_doppler, doppler = not np.isnan(doppler).any(), np.nan_to_num(doppler)
    fastest = np.percentile(abs(doppler), 98) + 1e-3 if len(doppler) else 1.0
    for axes, across, up in ((above, y, x), (history, seconds, np.sqrt(x**2 + y**2 + z**2))):
        dots = axes.scatter(
            across,
            up,
            9 if has_doppler else 1,
            doppler,
            cmap="coolwarm",
            vmin=-fastest,
            vmax=fastest,
            linewidths=0,
        )
        axes.set_facecolor("#20242b")
        if has_doppler:
            _colour_bar(axes, dots, "Doppler, m/s (receding is red)")
    above.plot(0, 0, "^", color="white")
    above.set_aspect("equal", "datalim")
    above.invert_xaxis()
    write_page(
        path,
        "detect.html",
        summary=summary,
        frame=shown[0],
        above=embedded(above),
        history=embedded(history),
        maps=_map_pictures(maps, shown[1]) if maps else {},
    )


def _map_pictures(maps: Maps, scan: PointScan) -> dict[str, str]:
    x, y, z = scan.points.T
    azimuths, elevations = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
    panels = {
        "Range-Doppler": ("Doppler, m/s", maps.velocities, maps.range_doppler, scan.doppler),
        "Range-azimuth": ("Azimuth, ° (left)", np.degrees(maps.azimuths), maps.range_azimuth, azimuths),
        "Range-elevation": (
            "Elevation, ° (up)",
            np.degrees(maps.elevations),
            maps.range_elevation,
            elevations,
        ),
    }
    pictures = {}
    for title, (label, axis, power, marks) in panels.items():
        if len(axis) > 1:
            axes = chart(3.2, "Range, m", label)
            floor = max(np.percentile(power, 20), power.max() - 70)
            _colour_bar(axes, axes.pcolormesh(maps.ranges, axis, power.T, vmin=floor), "Power, dB")
            axes.set(xlim=maps.ranges[[0, -1]], ylim=axis[[0, -1]])
            axes.plot(np.linalg.norm(scan.points, axis=1), marks, "o", ms=4, mfc="none", mec="white", mew=0.6)
            pictures[title] = embedded(axes)
    return pictures


def _colour_bar(axes: Axes, colours: Any, label: str) -> None:
    axes.figure.colorbar(colours, ax=axes, label=label, fraction=0.08, pad=0.015)
