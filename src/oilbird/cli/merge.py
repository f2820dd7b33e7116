from pathlib import Path
from typing import Annotated

from cyclopts import Parameter


def command(*maps: Path, output: Annotated[Path, Parameter(name=["--output", "-o"])]) -> None:
    """Join the maps of several drives into one.

    Parameters
    ----------
    maps
        Two or more map folders from `run`.
    output
        Folder for the merged map.
    """
    from oilbird.workflows.merge import merge

    summary = merge(maps, output)
    print(f"Merged {', '.join(summary['merged'])}.")
    for name in summary["left_out"]:
        print(f"Left out {name}: no overlap with the others was found.")
    print(f"Report: {output / 'report.html'}")
