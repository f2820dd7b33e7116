"""Flags that mean the same in every verb. None stands for a flag that was not given."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter, validators

Output = Annotated[Path | None, Parameter(name=["--output", "-o"], help="Folder for the results.")]
Switch = Annotated[bool, Parameter(show_default=False)]
Count = Annotated[int | None, Parameter(validator=validators.Number(gte=1))]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class RecordingFlags:
    rig: Path | None = None
    """TOML file that says what the recording does not."""
    jump: Annotated[int | None, Parameter(alias="-j", validator=validators.Number(gte=0))] = None
    """First scan, counted from 0."""
    n_scans: Annotated[Count, Parameter(alias="-n")] = None
    """How many scans to read."""
    topic: Annotated[list[str] | None, Parameter(alias="-t", negative="")] = None
    """A radar's topic or name, or a nuScenes scene. Repeat it for several."""
    chirp: Path | None = None
    """For raw samples: the .cfg or mmWave Studio .json that the radar ran."""
    board: str | None = None
    """For raw samples: a board's name, or a TOML file of antennas."""


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class RunningFlags:
    config: Path | None = None
    """TOML file of settings. Flags beat it."""
    threads: Count = None
    """How many threads to use. Results do not depend on it."""


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ViewFlags:
    visualize: Annotated[bool | None, Parameter(alias="-v")] = None
    """Watch it live in Rerun. With no display, the view is saved instead."""
    rrd: bool | None = None
    """Save the view as view.rrd among the results."""


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class EstimatorFlags(ViewFlags, RunningFlags):
    pass


def given(*groups: RecordingFlags | RunningFlags | ViewFlags | None) -> dict[str, Any]:
    flags = (item for group in groups if group for item in vars(group).items())
    return {name: value for name, value in flags if value is not None}
