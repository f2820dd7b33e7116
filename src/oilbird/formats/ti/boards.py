"""Antenna layouts, by a board's name or from a file.

The offsets follow the mmWave SDK's antenna_geometry.c, whose second coordinate grows downward, and the
180° feeds follow `antPhaseRot` in TI's people-tracking profiles.
"""

import re
import tomllib
from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from oilbird.chirp import AntennaArray
from oilbird.errors import InputError
from oilbird.files import StrPath

_ROW = ((0, 0), (1, 0), (2, 0), (3, 0))
_RAISED_MIDDLE = ((0, 0), (2, 1), (4, 0))
BOARDS = {
    array.name: array
    for array in (
        AntennaArray("iwr6843isk", _RAISED_MIDDLE, _ROW, 2.5e-3),
        AntennaArray(
            "iwr6843ods",
            ((0, 0), (2, 0), (2, -2)),
            ((0, 0), (0, -1), (1, -1), (1, 0)),
            2.426e-3,
            rx_phase_deg=(0, 180, 180, 0),
        ),
        AntennaArray(
            "iwr6843aop",
            ((0, 0), (2, -2), (0, -2)),
            ((1, -1), (1, 0), (0, -1), (0, 0)),
            2.5e-3,
            rx_phase_deg=(0, 180, 0, 180),
        ),
        AntennaArray("awr1843boost", _RAISED_MIDDLE, _ROW),
        AntennaArray("awr1642boost", ((0, 0), (4, 0)), _ROW),
    )
}

_Offset = Annotated[float, Field(ge=-128, le=128)]
_Antennas = Annotated[tuple[tuple[_Offset, _Offset], ...], Field(min_length=1)]


class ArrayFile(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    tx: _Antennas
    rx: _Antennas
    spacing_m: float | None = Field(default=None, gt=0, le=0.01)
    tx_phase_deg: tuple[float, ...] = ()
    rx_phase_deg: tuple[float, ...] = ()

    @model_validator(mode="after")
    def _has_a_phase_for_each(self) -> Self:
        if len(self.tx_phase_deg) not in (0, len(self.tx)) or len(self.rx_phase_deg) not in (0, len(self.rx)):
            raise ValueError("give one phase for each antenna, or none")
        return self


def read_board(board: StrPath | AntennaArray) -> AntennaArray:
    """A name, however TI or a shop spells it, or the path of a TOML file."""
    if isinstance(board, AntennaArray):
        return board
    key = re.sub(r"[\W_]|evm$|^[aix]wr", "", str(board).lower()).replace("iskods", "ods")
    for name, array in BOARDS.items():
        if key in (name[3:], name[3:].removesuffix("boost")):
            return array
    path = Path(board)
    if not path.is_file():
        raise InputError(f"unknown board '{board}'; name one of {', '.join(BOARDS)}, or a TOML array file")
    try:
        stated = ArrayFile.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"])) or "phases"
        raise InputError(f"{path}: {where}: {problem['msg']}; docs/detect.md shows an array file") from None
    except ValueError as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}") from None
    return AntennaArray(path.name, **stated.model_dump())
