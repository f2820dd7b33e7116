"""The saved calibration: versioned JSON with a checksum."""

import json
from pathlib import Path
from typing import Any
from zlib import crc32

from oilbird.errors import InputError
from oilbird.files import StrPath, write_text

NAME = "calibration.json"
_FORMAT, _VERSION = "oilbird drone calibration", 1


def write_calibration(values: dict[str, Any], folder: StrPath) -> None:
    saved = {"format": _FORMAT, "version": _VERSION, "crc32": _checksum(values), "calibration": values}
    write_text(Path(folder, NAME), _as_json(saved) + "\n")


def read_calibration(path: StrPath) -> dict[str, Any]:
    """`path` is the file or its folder."""
    path = Path(path, NAME) if Path(path).is_dir() else Path(path)
    if not path.is_file():
        raise InputError(f"{path} does not exist; give the folder that 'oilbird drone calibrate' wrote")
    try:
        saved = json.loads(path.read_text(encoding="utf-8-sig"))
        if saved["format"] == _FORMAT and saved["version"] > _VERSION:
            raise InputError(f"{path} was written by a newer Oilbird; upgrade, or calibrate again")
        if saved["format"] == _FORMAT and saved["crc32"] == _checksum(saved["calibration"]):
            return saved["calibration"]
    except (ValueError, KeyError, TypeError):
        pass
    raise InputError(f"{path} is damaged, or is not a drone calibration; calibrate again")


def _as_json(values: dict[str, Any]) -> str:
    return json.dumps(values, default=lambda array: array.tolist(), sort_keys=True, allow_nan=False)


def _checksum(values: dict[str, Any]) -> int:
    return crc32(_as_json(values).encode())
