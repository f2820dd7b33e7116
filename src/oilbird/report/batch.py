"""The report of `batch`."""

from pathlib import Path
from statistics import median
from typing import Any

from oilbird.report.page import write_page

COMPARED = ("ate_m", "drift_percent", "estimator_ms")


def write_batch_report(path: Path, rows: list[dict[str, Any]], notes: list[str]) -> None:
    failed = sum(row["status"] == "failed" for row in rows)
    write_page(path, "batch.html", rows=rows, notes=notes, failed=failed, medians=medians(rows))


def medians(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """For each of the settings, over the recordings that all of them scored, so that failing cannot help."""
    table = []
    unscored = {key: {row["recording"] for row in rows if row[key] is None} for key in COMPARED}
    for settings in dict.fromkeys(row["settings"] for row in rows):
        own = [row for row in rows if row["settings"] == settings]
        finished = [row for row in own if row["status"] != "failed"]
        scores = {key: [row[key] for row in own if row["recording"] not in unscored[key]] for key in COMPARED}
        scans = sum(row["scans"] for row in finished)
        table.append(
            {
                "settings": settings,
                "failed": len(own) - len(finished),
                "tracked": 100 * sum(row["tracked"] for row in finished) / scans if scans else None,
                "scored": len(scores["ate_m"]),
                **{key: median(values) if values else None for key, values in scores.items()},
            }
        )
    return table
