"""Flags that mean the same in every verb."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

Output = Annotated[Path | None, Parameter(name=["--output", "-o"], help="Folder for the results.")]
RigFile = Annotated[Path | None, Parameter(help="TOML file that says what the recording does not.")]
Jump = Annotated[
    int,
    Parameter(name=["--jump", "-j"], help="First scan, counted from 0.", validator=validators.Number(gte=0)),
]
ScanCount = Annotated[
    int | None,
    Parameter(name=["--n-scans", "-n"], help="How many scans to read.", validator=validators.Number(gte=1)),
]
