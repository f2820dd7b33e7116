"""The report of `train`."""

from collections.abc import Sequence
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure

from oilbird.report.page import chart, embedded, write_page

if TYPE_CHECKING:
    from oilbird.training.task import Panel

CURVE_POINTS = 100
PANELS_IN_A_ROW = 4
TELLING_M, TELLING_SCANS = 150.0, 20
CLEAR = 0.05  # of the default's error; a smaller difference on one stretch of road is chance


def verdict(summary: dict[str, Any]) -> tuple[str, str]:
    """A grade for the page's style, and a sentence."""
    gains = [_gain(row) for row in summary["validation"] if row["decisive"]]
    if not gains:
        return (
            "mixed",
            "Nothing here shows whether it beats the default; compare the two on data whose truth is known.",
        )
    if (metres := summary["held_out"].get("distance_m", TELLING_M)) < TELLING_M:
        return "mixed", f"{metres:.0f} m of held-out road is too little to judge by; try it on another drive."
    if (scans := summary["held_out"].get("scans", TELLING_SCANS)) < TELLING_SCANS:
        return "mixed", f"{scans} held-out scans are too few to judge by; try it on another recording."
    if min(gains) < -CLEAR:
        return "bad", "On held-out data it is worse than a simpler method. Use that, or train on more data."
    if max(gains) > CLEAR:
        return "good", "On held-out data it beats the simpler methods. Use it with --model."
    return "mixed", "On held-out data it is level with a simpler method, which is faster."


def write_training_report(
    path: Path, summary: dict[str, Any], history: Sequence[dict[str, float]], panels: "Sequence[Panel]"
) -> None:
    axes = chart(3.0, "step", "loss")
    spans = np.array_split(np.arange(len(history)), min(CURVE_POINTS, len(history)))
    for name in history[0]:
        losses = np.array([step[name] for step in history])
        axes.plot([span[-1] + 1 for span in spans], [losses[span].mean() for span in spans], label=name)
    axes.legend(ncols=4, frameon=False)
    axes.set_ylim(bottom=0)
    write_page(
        path,
        "training.html",
        summary=summary,
        verdict=verdict(summary),
        baselines=dict.fromkeys(name for row in summary["validation"] for name in row["baselines"] or ()),
        losses=embedded(axes),
        panels=embedded(_drawn(panels)),
    )


def _gain(row: dict[str, Any]) -> float:
    """The share of the best other method's error that the model removes."""
    values = row["learned"], row["default"], *(row["baselines"] or {}).values()
    learned, *others = (100 - value if row["higher_is_better"] else value for value in values)
    return float((min(others) - learned) / max(min(others), learned, 1e-9))


def _drawn(panels: "Sequence[Panel]") -> Figure:
    columns = min(len(panels), PANELS_IN_A_ROW)
    rows = ceil(len(panels) / columns)
    figure = Figure(figsize=(10, rows * min(5, 10 / columns)), layout="tight")
    for place, panel in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, place)
        axes.set_title(panel.title, fontsize=11)
        if panel.cloud:
            x, y, shades = panel.values[np.argsort(panel.values[:, 2])].T
            axes.scatter(
                x, y, c=shades, s=3 + 9 * shades.clip(0, 1), cmap="Blues", vmin=-0.1, vmax=1, linewidths=0
            )
            extent = -panel.reach_m, panel.reach_m
            axes.set(xlim=extent, ylim=extent, aspect="equal", xlabel="x, m", ylabel="y, m")
        else:
            axes.imshow(panel.values, aspect="auto", interpolation="nearest")
            axes.set_axis_off()
    return figure
