"""From many recordings and settings to one comparison."""

import json
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count, product
from pathlib import Path
from typing import Any

from oilbird import __version__
from oilbird.errors import InputError, OilbirdError, OutputError
from oilbird.extras import require
from oilbird.files import StrPath, write_table, write_text
from oilbird.workflows.batch_runs import Job, Outcome, attempt
from oilbird.workflows.cluster import cluster, spread
from oilbird.workflows.config import resolve
from oilbird.workflows.progress import progress_bar
from oilbird.workflows.results import DESKTOP_LITTER, SUMMARY

NAMES = ".oilbird-batch"
"""Which folder each recording and config file has, for as long as the batch's folder lasts."""
COUNTS = ("scans", "tracked", "loops", "distance_m")
SCORES = ("ate_m", "drift_percent", "drift_deg_per_100m", "rpe_m", "coverage", "alignment")


@dataclass(frozen=True, eq=False)
class BatchResult:
    folder: Path
    rows: list[dict[str, Any]]
    """As in comparison.csv."""
    notes: list[str]


def batch(
    recordings: Sequence[StrPath],
    output: StrPath,
    *,
    configs: Sequence[StrPath] = (),
    scheduler: str | None = None,
    workers: int | None = None,
    merge: bool = False,
    progress: bool = False,
    **settings: Any,
) -> BatchResult:
    """What `oilbird batch` does. Keywords such as `loops=False` beat every config file."""
    if scheduler and workers:
        raise InputError("the scheduler has its own workers; drop --workers")
    folder = Path(output).resolve()
    jobs = _jobs(_distinct(recordings), _distinct(configs), folder, {"threads": 1} | settings)
    outcomes: dict[int, Outcome] = {}
    with (
        cluster(scheduler, min(workers or _cores(), len(jobs))) as client,
        progress_bar("Runs", len(jobs), progress) as advance,
    ):
        if progress and not client.nthreads():
            print(f"Waiting for workers to join {scheduler}.", file=sys.stderr)
        for number, result in spread(client, attempt, jobs):
            outcomes[number] = result if isinstance(result, Outcome) else _crash(result)
            advance()
    rows = [_row(job, outcomes[number]) for number, job in enumerate(jobs)]
    write_table(folder / "comparison.csv", list(rows[0]), (row.values() for row in rows))
    notes = _merge_maps(rows, folder) if merge else []
    write_text(folder / SUMMARY, json.dumps({"version": __version__, "runs": rows, "notes": notes}, indent=2))

    from oilbird.report.batch import write_batch_report

    write_batch_report(folder / "report.html", rows, notes)
    return BatchResult(Path(output), rows, notes)


def _distinct(paths: Sequence[StrPath]) -> list[Path]:
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    return list(dict.fromkeys(Path(os.path.abspath(path)) for path in listed))  # noqa: PTH100 - keeps links


def _cores() -> int:
    from dask.system import CPU_COUNT

    return int(CPU_COUNT)


def _jobs(recordings: list[Path], files: list[Path], folder: Path, flags: dict[str, Any]) -> list[Job]:
    if not recordings:
        raise InputError("give at least one recording")
    require("cluster", "a batch needs", "distributed", "cryptography")
    configs = {file: resolve(file, **flags) for file in list[Path | None](files) or [None]}
    for path in [*recordings, *files]:
        if path.resolve().is_relative_to(folder):
            raise OutputError(f"{path} is inside {folder}, where the results go; name another folder")
    names = _earlier_names(folder)
    jobs = [
        Job(
            path,
            configs[file],
            folder,
            _name(names["recordings"], str(path), path.name),
            _name(names["settings"], str(file or ""), file.stem if file else "default"),
        )
        for path, file in product(recordings, configs)
    ]
    write_text(folder / NAMES, json.dumps(names, indent=2))
    return jobs


def _earlier_names(folder: Path) -> dict[str, dict[str, str]]:
    if (folder / NAMES).is_file():
        try:
            names = json.loads((folder / NAMES).read_bytes())
            return {key: dict(names[key]) for key in ("recordings", "settings")}
        except (ValueError, LookupError, TypeError) as error:
            raise OutputError(f"{folder / NAMES} is damaged; name another folder") from error
    for path in folder.iterdir() if folder.exists() else []:
        if path.name not in DESKTOP_LITTER:
            raise OutputError(f"{folder} holds {path.name}, and is not an earlier batch; name another folder")
    return {"recordings": {}, "settings": {}}


def _name(names: dict[str, str], path: str, wish: str) -> str:
    """Two drives may share a name, and a file system may ignore its case."""
    if path not in names:
        taken = {name.casefold() for name in names.values()}
        tries = (f"{wish}_{number}" if number > 1 else wish for number in count(1))
        names[path] = next(name for name in tries if name.casefold() not in taken)
    return names[path]


def _crash(error: Exception) -> Outcome:
    from distributed import KilledWorker

    if isinstance(error, KilledWorker):
        return Outcome("failed", error="it killed each worker that tried it; memory may be short")
    return Outcome("failed", error=f"{type(error).__name__}: {error}")


def _row(job: Job, outcome: Outcome) -> dict[str, Any]:
    summary = outcome.summary or {}
    scores = summary.get("evaluation") or {}
    return {
        "recording": job.name,
        "settings": job.settings,
        "status": outcome.status,
        **{key: summary.get(key) for key in COUNTS},
        **{key: scores.get(key) for key in SCORES},
        "estimator_ms": summary.get("estimator_ms"),
        "seconds": outcome.seconds,
        "remark": outcome.error or _caveat(summary),
        "path": str(job.recording),
    }


def _caveat(summary: dict[str, Any]) -> str:
    if summary.get("scale") == "arbitrary":
        return "The distance is in arbitrary units."
    return "GPS shaped this map, so it is no independent reference." if summary["origin"] else ""


def _merge_maps(rows: list[dict[str, Any]], folder: Path) -> list[str]:
    from oilbird.workflows.merge import merge

    notes = []
    for settings in dict.fromkeys(row["settings"] for row in rows):
        finished = [row for row in rows if row["settings"] == settings and row["status"] != "failed"]
        maps = [folder / "runs" / row["recording"] / settings for row in finished]
        try:
            summary = merge(maps, folder / "merged" / settings)
        except OilbirdError as error:
            notes.append(f"The maps of {settings} were not merged: {error}.")
            continue
        notes.append(f"merged/{settings} joins {len(summary['merged'])} of {len(maps)} maps.")
        notes += [f"{Path(path).parent.name} overlaps none of them." for path in summary["left_out"]]
    return notes
