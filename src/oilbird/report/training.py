"""The report of `train`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure

from oilbird.report.page import chart, embedded, write_page

if TYPE_CHECKING:
    from oilbird.training.task import Panel

CURVE_POINTS = 100
TELLING_M = 150.0
CLEAR = 0.05  # of the default's error; a smaller difference on one stretch of road is chance


def verdict(summary: dict[str, Any]) -> tuple[str, str]:
    """A grade for the page's style, and a sentence."""
    gains = [_gain(row) for row in summary["validation"] if row["decisive"]]
    if not gains:
        return (
            "mixed",
            "Nothing here shows whether it beats the default; compare the two on a drive with a reference.",
        )
    if (metres := summary["held_out"]["distance_m"]) < TELLING_M:
        return "mixed", f"{metres:.0f} m of held-out road is too little to judge by; try it on another drive."
    if min(gains) < -CLEAR:
        return (
            "bad",
            "On the held-out road it is worse than the default. Keep the default, or train on more drives.",
        )
    if max(gains) > CLEAR:
        return "good", "On the held-out road it beats the default. Use it with --model."
    return "mixed", "On the held-out road it is level with the default, which is faster."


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
        losses=embedded(axes),
        panels=embedded(_drawn(panels)),
    )


def _gain(row: dict[str, Any]) -> float:
    """The share of the default's error that the model removes. What is better when higher is a percentage."""
    default, learned = (
        100 - row[key] if row["higher_is_better"] else row[key] for key in ("default", "learned")
    )
    return float((default - learned) / max(default, learned, 1e-9))


def _drawn(panels: "Sequence[Panel]") -> Figure:
    figure = Figure(figsize=(10, 5), layout="tight")
    for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        axes.set_title(panel.title, fontsize=11)
        if panel.cloud:
            x, y, shades = panel.values[np.argsort(panel.values[:, 2])].T
            axes.scatter(
                x, y, c=shades, s=3 + 9 * shades.clip(0, 1), cmap="Blues", vmin=-0.1, vmax=1, linewidths=0
            )
            axes.set(xlim=(-80, 80), ylim=(-80, 80), aspect="equal", xlabel="x, m", ylabel="y, m")
        else:
            axes.imshow(panel.values, aspect="auto", interpolation="nearest")
    return figure
