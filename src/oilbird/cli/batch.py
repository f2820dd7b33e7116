from collections import Counter
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from oilbird.cli.options import Count, RecordingFlags, Switch, given
from oilbird.errors import InputError


def command(
    recordings: list[Path],
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    config: list[Path] | None = None,
    scheduler: str | None = None,
    workers: Count = None,
    merge: Switch = False,
    no_loops: Switch = False,
    no_imu: Switch = False,
    model: Path | None = None,
    threads: Count = 1,
    reading: RecordingFlags | None = None,
) -> None:
    """Run many recordings and settings in parallel, and compare them in one table.

    Parameters
    ----------
    recordings
        Anything that `run` takes.
    output
        Folder for the results. Runs that are finished there, and have not changed, are skipped.
    config
        TOML file of settings. Repeat it to run every recording with each.
    scheduler
        Address of a Dask scheduler whose workers see the same files. The default is this computer.
    workers
        How many processes to start on this computer. The default is one for each core.
    merge
        Also join the maps.
    no_loops
        Odometry only.
    no_imu
        Use the radar alone.
    model
        A model from `oilbird train`.
    threads
        How many threads each run uses.
    """
    from oilbird.workflows.batch import batch

    result = batch(
        recordings,
        output,
        configs=config or (),
        scheduler=scheduler,
        workers=workers,
        merge=merge,
        progress=True,
        loops=False if no_loops else None,
        imu=False if no_imu else None,
        model=model,
        threads=threads,
        **given(reading),
    )
    counts = Counter(row["status"] for row in result.rows)
    print(*result.notes, ", ".join(f"{count} {status}" for status, count in counts.items()) + ".", sep="\n")
    print(f"Report: {result.folder / 'report.html'}")
    if failed := next((row for row in result.rows if row["status"] == "failed"), None):
        example = f"{failed['recording']}: {failed['remark']}"
        raise InputError(f"{counts['failed']} of {len(result.rows)} runs failed, such as {example}")
