"""Position a drone with a radar that a depth camera has calibrated."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from oilbird.cli.options import Count


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class FlightFlags:
    chirp: Path | None = None
    """The radar's .cfg or .mmwave.json, if it is not the only one in the folder."""
    board: str | None = None
    """The radar's name, if drone.toml does not give it."""
    jump: Annotated[int, Parameter(alias="-j", validator=validators.Number(gte=0))] = 0
    """First radar frame, counted from 0."""
    n_scans: Annotated[Count, Parameter(alias="-n")] = None
    """How many radar frames to read."""
    threads: Count = None
    """The most threads to use."""
